package bench

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
)

func registerFlows(bus *async.Bus, ended method) error {
	return errors.Join(RegisterWork(bus, method(func(int) {})), RegisterSignals(bus),
		RegisterFlows(bus, flows{NewWorkProducer(bus), ended}))
}

func ourWorkflows(name string, at place, use usage) entrant {
	return entrant{name, func(t testing.TB, run method) queue {
		bus := openBus(t, vacuumed(t, at(t)), async.Config{Queue: newName(), Workers: workers})
		must(t, registerFlows(bus, run))
		return queue{send: use(bus), start: func() { must(t, bus.Start(t.Context())) }}
	}}
}

func threeSteps(bus *async.Bus) func(context.Context, int, string) error {
	return NewFlowsProducer(bus).Steps
}

func calling(calls int) usage {
	return func(bus *async.Bus) func(context.Context, int, string) error {
		return func(ctx context.Context, n int, text string) error {
			return NewFlowsProducer(bus).Calls(ctx, n, calls, text)
		}
	}
}

func BenchmarkWorkflows(b *testing.B) {
	onEachDatabase(b, func(b *testing.B, name string, at place) {
		entrants := []entrant{
			ourWorkflows("three `Step`s", at, threeSteps), ourWorkflows("three calls that wait", at, calling(3)),
		}
		if name == "PostgreSQL" {
			entrants = append(entrants, dbosSteps("DBOS, three steps, awaited", at, true),
				dbosSteps("DBOS, three steps, not awaited", at, false))
		}
		race(b, name, mainLoad, entrants...)
	})
}

// It reports the microseconds for each call: of one workflow at a time, and of as many as there are callers.
func BenchmarkLongWorkflows(b *testing.B) {
	at := onPostgres(b)
	cost := func(calls, atOnce, all int) *row {
		return single(fmt.Sprint(figure(float64(calls)), " calls in a row"), func() float64 {
			return within(b, func(t testing.TB) float64 {
				ended := make(chan struct{}, atOnce)
				q := ourWorkflows("", at, calling(calls)).open(t, func(int) { ended <- struct{}{} })
				q.start()
				send := q.send
				q.send = func(ctx context.Context, n int, text string) error {
					defer func() { <-ended }()
					return send(ctx, n, text)
				}
				began := time.Now()
				sendAll(t, q, 0, all/calls, atOnce, small, nil)
				return float64(time.Since(began).Microseconds()) / float64(all)
			})
		})
	}
	for b.Loop() {
		show("One at a time", alternate(cost(1000, 1, 2000), cost(10, 1, 2000)))
		show("32 at once", alternate(cost(1000, callers, 32_000), cost(10, callers, 32_000)))
	}
}

var waitingWorkflows = flag.Int("waiting", 1_000_000, "how many workflows wait")

// It reports, before and after, the goroutines and the MiB of heap of the process that has run the workflows, and the
// figures of BenchmarkIdle. Then it reports the milliseconds from the call of a signal to its workflow's next line.
func BenchmarkWaitingWorkflows(b *testing.B) {
	server := testserver.PostgreSQL(b)
	for b.Loop() {
		url := vacuumed(b, server.Database(b))
		woken := make(chan time.Time)
		backend := openBackend(b, url)
		start := func() *async.Bus {
			bus := newBus(b, backend, async.Config{Queue: idleQueue, Workers: workers})
			must(b, errors.Join(registerFlows(bus, func(int) { woken <- time.Now() }), bus.Start(b.Context())))
			return bus
		}
		measure := func(name string, n int) {
			bus := start()
			startWaiting(b, bus, openPool(b, url), n)
			var memory runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&memory)
			held := []float64{float64(runtime.NumGoroutine()), float64(memory.HeapAlloc) / (1 << 20)}
			must(b, bus.Close())
			show(name, alternate(&row{name: "idle", measure: func() []float64 {
				return within(b, func(t testing.TB) []float64 {
					return slices.Concat(held, idleCostOnPostgres(t, server, url, 0))
				})
			}}))
		}
		measure("None waits", 0)
		measure(figure(float64(*waitingWorkflows))+" wait", *waitingWorkflows)

		signals := NewSignalsProducer(start())
		took := make([]float64, 500)
		for i := range took {
			time.Sleep(20 * time.Millisecond)
			began := time.Now()
			must(b, signals.Go(b.Context(), i*7919%*waitingWorkflows))
			took[i] = (<-woken).Sub(began).Seconds() * 1000
		}
		slices.Sort(took)
		fmt.Printf("A signal: median %.1f, 99th percentile %.1f, slowest %.1f\n", took[250], took[495], took[499])
	}
}

// startWaiting returns once so many workflows wait, and the server has vacuumed after them.
func startWaiting(t testing.TB, bus *async.Bus, pool *pgxpool.Pool, n int) {
	defer pool.Close()
	all := make([]FlowsWaitsCommand, n)
	for i := range all {
		all[i].N = i
	}
	for some := range slices.Chunk(all, 10_000) {
		must(t, async.SendAll(t.Context(), bus, some))
	}
	for waiting := -1; waiting < n; {
		time.Sleep(5 * time.Second)
		const count = `SELECT count(*) FROM asyncgen_messages WHERE wait_key <> '' AND token = 0`
		must(t, pool.QueryRow(t.Context(), count).Scan(&waiting))
	}
	_, err := pool.Exec(t.Context(), `VACUUM ANALYZE`)
	must(t, err)
}
