package bench

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testserver"
)

// This file measures what it costs when the server is on another machine.

// far is the round trip to such a server.
const far = 5 * time.Millisecond

// behind returns the URL of a server by way of a proxy, which adds to each round trip.
func behind(t testing.TB, url string, roundTrip time.Duration) (string, *testserver.Proxy) {
	proxy := testserver.NewProxy(t, url)
	proxy.Delay(roundTrip)
	if strings.HasPrefix(url, "postgres") {
		return proxy.URL + "?sslmode=disable", proxy
	}
	return proxy.URL, proxy
}

func (at place) away(roundTrip time.Duration) place {
	return func(t testing.TB) string {
		url, _ := behind(t, at(t), roundTrip)
		return url
	}
}

func onEachServer(b *testing.B, run func(b *testing.B, name string, at place)) {
	onEachDatabase(b, func(b *testing.B, name string, at place) {
		if name != "SQLite" {
			run(b, name, at)
		}
	})
}

func BenchmarkFarSubmit(b *testing.B) {
	onEachServer(b, func(b *testing.B, name string, at place) {
		at = at.away(far)
		race(b, name, shortLoad, ours("`Submit`", at, workers, submitted), ours("plain", at, workers, plain))
	})
}

// It reports the round trips from a call to its method, as the time that those take when each is long.
func BenchmarkHops(b *testing.B) {
	const roundTrip, calls = 50 * time.Millisecond, 5
	onEachServer(b, func(b *testing.B, name string, at place) {
		hops := func(name string, use usage) *row {
			return single(name, func() float64 {
				return within(b, func(t testing.TB) float64 {
					url, proxy := behind(t, at(t), 0)
					// Each connection prepares its statements before the time is taken.
					const warmUp = 200
					tally := newTally(warmUp + calls)
					q := warm(t, ours("", func(testing.TB) string { return url }, workers, use), tally)
					sendAll(t, q, 1, warmUp, 4, small, nil)
					time.Sleep(8 * roundTrip)
					proxy.Delay(roundTrip)
					var took []float64
					for n := warmUp; n < warmUp+calls; n++ {
						began := tally.now()
						must(t, q.send(context.Background(), n, textOf(small)))
						tally.waitFor(t, n)
						took = append(took, float64(tally.ran[n].Load()-began)/float64(roundTrip))
						time.Sleep(8 * roundTrip)
					}
					return median(took)
				})
			})
		}
		show(name, alternate(hops("plain", plain), hops("`Submit`", submitted), hops("ordered", ordered(1000))))
	})
}
