package pairtest

import (
	"context"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/postgres"
)

// BenchmarkDrain has one process run a backlog on Kafka, which shows what the records of its leases cost.
func BenchmarkDrain(b *testing.B) {
	const calls = 20_000
	server := testserver.PostgreSQL(b)
	for name, prepare := range map[string]func(*backendtest.Rig){
		"Alone":  func(*backendtest.Rig) {},
		"SQLite": func(r *backendtest.Rig) { withStore(r) },
		"PostgreSQL": func(r *backendtest.Rig) {
			r.OpenStore = backendtest.StoreOf(backendtest.At(server.Database(r),
				func(ctx context.Context, url string) (async.Backend, error) {
					return postgres.Open(ctx, url)
				}))
		},
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				r := backendtest.NewRig(
					b, opener(documented(startKafka(b, kfake.AllowAutoTopicCreation()).ListenAddrs())))
				r.Patient = true
				r.Must(async.SendAll(r.Context(), r.Bus(async.Config{}), backendtest.Jobs(0, calls)))
				prepare(r)
				record, tries := backendtest.Record(nil)
				bus := r.Worker(async.Config{}, record)
				began := backendtest.Receive(b, tries).At
				for range calls - 1 {
					backendtest.Receive(b, tries)
				}
				b.ReportMetric(calls/time.Since(began).Seconds(), "commands/s")
				r.Must(bus.Close())
			}
		})
	}
}
