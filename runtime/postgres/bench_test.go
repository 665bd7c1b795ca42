package postgres_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/postgres"
)

// vacuumed returns a database in the state that a healthy queue is in.
func vacuumed(b *testing.B, server *testserver.Postgres) string {
	url := server.Database(b)
	server.SQL(b, url, postgres.MigrationSQL(0)+backendtest.Vacuumed)
	return url
}

func opener(b *testing.B) backendtest.Opener {
	return backendtest.At(vacuumed(b, testserver.PostgreSQL(b)), open)
}

func BenchmarkBacklog(b *testing.B) {
	server := testserver.PostgreSQL(b)
	backendtest.BenchmarkBacklog(b, func() backendtest.Opener { return backendtest.At(vacuumed(b, server), open) })
}

func BenchmarkBesideFailures(b *testing.B) { backendtest.BenchmarkBesideFailures(b, opener(b), 50_000) }

func BenchmarkSteering(b *testing.B) { backendtest.BenchmarkSteering(b, opener(b)) }

func BenchmarkLargeBatch(b *testing.B) { backendtest.BenchmarkLargeBatch(b, opener(b)) }

func BenchmarkLateness(b *testing.B) { backendtest.BenchmarkLateness(b, opener(b)) }

func BenchmarkDeadLetters(b *testing.B) { backendtest.BenchmarkDeadLetters(b, opener(b)) }

// It reports the rate of 32 callers' transactions that send a command, over that of those that insert
// a row, where a commit takes 2 ms. It also reports the time from an idle commit to the method's start.
func BenchmarkSendInTx(b *testing.B) {
	const callers, each, rounds = 32, 10_000, 5
	server := testserver.PostgreSQL(b)
	url := vacuumed(b, server)
	server.SQL(b, url, "CREATE TABLE orders (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, n int)")
	r := backendtest.NewRig(b, backendtest.At(url, open))
	pool, err := pgxpool.New(b.Context(), url+"?pool_max_conns=32&commit_delay=2000&commit_siblings=0")
	r.Must(err)
	defer pool.Close()
	jobs := r.Producer()
	send := testjobs.Func(func(ctx context.Context, n int) error {
		return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error { return jobs.Do(postgres.WithTx(ctx, tx), n) })
	})
	insert := testjobs.Func(func(ctx context.Context, n int) error {
		return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
			_, err := tx.Exec(ctx, "INSERT INTO orders (n) VALUES ($1)", n)
			return err
		})
	})
	rate := func(do testjobs.Func) float64 {
		start := time.Now()
		r.SendAll(b.Context(), do, 0, each, callers)
		return each / time.Since(start).Seconds()
	}
	for b.Loop() {
		var wakeUps, sends, inserts []float64
		record, tries := backendtest.Record(nil)
		worker := r.Worker(async.Config{}, record)
		for n := range 101 {
			time.Sleep(20 * time.Millisecond)
			r.Must(send(b.Context(), n))
			committed := time.Now()
			wakeUps = append(wakeUps, backendtest.Receive(b, tries).At.Sub(committed).Seconds()*1000)
		}
		r.Must(worker.Close())
		for range rounds {
			sends, inserts = append(sends, rate(send)), append(inserts, rate(insert))
		}
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(backendtest.Median(sends), "sends/s")
		b.ReportMetric(backendtest.Median(inserts), "inserts/s")
		b.ReportMetric(backendtest.Median(sends)/backendtest.Median(inserts), "ratio")
		b.ReportMetric(backendtest.Median(wakeUps), "wake-ms")
		b.ReportMetric(slices.Max(wakeUps), "worst-wake-ms")
	}
}
