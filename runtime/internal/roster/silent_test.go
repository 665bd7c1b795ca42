package roster_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
	"github.com/asyncgen/asyncgen/runtime/memory"
)

func TestAKilledProcessSoonShowsNoCommands(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := memory.New()
		defer func() { _ = backend.Close() }()
		r := backendtest.NewRig(t, nil).Sharing(backend)
		last := wire.Worker{ID: "killed", Queues: []string{"main"}, Seen: time.Now()}
		last.Busy, last.Running = 1, []wire.Try{{ID: "a"}}
		r.Must(backend.AsyncDriver().Store.Commit(t.Context(), driver.Write{Set: []driver.Record{
			{Key: wire.WorkersPrefix(r.Queue) + last.ID, Version: 1, Value: wire.Marshal(&last), Keep: time.Hour},
		}}))
		bus := r.Bus(async.Config{})
		for _, running := range []int{1, 0} {
			time.Sleep(5 * time.Second)
			p := backendtest.Read[report.Workers](r, r.Admin(bus), "workers", nil).Workers[0]
			consumers := r.Overview(bus).Queues[0].Consumers
			if len(p.Running) != running || p.Silent != (running == 0) || consumers.Processes != running {
				t.Errorf("it is %+v", p)
			}
		}
		r.Must(bus.Close())
	})
}
