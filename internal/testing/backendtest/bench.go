package backendtest

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// SendAll sends jobs from to to-1, from many callers.
func (r *Rig) SendAll(ctx context.Context, jobs testjobs.Jobs, from, to, callers int) {
	var next atomic.Int64
	var wg sync.WaitGroup
	for range callers {
		wg.Go(func() {
			for n := from + int(next.Add(1)) - 1; n < to; n = from + int(next.Add(1)) - 1 {
				if err := jobs.Do(ctx, n); err != nil {
					r.Error(err)
					return
				}
			}
		})
	}
	wg.Wait()
}

// Median returns the middle one of figures.
func Median(figures []float64) float64 { return slices.Sorted(slices.Values(figures))[len(figures)/2] }

// BenchmarkDeadLetters reports the rates at which 50,000 dead letters are replayed and deleted, over
// that at which 32 callers send.
func BenchmarkDeadLetters(b *testing.B, open Opener) {
	const letters = 50_000
	rate := func(do func()) float64 {
		start := time.Now()
		do()
		return letters / time.Since(start).Seconds()
	}
	for b.Loop() {
		r := NewRig(b, open)
		jobs, dead := r.Producer(), r.Bus(async.Config{}).DeadLetters()
		sends := rate(func() { r.SendAll(b.Context(), jobs, 0, letters, 32) })
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(sends, "sends/s")
		for name, remove := range map[string]func(context.Context, string) (int, error){
			"replay": dead.ReplayCommand,
			"delete": dead.DeleteCommand,
		} {
			r.PlantDead(letters)
			b.ReportMetric(rate(func() {
				if n, err := remove(b.Context(), "do"); n != letters || err != nil {
					b.Errorf("%s gave %d, %v", name, n, err)
				}
			})/sends, name+"-ratio")
		}
	}
}

// BenchmarkBesideFailures reports the rate of healthy jobs while 1,000 others
// fail and back off, from their first failure on, over the rate without them.
func BenchmarkBesideFailures(b *testing.B, open Opener, healthy int) {
	rate := func(failing int) float64 {
		r := NewRig(b, open)
		var left atomic.Int64
		left.Store(int64(healthy))
		done := make(chan struct{})
		// A second is the shortest wait of the default backoff.
		bus := r.Worker(async.Config{Backoff: func(int) time.Duration { return time.Second }},
			func(_ context.Context, n int) error {
				if n < 0 {
					return errors.New("down")
				}
				if left.Add(-1) == 0 {
					close(done)
				}
				return nil
			})
		defer func() { r.Must(bus.Close()) }()
		jobs := testjobs.NewJobsProducer(bus)
		r.SendAll(b.Context(), jobs, -failing, 0, 32)
		start := time.Now()
		r.SendAll(b.Context(), jobs, 0, healthy, 32)
		Receive(b, done)
		return float64(healthy) / time.Since(start).Seconds()
	}
	var alone, beside float64
	for b.Loop() {
		alone, beside = alone+rate(0), beside+rate(1000)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(alone/float64(b.N), "alone/s")
	b.ReportMetric(beside/float64(b.N), "beside/s")
	b.ReportMetric(beside/alone, "ratio")
}

// BenchmarkLateness reports how late the latest of 100 delays, from 1 ms to 20 s, is on an idle system.
func BenchmarkLateness(b *testing.B, open Opener) {
	var worst time.Duration
	for b.Loop() {
		r := NewRig(b, open)
		record, tries := Record(nil)
		bus := r.Worker(async.Config{}, record)
		due := make([]time.Time, 100)
		for n := range due {
			due[n] = time.Now().Add(time.Duration(1+2*n*n) * time.Millisecond)
			r.Must(async.Send(b.Context(), bus, testjobs.JobsDoCommand{N: n}, async.At(due[n])))
		}
		for range due {
			try := Receive(b, tries)
			if worst = max(worst, try.At.Sub(due[try.N])); try.At.Before(due[try.N]) {
				b.Errorf("job %d was early", try.N)
			}
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(worst.Seconds()*1000, "worst-ms")
}

// BenchmarkBacklog reports the rate with 1,000,000 rows waiting or delayed, over the rate with
// 100,000. Each is the median of alternated rounds. fresh returns an empty database.
func BenchmarkBacklog(b *testing.B, fresh func() Opener) {
	const timed, rounds = 20_000, 7
	backlog := func(rows int, opts ...async.Option) (rate func() float64) {
		r := NewRig(b, fresh())
		jobs := r.Producer()
		r.SendAll(async.With(b.Context(), opts...), jobs, 0, rows, 1000)
		return func() float64 {
			r.SendAll(b.Context(), jobs, 0, timed, 1000)
			var ran atomic.Int64
			done, start := make(chan struct{}), time.Now()
			bus := r.Worker(async.Config{Workers: 32}, func(context.Context, int) error {
				if ran.Add(1) == timed {
					close(done)
				}
				return nil
			})
			defer func() { r.Must(bus.Close()) }()
			Receive(b, done)
			return timed / time.Since(start).Seconds()
		}
	}
	for b.Loop() {
		b.ReportMetric(0, "ns/op")
		for name, opts := range map[string][]async.Option{"waiting": nil, "delayed": {async.After(24 * time.Hour)}} {
			onSmall, onLarge := backlog(100_000, opts...), backlog(1_000_000, opts...)
			var small, large []float64
			for range rounds {
				small, large = append(small, onSmall()), append(large, onLarge())
			}
			b.ReportMetric(Median(small), name+"@100k/s")
			b.ReportMetric(Median(large)/Median(small), name+"-ratio")
		}
	}
}
