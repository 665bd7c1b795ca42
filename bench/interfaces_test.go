package bench

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/mysql"
	"github.com/asyncgen/asyncgen/runtime/postgres"
	"github.com/asyncgen/asyncgen/runtime/sqlite"
)

// This file times each way of calling on each backend, with no peer. It is for finding the worst gap.

// way is one of the interfaces that users call.
type way struct {
	name string
	// runs is how many methods one call has run.
	runs int
	// brokers has the schemes of those that can do it with no store.
	brokers string
	use     func(async.Backend) usage
}

func onAny(use usage) func(async.Backend) usage { return func(async.Backend) usage { return use } }

// few is the number of commands in each SendAll and each batch.
const few = 50

func inBulk(send bulk) usage {
	return func(bus *async.Bus) func(context.Context, int, string) error {
		return func(ctx context.Context, _ int, text string) error { return send(ctx, bus, few, text) }
	}
}

// transactor returns the InTx of a backend's database, or nil.
func transactor(backend async.Backend) func(context.Context, func(context.Context) error) error {
	switch backend := backend.(type) {
	case *postgres.Backend:
		return backend.DB().InTx
	case *mysql.Backend:
		return backend.DB().InTx
	case *sqlite.Backend:
		return backend.DB().InTx
	}
	return nil
}

func inCallersTx(backend async.Backend) usage {
	around := transactor(backend)
	if around == nil {
		return nil
	}
	return func(bus *async.Bus) func(context.Context, int, string) error {
		return func(ctx context.Context, n int, text string) error {
			return around(ctx, func(ctx context.Context) error { return plain(bus)(ctx, n, text) })
		}
	}
}

var ways = []way{
	{"a producer", 1, "amqp redis nats", onAny(plain)},
	{"a call that waits", 1, "amqp", onAny(waiting)},
	{"`SendAll`", few, "amqp redis nats", onAny(inBulk(allAtOnce))},
	{"`Submit`", 1, "", onAny(submitted)},
	{"in order", 1, "", onAny(ordered(1000))},
	{"a send in a transaction", 1, "", inCallersTx},
	{"a `tx` method", 1, "", onAny(inTx)},
	{"a batch", few + 1, "", onAny(inBulk(asBatch))},
	{"a workflow of three steps", 1, "", onAny(threeSteps)},
}

// rateOf returns the methods a second when callers call for a while, or 0 if the backend lacks that way.
// No more than a few hundred commands are unfinished, so a round is as short for a slow worker as for a quick one.
func (w way) rateOf(t testing.TB, url string, size int) float64 {
	const while, unfinished = 600 * time.Millisecond, 10 * few
	backend := openBackend(t, url)
	use := w.use(backend)
	scheme, _, _ := strings.Cut(url, ":")
	if use == nil || isBroker(url) && !strings.Contains(w.brokers, scheme) {
		return 0
	}
	bus := newBus(t, backend, async.Config{Queue: newName(), Workers: workers})
	var sent, ran atomic.Int64
	run := method(func(int) { ran.Add(1) })
	if !isBroker(url) {
		must(t, errors.Join(RegisterSignals(bus), RegisterFlows(bus, flows{ended: run})))
	}
	q, text := serve(t, bus, run, use, !isBroker(url)), textOf(size)
	q.start()
	callFor := func(d time.Duration) float64 {
		began, before := time.Now(), ran.Load()
		var calling sync.WaitGroup
		for range callers {
			calling.Go(func() {
				for time.Since(began) < d && !t.Failed() {
					if sent.Load()-ran.Load() > unfinished {
						time.Sleep(time.Millisecond)
					} else if err := q.send(t.Context(), int(sent.Add(int64(w.runs))), text); err != nil {
						t.Error(err)
					}
				}
			})
		}
		calling.Wait()
		await(t, func() bool { return ran.Load() >= sent.Load() })
		return float64(ran.Load()-before) / time.Since(began).Seconds()
	}
	callFor(while / 6)
	return callFor(while)
}

// The columns have texts of 10 bytes and of 20 KiB, and then the same with the server far away.
func BenchmarkInterfaces(b *testing.B) {
	for _, backend := range []struct {
		name  string
		start func(testing.TB) place
	}{
		{"PostgreSQL", onPostgres},
		{"MariaDB", func(t testing.TB) place { return onMySQL(testserver.MariaDB(t)) }},
		{"SQLite", func(testing.TB) place { return onSQLite }},
		{"Memory", func(testing.TB) place { return inMemory }},
		{"RabbitMQ", onRabbitMQ},
		{"Redis", func(t testing.TB) place { return on(testserver.Redis(t)) }},
		{"NATS", func(t testing.TB) place { return on(testserver.NATS(t)) }},
	} {
		b.Run(backend.name, func(b *testing.B) {
			urls := []string{vacuumed(b, backend.start(b)(b))}
			if strings.Contains(urls[0], "://") {
				url, _ := behind(b, urls[0], far)
				urls = append(urls, url)
			}
			for b.Loop() {
				for _, w := range ways {
					if regexp.MustCompile(*only).MatchString(w.name) {
						w.show(b, backend.name, urls)
					}
				}
			}
		})
	}
}

func (w way) show(t testing.TB, backend string, urls []string) {
	cells := []string{backend, w.name}
	for _, url := range urls {
		for _, size := range []int{10, 20 << 10} {
			rate := within(t, func(t testing.TB) float64 { return w.rateOf(t, url, size) })
			if rate == 0 {
				return
			}
			cells = append(cells, figure(rate))
		}
	}
	fmt.Println("|", strings.Join(cells, " | "), "|")
}
