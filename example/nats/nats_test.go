package nats_test

import (
	"context"
	"errors"
	"testing"
	"time"

	gonats "github.com/nats-io/nats.go"

	"github.com/asyncgen/asyncgen/example/nats"
	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
)

const ackWait = 2 * time.Second

func open(_ context.Context, url string) (async.Backend, error) {
	conn, err := gonats.Connect(url, gonats.MaxReconnects(-1), gonats.ReconnectWait(100*time.Millisecond))
	if err != nil {
		return nil, err
	}
	return nats.Open(conn, 1, ackWait)
}

func TestMain(m *testing.M) { backendtest.Main(m, open) }

func TestNATS(t *testing.T) {
	server := testserver.NATS(t)
	opener := backendtest.At(server.URL, open)
	backendtest.Run(t, opener)
	t.Run("SlowMethod", func(t *testing.T) { backendtest.NewRig(t, opener).RunSlowJobOnce(3 * ackWait) })
	t.Run("GracefulRestarts", func(t *testing.T) { backendtest.NewFleet(backendtest.NewRig(t, opener), server.URL).SurviveRestarts() })
	t.Run("Kills", func(t *testing.T) {
		fleet := backendtest.NewFleet(backendtest.NewRig(t, opener), server.URL)
		// A killed server gives out hundreds of finished jobs again, far more than the workers had in hand.
		// It stores acks when it gets round to that, or when it stops. So after a stop, a kill can repeat only the round under way.
		fleet.ForgottenAcks = backendtest.JobsPerRound
		fleet.SurviveKills(func(busy func()) {
			server.Stop()
			server.Start()
			backendtest.Restarting(server)(busy)
		})
	})
	t.Run("ForeignHeaders", func(t *testing.T) {
		r := backendtest.NewRig(t, opener)
		record, tries := backendtest.Record(func(context.Context, int) error { return errors.New("no") })
		r.Worker(async.Config{}, record)
		conn, err := gonats.Connect(server.URL)
		r.Must(err)
		defer conn.Close()
		r.Must(conn.PublishMsg(&gonats.Msg{Subject: r.Queue, Data: []byte("{}"), Header: gonats.Header{
			"async-command": {"thrice"}, "twice": {"a", "b"}, gonats.MsgIdHdr: {"1"},
		}}))
		for range 3 {
			backendtest.Receive(t, tries)
		}
	})
}
