package bench

import (
	"context"
	"strings"
	"testing"

	"github.com/asyncgen/asyncgen/runtime/async"
)

// indexed gives the commands their customers in no order, as a service does.
func indexed(bus *async.Bus) func(context.Context, int, string) error {
	return func(ctx context.Context, n int, text string) error {
		return async.Send(ctx, bus, CustomersIndexedCommand{Customer: n * 7919 % 100_003, N: n, Text: text})
	}
}

func encrypted(at place) entrant {
	return entrant{"with a cipher", func(t testing.TB, run method) queue {
		url, key := at(t), make([]byte, 32)
		cipher, err := async.NewCipher(key)
		must(t, err)
		bus := openBus(t, vacuumed(t, url), async.Config{Queue: newName(), Workers: workers, Cipher: cipher})
		return serve(t, bus, run, plain, !strings.HasPrefix(url, "amqp"))
	}}
}

// BenchmarkIndexAndCipher has the plain rate first, so its ratios are over 1 by what each costs.
func BenchmarkIndexAndCipher(b *testing.B) {
	onEachField(b, func(b *testing.B, name string, f field) {
		entrants := []entrant{f.ours("plain", plain), encrypted(f.at)}
		if name != "RabbitMQ" {
			entrants = append(entrants, f.ours("with one index", indexed))
		}
		race(b, name, mainLoad, entrants...)
	})
}
