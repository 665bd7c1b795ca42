package bench

import (
	"context"
	"testing"

	"github.com/asyncgen/asyncgen/runtime/async"
)

// crowd is the callers, and the workers, of a load that keeps a server busy.
const crowd = 1024

// divided spreads the commands evenly over several queues on one server.
func divided(name string, at place, queues int) entrant {
	return entrant{name, func(t testing.TB, run method) queue {
		backend := openBackend(t, vacuumed(t, at(t)))
		parts := make([]queue, queues)
		for i := range parts {
			parts[i] = serve(t, newBus(t, backend, async.Config{Queue: newName(), Workers: crowd / queues}), run, plain,
				false)
		}
		return queue{
			send: func(ctx context.Context, n int, text string) error { return parts[n%queues].send(ctx, n, text) },
			start: func() {
				for _, part := range parts {
					part.start()
				}
			},
		}
	}}
}

// BenchmarkCeiling finds where one server tops out.
func BenchmarkCeiling(b *testing.B) {
	onEachField(b, func(b *testing.B, name string, f field) {
		if name == "Memory" {
			return
		}
		entrants := []entrant{divided("1 queue", f.at, 1), divided("4 queues", f.at, 4)}
		if name == "PostgreSQL" {
			entrants = append(entrants, f.tuned[0])
		}
		race(b, name, workload{crowd, small, mainLoad.length}, entrants...)
	})
}
