package bench

import (
	"context"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/runtime/async"
)

// indexed gives the commands their customers in no order, as a service does.
func indexed(bus *async.Bus) func(context.Context, int, string) error {
	return func(ctx context.Context, n int, text string) error {
		return async.Send(ctx, bus, CustomersIndexedCommand{Customer: n * 7919 % 100_003, N: n, Text: text})
	}
}

func encrypted(t testing.TB, at place) entrant {
	cipher, err := async.NewCipher(make([]byte, 32))
	must(t, err)
	return configured("with a cipher", at, async.Config{Workers: workers, Cipher: cipher}, plain)
}

// BenchmarkHeadline has the history expire as fast as it grows. River deletes nothing meanwhile.
func BenchmarkHeadline(b *testing.B) {
	at := onPostgres(b)
	brief := async.Config{Workers: workers, HistoryRetention: time.Millisecond, OutcomeRetention: time.Millisecond}
	// The history is pruned once a second, so a round has to be several of those.
	long := workload{callers, small, 2 * mainLoad.length}
	for b.Loop() {
		race(b, "PostgreSQL", long,
			configured("a send", at, brief, plain), configured("`Submit`", at, brief, submitted), riverForRate(at))
	}
}

// BenchmarkIndexAndCipher has the plain rate first, so its ratios are over 1 by what each costs.
func BenchmarkIndexAndCipher(b *testing.B) {
	onEachField(b, func(b *testing.B, name string, f field) {
		entrants := []entrant{f.ours("plain", plain), encrypted(b, f.at)}
		if name != "RabbitMQ" {
			entrants = append(entrants, f.ours("with one index", indexed))
		}
		race(b, name, mainLoad, entrants...)
	})
}
