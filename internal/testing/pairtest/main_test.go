package pairtest

import (
	"context"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/sqlite"
)

func TestMain(m *testing.M) {
	// Sarama's metrics start a ticker that never ends.
	backendtest.Main(m, open, goleak.IgnoreAnyFunction("github.com/rcrowley/go-metrics.(*meterArbiter).tick"))
}

// open takes a URL of PostgreSQL, kafka://brokers/group, or the path of a store.
func open(ctx context.Context, url string) (async.Backend, error) {
	switch scheme, rest, _ := strings.Cut(url, "://"); scheme {
	case "postgres":
		return queueSchema(url).open()
	case "kafka":
		brokers, group, _ := strings.Cut(rest, "/")
		return kafkaPair{brokers: strings.Split(brokers, ","), group: group, tune: impatient}.open()
	}
	return sqlite.Open(ctx, url)
}

// pair is a way to make a backend.
type pair interface{ open() (async.Backend, error) }

func opener(p pair) backendtest.Opener {
	return backendtest.At("", func(context.Context, string) (async.Backend, error) { return p.open() })
}

// withStore gives r a new store, and returns its URL.
func withStore(r *backendtest.Rig) string {
	url := filepath.Join(r.TempDir(), "store.db")
	r.OpenStore, r.Patient = backendtest.StoreOf(backendtest.At(url, open)), true
	return url
}
