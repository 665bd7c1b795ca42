package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/backends"
)

func ordered(keys int) usage {
	return func(bus *async.Bus) func(context.Context, int, string) error {
		accounts := NewAccountsProducer(bus)
		return func(ctx context.Context, n int, text string) error { return accounts.Ordered(ctx, n%keys, n, text) }
	}
}

func BenchmarkOrdered(b *testing.B) {
	onEachField(b, func(b *testing.B, name string, f field) {
		if name == "RabbitMQ" {
			return
		}
		for _, keys := range []int{1000, 32, 1} {
			entrants := []entrant{f.ours("asyncgen", ordered(keys))}
			if keys == 1000 {
				entrants = append(entrants, f.ours("asyncgen, with no order", plain))
			}
			if name == "PostgreSQL" {
				entrants = append(entrants, dbosQueue("DBOS, polling each 1 ms", f.at, keys, time.Millisecond),
					dbosQueue("DBOS, each 10 ms", f.at, keys, 10*time.Millisecond))
			}
			race(b, fmt.Sprintf("%s, %s", name, plural(keys, "key")), mainLoad, entrants...)
		}
	})
}

func plural(n int, word string) string {
	if n == 1 {
		return "1 " + word
	}
	return figure(float64(n)) + " " + word + "s"
}

// quietWait is the milliseconds until a quiet key's command starts, behind those of a key that is at its limit.
// With sentFirst, all of them are sent before there is a worker, and the time counts from its start.
func quietWait(t testing.TB, at place, sentFirst bool) float64 {
	const busy = 100_000
	quiet, end := make(chan time.Time, 1), make(chan struct{})
	defer close(end)
	bus := openBus(t, vacuumed(t, at(t)), async.Config{Queue: newName(), Workers: workers})
	q := serve(t, bus, func(n int) {
		if n == busy {
			quiet <- time.Now()
		} else {
			<-end
		}
	}, plain, true)
	accounts := NewAccountsProducer(bus)
	q.send = func(ctx context.Context, n int, text string) error { return accounts.Limited(ctx, n/busy, n, text) }
	if !sentFirst {
		q.start()
	}
	sendAll(t, q, 0, busy, callers, small, nil)
	began := time.Now()
	sendAll(t, q, busy, busy+1, 1, small, nil)
	if sentFirst {
		q.start()
	}
	return float64(backendtest.Receive(t, quiet).Sub(began)) / float64(time.Millisecond)
}

func BenchmarkQuietKey(b *testing.B) { onEachDatabase(b, quietKey) }

func quietKey(b *testing.B, name string, at place) {
	var rows []*row
	for _, sentFirst := range []bool{false, true} {
		when := map[bool]string{false: "sent while the worker runs", true: "sent before it starts"}[sentFirst]
		rows = append(rows, single(when, func() float64 {
			return within(b, func(t testing.TB) float64 { return quietWait(t, at, sentFirst) })
		}))
	}
	show(name, alternate(rows...))
}

// timingWorker adds a line to a journal with the time at which each command starts.
func timingWorker(ctx context.Context, url, queue string, journal *os.File) error {
	backend, err := backends.Open(ctx, url)
	if err != nil {
		return err
	}
	bus, err := async.New(backend, async.Config{Queue: queue})
	if err != nil {
		return err
	}
	// A write that fails counts as a command that never ran.
	return errors.Join(
		RegisterAccounts(bus, method(func(int) { _, _ = fmt.Fprintln(journal, time.Now().UnixMicro()) })),
		bus.Run(ctx),
		backend.Close(),
	)
}

// rateKept returns the share of rate=100/s that four processes reach, and the most starts in any stretch of time,
// less those that the rate gives it.
func rateKept(t testing.TB, at place) []float64 {
	const n, perSecond = 1000, 100
	url, name, journal := vacuumed(t, at(t)), newName(), filepath.Join(t.TempDir(), "journal")
	must(t, os.WriteFile(journal, nil, 0o600))
	sendAll(t, queue{send: NewAccountsProducer(openBus(t, url, async.Config{Queue: name})).Rated}, 0, n, callers, small,
		nil)
	for range 4 {
		backendtest.SpawnWorker(t, url, name, journal, timing)
	}
	var lines []string
	for deadline := time.Now().Add(time.Minute); len(lines) < n; time.Sleep(time.Second) {
		data, err := os.ReadFile(journal)
		must(t, err)
		if time.Now().After(deadline) {
			t.Fatal("some commands never ran")
		}
		lines = strings.Fields(string(data))
	}
	var starts []float64
	for _, line := range lines {
		micros, err := strconv.ParseInt(line, 10, 64)
		must(t, err)
		starts = append(starts, float64(micros)/1e6)
	}
	slices.Sort(starts)
	var burst float64
	for i := range starts {
		for j := i; j < len(starts); j++ {
			burst = max(burst, float64(j-i+1)-perSecond*(starts[j]-starts[i]))
		}
	}
	if burst > perSecond/10 {
		t.Errorf("%.2f starts were ahead of the rate, which is over its burst", burst)
	}
	// The first tenth has the burst, and the start of the processes.
	return []float64{float64(n-1-n/10) / (starts[n-1] - starts[n/10]) / perSecond, burst}
}

func BenchmarkRate(b *testing.B) {
	onEachField(b, func(b *testing.B, name string, f field) {
		if name == "PostgreSQL" || name == "SQLite" {
			show(name, alternate(&row{name: "four processes", measure: func() []float64 {
				return within(b, func(t testing.TB) []float64 { return rateKept(t, f.at) })
			}}))
		}
	})
}
