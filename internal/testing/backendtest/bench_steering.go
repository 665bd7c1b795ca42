package backendtest

import (
	"context"
	"fmt"
	"runtime"
	"runtime/metrics"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// BenchmarkSteering sends a million commands to one queue, of which each tenth is another command. It reports the
// median and the longest time of a page and of a lookup, the time to cancel that tenth, and how
// far the live heap grew meanwhile.
func BenchmarkSteering(b *testing.B, open Opener) {
	const rows, reads = 1_000_000, 51
	for b.Loop() {
		r := NewRig(b, open)
		ctx, bus := b.Context(), r.Bus(async.Config{})
		r.SendAll(ctx, testjobs.Func(func(ctx context.Context, n int) error {
			if n%10 == 0 {
				return async.Send(ctx, bus, testjobs.JobsThriceCommand{N: n})
			}
			return async.Send(ctx, bus, testjobs.JobsDoCommand{N: n})
		}), 0, rows, 256)
		timed := func(name string, fn func(i int)) {
			var times []float64
			for i := range reads {
				began := time.Now()
				fn(i)
				times = append(times, time.Since(began).Seconds()*1000)
			}
			b.ReportMetric(Median(times), name+"-ms")
			b.ReportMetric(slices.Max(times), "worst-"+name+"-ms")
		}
		var ids []string
		for name, q := range map[string]query{"page": {}, "command-page": {Command: "thrice"}} {
			timed(name, func(int) {
				page, err := bus.Backlog().List(ctx, q)
				r.Must(err)
				q.Cursor, ids = page.Next, append(ids, page.Entries[0].ID)
			})
		}
		timed("lookup", func(i int) {
			if found := r.Backlog(bus, query{ID: ids[i]}); len(found) != 1 {
				b.Errorf("found %+v", found)
			}
		})
		timed("absent", func(i int) { r.Backlog(bus, query{ID: fmt.Sprint(i)}) })
		for _, state := range []async.State{async.StateRetrying, async.StateRunning, async.StateWaiting} {
			began := time.Now()
			r.Backlog(bus, query{State: state})
			b.ReportMetric(time.Since(began).Seconds()*1000, "none-"+string(state)+"-ms")
		}

		grown := watchHeap()
		began := time.Now()
		r.counted(rows / 10)(bus.Backlog().Cancel(ctx, query{Command: "thrice"}))
		b.ReportMetric(time.Since(began).Seconds(), "cancel-s")
		b.ReportMetric(grown(), "heap-MiB")
		b.ReportMetric(0, "ns/op")
	}
}

// BenchmarkLargeBatch makes a batch of a million members and runs it. It reports the time to add them,
// to release them and to run them, and how far the live heap grew.
func BenchmarkLargeBatch(b *testing.B, open Opener) {
	const members = 1_000_000
	for b.Loop() {
		r, followed := NewRig(b, open), make(chan struct{})
		bus := r.Worker(async.Config{Workers: 32}, func(_ context.Context, n int) error {
			if n == Then {
				close(followed)
			}
			return nil
		})
		jobs, text, grown, began := testjobs.NewJobsProducer(bus), strings.Repeat("x", 180), watchHeap(), time.Now()
		lap := func(unit string) {
			b.ReportMetric(time.Since(began).Seconds(), unit)
			began = time.Now()
		}
		id := r.Batch(b.Context(), bus, func(ctx context.Context) (err error) {
			defer lap("add-s")
			for n := 0; n < members && err == nil; n++ {
				err = jobs.Text(ctx, n, text)
			}
			return err
		})
		lap("release-s")
		<-followed
		lap("run-s")
		r.ExpectProgress(bus, id, async.BatchProgress{Total: members, Succeeded: members})
		b.ReportMetric(grown(), "heap-MiB")
		b.ReportMetric(0, "ns/op")
	}
}

// watchHeap returns a function that gives the most by which the live heap has grown since, in MiB.
func watchHeap() (stop func() float64) {
	live := func() float64 {
		sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(sample)
		return float64(sample[0].Value.Uint64()) / (1 << 20)
	}
	runtime.GC()
	var stopped atomic.Bool
	before, most := live(), make(chan float64)
	go func() {
		peak := before
		for ; !stopped.Load(); time.Sleep(10 * time.Millisecond) {
			peak = max(peak, live())
		}
		most <- peak - before
	}()
	return func() float64 {
		stopped.Store(true)
		return <-most
	}
}
