package amqp_test

import (
	"context"
	"errors"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
)

func BenchmarkBesideFailures(b *testing.B) {
	backendtest.BenchmarkBesideFailures(b, opener(testserver.RabbitMQ(b).URL), 30_000)
}

func BenchmarkDeadLetters(b *testing.B) {
	backendtest.BenchmarkDeadLetters(b, opener(testserver.RabbitMQ(b).URL))
}

func BenchmarkLateness(b *testing.B) {
	backendtest.BenchmarkLateness(b, opener(testserver.RabbitMQ(b).URL))
}

// It reports the live heap and stacks of a worker that has run 10,000 commands, with the rest waiting.
func BenchmarkWorkerMemory(b *testing.B) {
	url := testserver.RabbitMQ(b).URL
	measure := func(waiting int) float64 {
		r := backendtest.NewRig(b, opener(url))
		producer := r.Open(b)
		r.Open = func(testing.TB) async.Backend { return producer }
		r.SendAll(b.Context(), r.Producer(), 0, waiting+10_000, 512)
		r.Must(producer.Close())

		r.Open = opener(url)
		var ran atomic.Int64
		busy, release := make(chan struct{}), make(chan struct{})
		bus := r.Worker(async.Config{}, func(context.Context, int) error {
			if n := ran.Add(1); n > 10_000 {
				if n == 10_016 {
					close(busy)
				}
				<-release
			}
			return nil
		})
		backendtest.Receive(b, busy)
		var stats runtime.MemStats
		for range 3 {
			runtime.GC()
		}
		runtime.ReadMemStats(&stats)
		close(release)
		r.Must(bus.Close())
		return float64(stats.HeapAlloc+stats.StackInuse) / (1 << 20)
	}
	for b.Loop() {
		small, large := measure(100_000), measure(1_000_000)
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(small, "MiB@100k")
		b.ReportMetric(large, "MiB@1M")
		b.ReportMetric(large/small, "ratio")
	}
}

// It reports the seconds that each look at 50,000 dead letters takes. Get looks for one that is not there.
func BenchmarkBrowse(b *testing.B) {
	const letters = 50_000
	url := testserver.RabbitMQ(b).URL
	timed := func(unit string, look func()) {
		start := time.Now()
		look()
		b.ReportMetric(time.Since(start).Seconds(), unit)
	}
	for b.Loop() {
		r := rig{Rig: backendtest.NewRig(b, opener(url))}
		r.bury(letters, func(int) string { return "do" })
		dead := r.Bus(async.Config{}).DeadLetters()
		list := func() {
			if page, err := dead.List(b.Context(), async.DeadQuery{}); len(page.Letters) != 50 || err != nil {
				b.Fatalf("listed %d, %v", len(page.Letters), err)
			}
		}
		timed("s/List", list)
		timed("s/Get", func() {
			if _, err := dead.Get(b.Context(), "nobody"); !errors.Is(err, async.ErrNotFound) {
				b.Fatal(err)
			}
		})
		timed("s/List-after-Get", list)
		b.ReportMetric(0, "ns/op")
	}
}
