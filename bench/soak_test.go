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

// soak sends to PostgreSQL as fast as it can, with up to 10,000 commands unfinished, until during returns.
// That calls watch to let some time pass, and to print its rate, the largest sizes in MiB of the messages and of the
// history with their indexes, the memory in use, and the slowest send in milliseconds.
func soak(t testing.TB, url string, use usage, during func(watch func(label string, length time.Duration))) {
	pool, unfinished := openPool(t, url), make(chan struct{}, 10_000)
	var sent, ran, slowest atomic.Int64
	q := serve(t, openBus(t, url, async.Config{Queue: newName(), Workers: workers}), func(int) {
		ran.Add(1)
		<-unfinished
	}, use, true)
	q.start()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var calling sync.WaitGroup
	for range callers {
		calling.Go(func() {
			for text := textOf(small); ctx.Err() == nil; sent.Add(1) {
				unfinished <- struct{}{}
				began := time.Now()
				if err := q.send(t.Context(), int(sent.Load()), text); err != nil {
					t.Error(err)
					return
				}
				if took := time.Since(began).Microseconds(); took > slowest.Load() {
					slowest.Store(took)
				}
			}
		})
	}
	fmt.Println()
	during(func(label string, length time.Duration) {
		began, before := time.Now(), ran.Load()
		var largest, largestHistory float64
		for time.Since(began) < length {
			time.Sleep(time.Second)
			const sizes = `SELECT pg_total_relation_size('asyncgen_messages'),
				pg_total_relation_size('asyncgen_history')`
			var size, history float64
			must(t, pool.QueryRow(ctx, sizes).Scan(&size, &history))
			largest = max(largest, size)
			largestHistory = max(largestHistory, history)
		}
		perSecond := float64(ran.Load()-before) / time.Since(began).Seconds()
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		fmt.Printf("| %s | %s | %s | %s | %s | %s |\n", label, figure(perSecond), figure(largest/(1<<20)),
			figure(largestHistory/(1<<20)), figure(float64(stats.HeapAlloc+stats.StackInuse)/(1<<20)),
			figure(float64(slowest.Swap(0))/1000))
	})
	stop()
	calling.Wait()
	for deadline := time.Now().Add(time.Minute); ran.Load() != sent.Load(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%d were sent, and %d ran", sent.Load(), ran.Load())
		}
	}
}

func eachMinute(watch func(string, time.Duration)) {
	for minute := range *minutes {
		watch(fmt.Sprint(minute+1), time.Minute)
	}
}

func BenchmarkSoak(b *testing.B) {
	b.Run("Alone", func(b *testing.B) {
		url := vacuumed(b, onPostgres(b)(b))
		for b.Loop() {
			soak(b, url, plain, eachMinute)
		}
	})
	b.Run("Snapshot", func(b *testing.B) { behindASnapshot(b, plain) })
	b.Run("OrderedSnapshot", func(b *testing.B) { behindASnapshot(b, ordered(1000)) })
}

// No row that was deleted after a snapshot was taken can be removed while that is open.
func behindASnapshot(b *testing.B, use usage) {
	url := vacuumed(b, onPostgres(b)(b))
	for b.Loop() {
		tx, err := openPool(b, url).BeginTx(b.Context(), pgx.TxOptions{IsoLevel: pgx.RepeatableRead})
		must(b, err)
		_, err = tx.Exec(b.Context(), "SELECT 1")
		must(b, err)
		soak(b, url, use, func(watch func(string, time.Duration)) {
			eachMinute(watch)
			must(b, tx.Rollback(b.Context()))
			for i := range 4 {
				watch(fmt.Sprintf("until %d s after its end", 20*(i+1)), 20*time.Second)
			}
		})
	}
}
