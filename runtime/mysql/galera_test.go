package mysql_test

import (
	"context"
	"testing"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
)

func TestGaleraRefusesKeys(t *testing.T) {
	t.Parallel()
	testserver.Long(t)
	r := newRig(t, testserver.MariaDB(t, "--wsrep-on=ON", "--wsrep-provider=/usr/lib/galera/libgalera_smm.so",
		"--wsrep-cluster-address=gcomm://", "--wsrep-node-address=127.0.0.1", "--binlog-format=ROW",
		"--wsrep-provider-options=gcache.size=8M;gmcast.listen_addr=tcp://127.0.0.1:"+testserver.FreePort(t)))
	bus, jobs := r.FlowProducer()
	r.expectError(jobs.Ordered(r.Context(), "a", 1), "Galera")
	method := testjobs.Keyed(func(context.Context, string, int) error { return nil })
	r.expectError(testjobs.RegisterFlow(bus, method), "Galera")

	record, tries := backendtest.Record(nil)
	r.Worker(async.Config{}, record)
	r.Must(r.Producer().Do(async.With(r.Context(), async.Priority(async.PriorityHigh)), 1))
	backendtest.Receive(t, tries)
}
