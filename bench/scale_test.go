package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/backends"
)

func TestMain(m *testing.M) {
	if !backendtest.BeWorker(sleepyWorker) {
		os.Exit(m.Run())
	}
}

// timing, after the other arguments, makes a process a timingWorker.
const timing = "timing"

// sleepyWorker has the default number of workers. It adds a byte to a journal for each command.
func sleepyWorker(ctx context.Context, args []string) error {
	if args[0] == idling {
		return idleWorker(ctx, args[1], args[2])
	}
	url, queue, path := args[0], args[1], args[2]
	journal, err := os.OpenFile(path, os.O_APPEND|os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	if slices.Contains(args, timing) {
		return timingWorker(ctx, url, queue, journal)
	}
	backend, err := backends.Open(ctx, url)
	if err != nil {
		return err
	}
	bus, err := async.New(backend, async.Config{Queue: queue})
	if err != nil {
		return err
	}
	return errors.Join(RegisterWork(bus, method(func(int) {
		time.Sleep(10 * time.Millisecond)
		// A write that fails counts as a command that never ran.
		_, _ = journal.WriteString(".")
	})), bus.Run(ctx), backend.Close())
}

// drainWith is the rate over a backlog's middle, which leaves out the start of the processes.
func drainWith(t testing.TB, at place, processes int) float64 {
	url, name, journal := vacuumed(t, at(t)), newName(), filepath.Join(t.TempDir(), "journal")
	must(t, os.WriteFile(journal, nil, 0o600))
	n := 3000 * processes
	sendAll(t, queue{send: plain(openBus(t, url, async.Config{Queue: name}))}, 0, n, 256, small, nil)
	for range processes {
		backendtest.SpawnWorker(t, url, name, journal)
	}
	reach := func(count int) (int64, time.Time) {
		for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
			info, err := os.Stat(journal)
			must(t, err)
			if info.Size() >= int64(count) {
				return info.Size(), time.Now()
			}
		}
		t.Fatal("some commands never ran")
		return 0, time.Time{}
	}
	first, began := reach(n / 4)
	last, ended := reach(n * 9 / 10)
	reach(n)
	return float64(last-first) / ended.Sub(began).Seconds()
}

// It reports the rate of each process, so linear scaling gives equal rows.
func BenchmarkProcesses(b *testing.B) {
	onEachField(b, func(b *testing.B, name string, f field) {
		if name == "Memory" {
			return
		}
		var rows []*row
		for _, processes := range []int{4, 2, 1} {
			rows = append(rows, single(fmt.Sprint(processes), func() float64 {
				return within(b, func(t testing.TB) float64 {
					return drainWith(t, f.at, processes) / float64(processes)
				})
			}))
		}
		show(name, alternate(rows...))
	})
}
