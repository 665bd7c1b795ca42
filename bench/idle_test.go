package bench

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/backends"
)

// idling, before the other arguments, makes a process an idleWorker.
const idling = "idling"

const idleQueue = "idle"

// idleWorker consumes so many queues, or with none the workflows.
func idleWorker(ctx context.Context, url, queues string) error {
	n, err := strconv.Atoi(queues)
	if err != nil {
		return err
	}
	backend, err := backends.Open(ctx, url)
	if err != nil {
		return err
	}
	bus, err := async.New(backend, async.Config{Queue: idleQueue})
	if err != nil {
		return err
	}
	routes := make([]async.Route, n)
	for i := range routes {
		fillerSpec = async.Spec[struct{}]{Name: fmt.Sprint("bench.Work.Other", i), Queue: fmt.Sprint("q", i)}
		routes[i] = async.Handle(func(context.Context, filler) error { return nil })
	}
	if n == 0 {
		err = registerFlows(bus, nil)
	} else {
		err = async.Register(bus, method(nil), routes...)
	}
	return errors.Join(err, bus.Run(ctx), backend.Close())
}

// idleCost starts a worker that gets no command.
// It returns how much its processor time, and each of the other counts, grows in a second.
func idleCost(t testing.TB, url string, queues int, others ...func() float64) []float64 {
	const length = 10 * time.Second
	worker := backendtest.SpawnWorker(t, idling, url, strconv.Itoa(queues))
	time.Sleep(3 * time.Second)
	counts := append([]func() float64{
		percentOfACore(func() time.Duration { return worker.ProcessorTime(t) }),
	}, others...)
	grown := make([]float64, len(counts))
	for i, count := range counts {
		grown[i] = count()
	}
	time.Sleep(length)
	for i, count := range counts {
		grown[i] = (count() - grown[i]) / length.Seconds()
	}
	if worker.Ended() {
		t.Fatal("the worker has ended")
	}
	return grown
}

func idleCostOnPostgres(t testing.TB, server *testserver.Postgres, url string, queues int) []float64 {
	pool := openPool(t, url)
	return idleCost(t, url, queues, percentOfACore(server.ProcessorTime), func() (n float64) {
		must(t, pool.QueryRow(t.Context(), "SELECT xact_commit + xact_rollback FROM pg_stat_database "+
			"WHERE datname = current_database()").Scan(&n))
		return n
	})
}

func percentOfACore(used func() time.Duration) func() float64 {
	return func() float64 { return 100 * used().Seconds() }
}

// It reports the worker's share of one core, and on PostgreSQL also the server's, and its transactions a second.
// Each is one round trip.
func BenchmarkIdle(b *testing.B) {
	server := testserver.PostgreSQL(b)
	var rows []*row
	for _, queues := range []int{1, 50} {
		rows = append(rows, &row{name: "PostgreSQL, " + plural(queues, "queue"), measure: func() []float64 {
			return within(b, func(t testing.TB) []float64 {
				url := server.Database(t)
				t.Cleanup(func() { server.Drop(t, url) })
				return idleCostOnPostgres(t, server, vacuumed(t, url), queues)
			})
		}}, &row{name: "SQLite, " + plural(queues, "queue"), measure: func() []float64 {
			return within(b, func(t testing.TB) []float64 { return idleCost(t, onSQLite(t), queues) })
		}})
	}
	for b.Loop() {
		show("Idle", alternate(rows...))
	}
}
