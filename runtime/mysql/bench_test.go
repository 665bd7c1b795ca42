package mysql_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/mysql"
)

func onServers(b *testing.B, benchmark func(*testing.B, *testserver.MySQL)) {
	b.Run("MariaDB", func(b *testing.B) { benchmark(b, testserver.MariaDB(b)) })
	b.Run("MySQL", func(b *testing.B) { benchmark(b, testserver.OracleMySQL(b)) })
}

func BenchmarkBacklog(b *testing.B) {
	onServers(b, func(b *testing.B, server *testserver.MySQL) {
		backendtest.BenchmarkBacklog(b, func() backendtest.Opener { return backendtest.At(server.Database(b), open) })
	})
}

func BenchmarkSteering(b *testing.B) {
	onServers(b, func(b *testing.B, server *testserver.MySQL) {
		backendtest.BenchmarkSteering(b, backendtest.At(server.Database(b), open))
	})
}

// It reports the time from a commit to the method's start on an idle worker with two queues, for each way to send, and
// what the idling costs the server.
func BenchmarkIdleWorker(b *testing.B) {
	onServers(b, func(b *testing.B, server *testserver.MySQL) {
		url := server.Database(b)
		r := rig{backendtest.NewRig(b, backendtest.At(url, open)), server, url}
		own, _ := r.at(url)
		record, tries := backendtest.Record(nil)
		here, elsewhere, pool := testjobs.NewJobsProducer(own.Worker(async.Config{}, record)), r.Producer(), r.pool(url)
		inTx := func(ctx context.Context, n int) error {
			tx, err := pool.BeginTx(ctx, nil)
			r.Must(err)
			r.Must(here.Do(mysql.WithTx(ctx, tx), n))
			return tx.Commit()
		}
		queries := func() float64 {
			n, err := strconv.ParseFloat(strings.TrimPrefix(r.sql("SHOW GLOBAL STATUS LIKE 'Questions'"), "Questions|"),
				64)
			r.Must(err)
			return n
		}
		for b.Loop() {
			const idle = 20 * time.Second
			before, spent := queries(), server.ProcessorTime()
			time.Sleep(idle)
			b.ReportMetric(100*(server.ProcessorTime()-spent).Seconds()/idle.Seconds(), "server-%core")
			b.ReportMetric((queries()-before)/idle.Seconds(), "queries/s")
			for name, send := range map[string]testjobs.Func{"own": here.Do, "own-tx": inTx, "other": elsewhere.Do} {
				var waits []float64
				// A send in a transaction hurries the polls for a moment.
				time.Sleep(time.Second)
				for n := range 201 {
					time.Sleep(20*time.Millisecond + rand.N(50*time.Millisecond))
					r.Must(send(b.Context(), n))
					committed := time.Now()
					waits = append(waits, backendtest.Receive(b, tries).At.Sub(committed).Seconds()*1000)
				}
				b.ReportMetric(backendtest.Median(waits), name+"-ms")
				b.ReportMetric(slices.Max(waits), name+"-worst-ms")
			}
			b.ReportMetric(0, "ns/op")
		}
	})
}
