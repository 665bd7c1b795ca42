package amqp_test

import (
	"context"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/asyncgen/asyncgen/internal/backendtest"
	"github.com/asyncgen/asyncgen/internal/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
)

func BenchmarkBesideFailures(b *testing.B) {
	backendtest.BenchmarkBesideFailures(b, opener(testserver.RabbitMQ(b).URL), 30_000)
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
