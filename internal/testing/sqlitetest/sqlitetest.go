// Package sqlitetest tests the SQLite backend with the drivers of applications. It is a
// module apart, so that they stay out of the project's go.mod, and has a package for
// each, since they take each other's names.
package sqlitetest

import (
	"context"
	"database/sql"
	"errors"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/sqlite"
)

// Run runs the suites through a driver. other says that it is another library than the backend's own.
func Run(t *testing.T, driver string, other bool) {
	tests := map[string]func(*testing.T, file){
		"Contract":            func(t *testing.T, f file) { backendtest.RunContract(t, f.open, nil) },
		"SlowJob":             slowJob,
		"Transactions":        transactions,
		"OneConnection":       oneConnection,
		"AutomaticRollbacks":  automaticRollbacks,
		"FirstStatementsWait": firstStatementsWait,
	}
	if other {
		tests["TwoLibraries"] = twoLibraries
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, fresh(t, driver))
		})
	}
}

type file struct{ driver, path string }

func fresh(t testing.TB, driver string) file {
	return file{driver, filepath.Join(t.TempDir(), "shop.db")}
}

// pool has the driver's default settings.
func (f file) pool(t testing.TB) *sql.DB {
	t.Helper()
	db, err := sql.Open(f.driver, f.path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func (f file) open(t testing.TB) async.Backend { return from(t, f.pool(t)) }

func slowJob(t *testing.T, f file) {
	testserver.Long(t)
	open := func(t testing.TB) async.Backend { return from(t, f.pool(t), sqlite.WithLease(backendtest.RealLease)) }
	backendtest.NewRig(t, open).RunSlowJobOnce(2 * backendtest.RealLease)
}

func from(t testing.TB, db *sql.DB, opts ...sqlite.Option) *sqlite.Backend {
	t.Helper()
	backend, err := sqlite.FromDB(t.Context(), db,
		append([]sqlite.Option{sqlite.WithLease(backendtest.LongLease)}, opts...)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = backend.Close() })
	return backend
}

// The application's transactions send while workers write, which is what corrupts a file that two libraries share.
func transactions(t *testing.T, f file) {
	const orders = 300
	ctx, db := t.Context(), f.pool(t)
	db.SetMaxOpenConns(1)
	backend := from(t, db)
	r := backendtest.NewRig(t, nil).Sharing(backend)
	_, err := db.ExecContext(ctx,
		`PRAGMA busy_timeout = 60000; CREATE TABLE orders (n INTEGER PRIMARY KEY, paid INTEGER)`)
	r.Must(err)
	bus := r.AtomicWorker(async.Config{}, func(ctx context.Context, n int) error {
		_, err := backend.DB().ExecContext(ctx, `UPDATE orders SET paid = paid + 1 WHERE n = ?`, n)
		return err
	})
	r.SendAll(ctx, testjobs.Func(func(ctx context.Context, n int) error {
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		_, err = tx.ExecContext(ctx, `INSERT INTO orders VALUES (?, 0)`, n)
		return errors.Join(err, testjobs.NewAtomicProducer(bus).Do(sqlite.WithTx(ctx, tx), n), tx.Commit())
	}), 0, orders, 4)
	r.Eventually("each is paid once", func() (paid bool) {
		r.Must(db.QueryRowContext(ctx, `SELECT count(*) = ? FROM orders WHERE paid = 1`, orders).Scan(&paid))
		return paid
	})
	var state string
	r.Must(errors.Join(bus.Close(), backend.Close(), db.QueryRowContext(ctx, `PRAGMA integrity_check`).Scan(&state)))
	if state != "ok" {
		t.Errorf("the file is not whole: %s", state)
	}
}

// The backend's transactions are synced and take turns, and leave the connection's settings as they were.
func oneConnection(t *testing.T, f file) {
	const settings = `SELECT synchronous || ' ' || timeout FROM pragma_synchronous, pragma_busy_timeout`
	ctx, db := t.Context(), f.pool(t)
	db.SetMaxOpenConns(1)
	r := backendtest.NewRig(t, nil)
	_, err := db.ExecContext(ctx, `PRAGMA synchronous = OFF; PRAGMA busy_timeout = 1234; CREATE TABLE counter (n);
		INSERT INTO counter VALUES (0)`)
	r.Must(err)
	var counting sync.WaitGroup
	for _, handle := range []*sqlite.DB{from(t, db).DB(), from(t, f.pool(t)).DB()} {
		counting.Go(func() {
			r.SendAll(ctx, testjobs.Func(func(ctx context.Context, _ int) error {
				return handle.InTx(ctx, func(ctx context.Context) error {
					var n int
					var inside string
					err := errors.Join(
						handle.QueryRowContext(ctx, `SELECT n FROM counter`).Scan(&n),
						handle.QueryRowContext(ctx, settings).Scan(&inside),
					)
					_, failure := handle.ExecContext(ctx, `UPDATE counter SET n = ?`, n+1)
					if err != nil || failure != nil || inside != "2 0" {
						t.Errorf("with the settings %s: %v, %v", inside, err, failure)
					}
					return nil
				})
			}), 0, 50, 4)
		})
	}
	counting.Wait()
	var n int
	var after string
	r.Must(errors.Join(
		db.QueryRowContext(ctx, `SELECT n FROM counter`).Scan(&n),
		db.QueryRowContext(ctx, settings).Scan(&after),
	))
	if n != 100 || after != "0 1234" {
		t.Errorf("it counted to %d, and left the settings %s", n, after)
	}
	_, err = sqlite.FromDB(ctx, file{f.driver, ":memory:"}.pool(t))
	if err == nil || !strings.Contains(err.Error(), "no file") {
		t.Errorf("a pool in memory gave %v", err)
	}
}

func twoLibraries(t *testing.T, f file) {
	ctx := t.Context()
	logger, logged := backendtest.LogLines()
	backend, err := sqlite.Open(ctx, f.path, sqlite.WithLogger(logger))
	r := backendtest.NewRig(t, nil)
	r.Must(err)
	line := backendtest.Receive(t, logged)
	if !strings.Contains(line, "FromDB") || !strings.Contains(line, "["+f.driver+"]") {
		t.Errorf("it logged %s", line)
	}
	jobs := r.Sharing(backend).Producer()
	// Even a read through the other library is safe only once the backend's has let go of the file.
	r.Must(backend.Close())
	tx, err := f.pool(t).BeginTx(ctx, nil)
	r.Must(err)
	err = jobs.Do(sqlite.WithTx(ctx, tx), 1)
	if err == nil || !strings.Contains(err.Error(), "sqlite.FromDB") || errors.Is(err, async.ErrMayRun) {
		t.Errorf("got %v", err)
	}
	r.Must(tx.Rollback())
}
