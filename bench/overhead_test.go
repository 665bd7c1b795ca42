package bench

import (
	"context"
	"fmt"
	"runtime"
	"testing"

	"github.com/asyncgen/asyncgen/runtime/async"
)

// filler is a command with whatever fillerSpec says when it is registered.
type filler struct{}

var fillerSpec async.Spec[struct{}]

func (filler) AsyncSpec() async.Spec[struct{}] { return fillerSpec }

// routing has the one command that is sent, and others up to a number.
func routing(name string, commands int, inline ...string) entrant {
	return entrant{name, func(t testing.TB, run method) queue {
		bus := openBus(t, inMemory(t), async.Config{Queue: newName(), Workers: workers, Inline: inline})
		routes := []async.Route{
			async.Handle(func(ctx context.Context, c WorkDoCommand) error { return run.Do(ctx, c.N, c.Text) }),
		}
		for i := 1; i < commands; i++ {
			fillerSpec = async.Spec[struct{}]{Name: fmt.Sprint("bench.Work.Other", i)}
			routes = append(routes, async.Handle(func(context.Context, filler) error { return nil }))
		}
		must(t, async.Register(bus, run, routes...))
		return queue{send: plain(bus), start: func() { must(t, bus.Start(t.Context())) }}
	}}
}

// It reports commands a second, and the allocations and bytes of each, from the call to the ack.
func BenchmarkOverhead(b *testing.B) {
	const n = 300_000
	var rows []*row
	for _, e := range []entrant{
		routing("queued, 1 command", 1),
		routing("queued, 1,000 commands", 1000),
		routing("inline", 1, "*"),
	} {
		rows = append(rows, &row{name: e.name, measure: func() []float64 {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			perSecond := rate(b, e, n, callers, small)
			runtime.ReadMemStats(&after)
			return []float64{
				perSecond,
				float64(after.Mallocs-before.Mallocs) / n,
				float64(after.TotalAlloc-before.TotalAlloc) / n,
			}
		}})
	}
	for b.Loop() {
		show("Memory", alternate(rows...))
	}
}
