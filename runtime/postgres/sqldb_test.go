package postgres_test

import (
	"context"
	"database/sql"
	"errors"
	"testing"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/postgres"
)

// openSQLDB returns a pool that closes when t ends.
func openSQLDB(t testing.TB, url string) *sql.DB {
	t.Helper()
	db, err := sql.Open("pgx", url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func sqlDBPassesTheSuite(r rig) {
	backendtest.RunContract(r.TB.(*testing.T), func(t testing.TB) async.Backend {
		pool := openSQLDB(t, r.url)
		return backendtest.At(r.url, func(ctx context.Context, url string) (async.Backend, error) {
			return postgres.Open(ctx, url, postgres.WithSQLDB(pool))
		})(t)
	}, nil)
}

// The pool has one connection, which is read-only at first, as after a failover.
func methodsBeginOnSQLDB(r rig) {
	ctx, pool := r.Context(), openSQLDB(r, r.url)
	r.server.SQL(r, r.url, "CREATE TABLE seen (n int)")
	pool.SetMaxOpenConns(1)
	own, backend := r.at(r.url, postgres.WithSQLDB(pool))
	_, err := pool.ExecContext(ctx, "SET default_transaction_read_only = on")
	r.Must(err)
	bus := own.AtomicWorker(async.Config{}, func(ctx context.Context, n int) error {
		_, err := backend.DB().Exec(ctx, "SELECT 1")
		r.expectError(err, "postgres.SQLTxFrom")
		tx, ok := postgres.SQLTxFrom(ctx)
		if _, isPgx := postgres.TxFrom(ctx); !ok || isPgx {
			return async.Permanent(errors.New("the transaction is not of database/sql"))
		}
		_, err = tx.ExecContext(ctx, "INSERT INTO seen VALUES ($1)", n)
		if info, _ := async.InfoFrom(ctx); n == 300 && info.Attempt == 1 {
			// The method overlooks that its transaction has failed.
			_, _ = tx.ExecContext(ctx, "SELECT 1/0")
		}
		return errors.Join(err, map[int]error{1: testjobs.ErrDeclined}[n])
	})
	for _, n := range []int{1, 20, 300} {
		r.Must(testjobs.NewAtomicProducer(bus).Do(ctx, n))
	}
	r.Eventually("all are done", func() bool { return r.rows() == "0" })
	r.Must(backend.DB().InTx(ctx, func(ctx context.Context) error {
		_, err := backend.DB().Exec(ctx, "INSERT INTO seen VALUES (4000)")
		return err
	}))
	var sum int
	r.Must(errors.Join(bus.Close(), backend.Close(), pool.QueryRowContext(ctx, "SELECT sum(n) FROM seen").Scan(&sum)))
	if sum != 4320 {
		r.Errorf("the sum is %d", sum)
	}

	copied := r.server.Database(r)
	r.server.SQL(r, copied, r.server.Tool(r, "", "pg_dump", r.url))
	for _, url := range []string{r.server.Database(r), copied} {
		_, err := postgres.Open(ctx, r.url, postgres.WithSQLDB(openSQLDB(r, url)))
		r.expectError(err, "must be on the same database")
	}
}

func silentSQLDB(r rig) {
	proxy := testserver.NewProxy(r, r.url)
	worker, _ := r.at(proxy.URL, postgres.WithSQLDB(openSQLDB(r, proxy.URL)))
	r.ReplaceSilentConnections(worker, proxy, r.rows, func() {})
}

func slowTxOnSQLDB(r rig) {
	pool := openSQLDB(r, r.url)
	pool.SetMaxOpenConns(4)
	small, _ := r.at(r.url, postgres.WithSQLDB(pool))
	small.SlowTxStarvesNoOtherQueue(func(ctx context.Context) error {
		if _, ok := postgres.SQLTxFrom(ctx); ok {
			return nil
		}
		return pool.PingContext(ctx)
	})
}
