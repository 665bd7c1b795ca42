package bench

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// This file measures how flow control scales with processes, with distance and with a limit's size.

// onEachDatabase runs a benchmark once for each kind, with only that one's server up.
func onEachDatabase(b *testing.B, run func(b *testing.B, name string, at place)) {
	for _, name := range []string{"PostgreSQL", "MariaDB", "SQLite"} {
		b.Run(name, func(b *testing.B) {
			at := place(onSQLite)
			switch name {
			case "PostgreSQL":
				at = onPostgres(b)
			case "MariaDB":
				at = onMySQL(testserver.MariaDB(b))
			}
			for b.Loop() {
				run(b, name, at)
			}
		})
	}
}

// backlog is commands that wait in a database, which workers reach directly or through a proxy.
type backlog struct {
	t     testing.TB
	url   string
	cfg   async.Config
	tally *tally
	// takes is how long each method sleeps.
	takes time.Duration
}

func newBacklog[C async.Command[struct{}]](t testing.TB, at place, n int, command func(n int) C) *backlog {
	l := &backlog{t, vacuumed(t, at(t)), async.Config{Queue: newName(), Workers: workers}, newTally(n), 0}
	cmds := make([]C, n)
	for i := range cmds {
		cmds[i] = command(i)
	}
	must(t, async.SendAll(t.Context(), openBus(t, l.url, l.cfg), cmds))
	return l
}

func inOrderOf(keys int) func(int) AccountsOrderedCommand {
	text := textOf(small)
	return func(n int) AccountsOrderedCommand { return AccountsOrderedCommand{Key: n % keys, N: n, Text: text} }
}

// away puts the database at a distance from the workers.
func (l *backlog) away(roundTrip time.Duration) *testserver.Proxy {
	url, proxy := behind(l.t, l.url, roundTrip)
	l.url = url
	return proxy
}

// drain runs the commands on buses that each have their own connections, as processes do.
// It returns the seconds at which they started, in order.
func (l *backlog) drain(buses int) []float64 {
	run := func(n int) {
		time.Sleep(l.takes)
		l.tally.run(n)
	}
	var queues []queue
	for range buses {
		queues = append(queues, serve(l.t, openBus(l.t, l.url, l.cfg), run, plain, true))
	}
	for _, q := range queues {
		q.start()
	}
	l.tally.wait(l.t)
	starts := make([]float64, len(l.tally.ran))
	for i := range starts {
		starts[i] = time.Duration(l.tally.ran[i].Load()).Seconds()
	}
	slices.Sort(starts)
	return starts
}

// steadyRate leaves out the first quarter, in which the workers start.
func steadyRate(starts []float64) float64 {
	starts = starts[len(starts)/4:]
	return float64(len(starts)-1) / (starts[len(starts)-1] - starts[0])
}

// With an empty method, one process fetches ahead and uses most of a small machine. The other shows the waiting alone.
func BenchmarkFarKeys(b *testing.B) {
	onEachDatabase(b, func(b *testing.B, name string, at place) {
		for _, takes := range []time.Duration{2 * time.Millisecond, 0} {
			var rows []*row
			for _, buses := range []int{4, 1} {
				rows = append(rows, single(fmt.Sprint(buses), func() float64 {
					return within(b, func(t testing.TB) float64 {
						l := newBacklog(t, at, 3000*buses, inOrderOf(1000))
						l.cfg.Workers = 16
						l.takes = takes
						if name != "SQLite" {
							l.away(far)
						}
						return steadyRate(l.drain(buses))
					})
				}))
			}
			show(fmt.Sprint(name, ", a method of ", takes), alternate(rows...))
		}
	})
}

// It reports the round trips for each command of one sequence, from a backlog.
func BenchmarkSteps(b *testing.B) {
	const steps = 3000
	onEachServer(b, func(b *testing.B, name string, at place) {
		show(name, alternate(single("one key", func() float64 {
			return within(b, func(t testing.TB) float64 {
				l := newBacklog(t, at, steps, inOrderOf(1))
				proxy := l.away(0)
				l.drain(1)
				return float64(proxy.Traffic().RoundTrips) / steps
			})
		})))
	})
}

func BenchmarkHighLimit(b *testing.B) {
	onEachDatabase(b, func(b *testing.B, name string, at place) {
		var rows []*row
		for _, limit := range []int{10_000, 16} {
			rows = append(rows, single(fmt.Sprint("`limit=", limit, "`"), func() float64 {
				return within(b, func(t testing.TB) float64 {
					l := newBacklog(t, at, 20_000, func(n int) AccountsLimitedCommand {
						return AccountsLimitedCommand{N: n}
					})
					l.cfg.Workers = 16
					l.cfg.Limits = map[string]async.LimitConfig{"bench.Accounts.Limited": {Limit: limit}}
					return steadyRate(l.drain(1))
				})
			}))
		}
		show(name, alternate(rows...))
	})
}

// It reports the share of rate=10/s that is reached 25 ms from the database, and the shortest gap in milliseconds.
func BenchmarkFarRate(b *testing.B) {
	const perSecond = 10
	onEachDatabase(b, func(b *testing.B, name string, at place) {
		show(name, alternate(&row{name: "`rate=10/s`", measure: func() []float64 {
			return within(b, func(t testing.TB) []float64 {
				l := newBacklog(t, at, 8*perSecond,
					func(n int) AccountsRatedCommand { return AccountsRatedCommand{N: n} })
				l.cfg.Limits = map[string]async.LimitConfig{"bench.Accounts.Rated": {Rate: perSecond}}
				if name != "SQLite" {
					l.away(25 * time.Millisecond)
				}
				starts, gap := l.drain(1), 1.0
				for i := 1; i < len(starts); i++ {
					gap = min(gap, starts[i]-starts[i-1])
				}
				return []float64{steadyRate(starts) / perSecond, 1000 * gap}
			})
		}}))
	})
}
