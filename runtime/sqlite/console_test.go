package sqlite_test

import (
	"context"
	"database/sql"
	"path/filepath"
	"strings"
	"testing"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/sqlite"
)

func TestAKeptWriteLockIsAProblemOnTheOverview(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes ten seconds")
	}
	t.Parallel()
	path := filepath.Join(t.TempDir(), "shop.db")
	open := func(ctx context.Context, path string) (async.Backend, error) { return sqlite.Open(ctx, path) }
	r := backendtest.NewRig(t, backendtest.At(path, open))
	bus := r.Bus(async.Config{})
	r.Must(testjobs.RegisterClock(bus, testjobs.Func(func(context.Context, int) error { return nil })))
	r.Must(bus.Start(t.Context()))
	other, err := sql.Open("sqlite", path+"?_pragma=busy_timeout(10000)&_txlock=immediate")
	r.Must(err)
	defer func() { _ = other.Close() }()
	tx, err := other.BeginTx(t.Context(), nil)
	r.Must(err)
	var o report.Overview
	r.Eventually("it is a problem", func() bool {
		o = r.Overview(bus)
		return len(o.Outages) > 0
	})
	if !strings.Contains(o.Outages[0], "lock") || o.Timers[0].Problem == "" {
		t.Errorf("the overview has %q and %+v", o.Outages, o.Timers)
	}
	r.Must(tx.Rollback())
	r.Eventually("it has passed", func() bool { return len(r.Overview(bus).Problems) == 0 })
}
