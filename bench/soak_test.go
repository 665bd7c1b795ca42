package bench

import (
	"context"
	"flag"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/asyncgen/asyncgen/runtime/async"
)

var minutes = flag.Int("minutes", 10, "the length of the soak")

// BenchmarkSoak sends to PostgreSQL as fast as it can, with up to 10,000 commands unfinished.
func BenchmarkSoak(b *testing.B) {
	url := onPostgres(b)(b)
	conn, err := pgx.Connect(b.Context(), url)
	must(b, err)
	defer func() { _ = conn.Close(context.Background()) }()
	unfinished := make(chan struct{}, 10_000)
	var sent, ran atomic.Int64
	q := serve(b, openBus(b, vacuumed(b, url), async.Config{Queue: newName(), Workers: workers}), func(int) {
		ran.Add(1)
		<-unfinished
	}, plain, true)
	q.start()
	for b.Loop() {
		ctx, stop := context.WithCancel(b.Context())
		var calling sync.WaitGroup
		for range callers {
			calling.Go(func() {
				for text := textOf(small); ctx.Err() == nil; sent.Add(1) {
					unfinished <- struct{}{}
					if err := q.send(b.Context(), 0, text); err != nil {
						b.Error(err)
						return
					}
				}
			})
		}
		fmt.Println()
		for minute, last := 1, int64(0); minute <= *minutes; minute++ {
			time.Sleep(time.Minute)
			var size float64
			must(b, conn.QueryRow(ctx, `SELECT pg_total_relation_size('asyncgen_messages')`).Scan(&size))
			var stats runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&stats)
			now := ran.Load()
			fmt.Printf("| %d | %s | %s | %s |\n", minute, figure(float64(now-last)/60), figure(size/(1<<20)), figure(float64(stats.HeapAlloc+stats.StackInuse)/(1<<20)))
			last = now
		}
		stop()
		calling.Wait()
		for deadline := time.Now().Add(time.Minute); ran.Load() != sent.Load(); time.Sleep(10 * time.Millisecond) {
			if time.Now().After(deadline) {
				b.Fatalf("%d were sent, and %d ran", sent.Load(), ran.Load())
			}
		}
	}
}
