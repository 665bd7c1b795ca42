package bench

import (
	"context"
	"flag"
	"io"
	"log/slog"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/runtime/async"
)

// indexer takes a time for each run.
type indexer struct {
	ran  method
	time time.Duration
}

func (i indexer) Index(_ context.Context, _ int, docs ...Doc) error {
	time.Sleep(i.time)
	for _, doc := range docs {
		i.ran(doc.N)
	}
	return nil
}

// fillWith queues each command up to n that a function makes.
func fillWith[C async.Command[struct{}]](t testing.TB, bus *async.Bus, n int, command func(int) C, o ...async.Option) {
	for from := 0; from < n; from += 10_000 {
		var some []C
		for i := from; i < min(n, from+10_000); i++ {
			some = append(some, command(i))
		}
		must(t, async.SendAll(t.Context(), bus, some, o...))
	}
}

func gathered(name string, at place, workers, tenants int, runTime time.Duration) entrant {
	return entrant{name, func(t testing.TB, run method) queue {
		bus := openBus(t, vacuumed(t, at(t)), async.Config{Queue: newName(), Workers: workers})
		must(t, RegisterSearch(bus, indexer{run, runTime}))
		return queue{start: func() { must(t, bus.Start(t.Context())) }, fill: func(n int, text string) {
			fillWith(
				t, bus, n, func(n int) SearchIndexCommand { return SearchIndexCommand{n % tenants, []Doc{{n, text}}} },
			)
			// Each has had its wait.
			time.Sleep(time.Second)
		}}
	}}
}

// It reports calls a second, from a backlog. The calls of the tenants come by turns.
func BenchmarkGather(b *testing.B) {
	const backlog = 50_000
	onEachDatabase(b, func(b *testing.B, name string, at place) {
		show(name, alternate(
			draining(b, gathered("runs of 500 that take 10 ms, 2 workers", at, 2, 1, 10*time.Millisecond), backlog),
			draining(b, ours("plain and empty, 32 workers", at, workers, plain), backlog)))
		show(name, alternate(
			draining(b, gathered("one tenant", at, workers, 1, 0), backlog),
			draining(b, gathered("10,000 tenants", at, workers, 10_000, 0), backlog)))
	})
}

var expiredCommands = flag.Int("expired", 1_000_000, "how many commands have expired")

// It reports the seconds until a fresh command behind them starts, and until all of their rows have gone.
func BenchmarkExpired(b *testing.B) {
	at := onPostgres(b)
	behind := func(name string, isRated bool) *row {
		return &row{name: name, measure: func() []float64 {
			return within(b, func(t testing.TB) []float64 { return startBehindExpired(t, vacuumed(t, at(t)), isRated) })
		}}
	}
	for b.Loop() {
		show("Expired", alternate(behind("plain", false), behind("with rate=100/s", true)))
	}
}

func startBehindExpired(t testing.TB, url string, isRated bool) []float64 {
	// Each is logged.
	logger := slog.New(slog.NewTextHandler(io.Discard, nil))
	bus, tally := openBus(t, url, async.Config{Queue: newName(), Workers: workers, Logger: logger}), newTally(1)
	q, text := serve(t, bus, tally.run, plain, true), textOf(small)
	command := func(int) async.Command[struct{}] {
		if isRated {
			return AccountsRatedCommand{Text: text}
		}
		return WorkDoCommand{Text: text}
	}
	fillWith(t, bus, *expiredCommands, command, async.Expires(time.Millisecond))
	fillWith(t, bus, 1, command)
	time.Sleep(10 * time.Millisecond)
	began, pool := time.Now(), openPool(t, url)
	q.start()
	tally.wait(t)
	started := time.Since(began)
	for isLeft := true; isLeft; time.Sleep(500 * time.Millisecond) {
		must(t, pool.QueryRow(t.Context(), `SELECT EXISTS (SELECT FROM asyncgen_messages)`).Scan(&isLeft))
	}
	return []float64{started.Seconds(), time.Since(began).Seconds()}
}
