// Package conformance tests which guarantees a Watermill publisher and subscriber give as a backend.
// It is the suite that the backends for Redis and NATS pass. Import it only in tests.
//
//	func TestPair(t *testing.T) {
//		conformance.Run(t, func(t testing.TB) async.Backend {
//			pub, sub := connect(t)
//			return async.FromWatermill(pub, sub)
//		})
//	}
package conformance

import (
	"path/filepath"
	"testing"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/sqlite"
)

// Run has a subtest for each guarantee, named for what holds if it passes. Those under Alone use
// only the backend, and those under WithStore have a SQLite file beside it. They run one after another.
//
// open is called for each process that a test stands for, and returns a new backend on the same
// server, which Run closes. Each test uses new topics. A method takes at most 8 seconds, so give a pair with
// an ack deadline a shorter one. A test that waits in vain fails after two minutes.
//
// except names the guarantees to skip, as in "Alone/SendAllKeepsItsOrder". A later release may add more of them.
func Run(t *testing.T, open func(testing.TB) async.Backend, except ...string) {
	t.Helper()
	backendtest.RunPair(t, func(t testing.TB) async.Backend { return closedWith(t, open(t)) }, newStore, except)
}

func newStore(t testing.TB) func(testing.TB) async.Store {
	path := filepath.Join(t.TempDir(), "store.db")
	return func(t testing.TB) async.Store {
		store, err := sqlite.Open(t.Context(), path)
		if err != nil {
			t.Fatal(err)
		}
		return closedWith(t, store)
	}
}

func closedWith[C interface{ Close() error }](t testing.TB, c C) C {
	t.Cleanup(func() { _ = c.Close() })
	return c
}
