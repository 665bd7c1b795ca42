package sqltest

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/backends"
	"github.com/asyncgen/asyncgen/runtime/postgres"
	"github.com/asyncgen/asyncgen/runtime/sqlite"
)

func TestMain(m *testing.M) { backendtest.MainWith(m, work) }

const shortLease = backendtest.ShortLease

// site is where a service's processes meet: a database, and perhaps a broker in front of it.
type site struct {
	database, broker string
	servers          []*testserver.Server
}

func sqliteSite(t testing.TB) site {
	return site{database: "sqlite:" + filepath.Join(t.TempDir(), "shop ?#%.db")}
}

// onDatabases runs a test on each kind of database, in parallel. fresh returns an empty one, on the test's one server.
func onDatabases(t *testing.T, test func(t *testing.T, fresh func(testing.TB) site)) {
	t.Run("SQLite", func(t *testing.T) {
		t.Parallel()
		test(t, sqliteSite)
	})
	t.Run("PostgreSQL", func(t *testing.T) {
		t.Parallel()
		server := testserver.PostgreSQL(t)
		test(t, func(t testing.TB) site {
			return site{database: server.Database(t), servers: []*testserver.Server{server.Server}}
		})
	})
}

func brokerSite(t testing.TB) site {
	server, broker := testserver.PostgreSQL(t), testserver.RabbitMQ(t)
	return site{database: server.Database(t), broker: broker.URL, servers: []*testserver.Server{server.Server, broker.Server}}
}

// process is one process's connections.
type process struct {
	backend async.Backend
	store   async.Store
	db      Database
}

func connect(ctx context.Context, s site) (*process, error) {
	store, err := backends.OpenStore(ctx, s.database,
		backends.WithSQLite(sqlite.WithLease(shortLease)), backends.WithPostgres(postgres.WithLease(shortLease)))
	if err != nil {
		return nil, err
	}
	p := &process{backend: store.(async.Backend), store: store}
	switch store := store.(type) {
	case *sqlite.Backend:
		p.db = sqliteDB{store.DB()}
	case *postgres.Backend:
		p.db = postgresDB{store.DB()}
	}
	if s.broker != "" {
		if p.backend, err = backends.Open(ctx, s.broker); err != nil {
			return nil, errors.Join(err, store.Close())
		}
	}
	return p, nil
}

func (p *process) close() error { return errors.Join(p.backend.Close(), p.store.Close()) }

// rig returns a queue on the site, and a process there whose backend and store all the rig's buses share.
func (s site) rig(t testing.TB) (*backendtest.Rig, *process) {
	t.Helper()
	p, err := connect(t.Context(), s)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = p.close() })
	r := backendtest.NewRig(t, func(testing.TB) async.Backend { return p.backend })
	r.OpenStore = func(testing.TB) async.Store { return p.store }
	return r, p
}

func (s site) spawn(r *backendtest.Rig, journal string) *testserver.Process {
	return backendtest.SpawnWorker(r, s.database, s.broker, r.Queue, journal)
}

// count returns the one number that a query gives.
func (p *process) count(r *backendtest.Rig, query string) int {
	r.Helper()
	rows, err := p.db.Ints(r.Context(), query)
	r.Must(err)
	return rows[0][0]
}

func expectError(t testing.TB, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) || errors.Is(err, async.ErrMayRun) {
		t.Errorf("got %v, want a refusal with %q", err, part)
	}
}

var quiet = slog.New(slog.DiscardHandler)

type sqliteDB struct{ *sqlite.DB }

func (d sqliteDB) Exec(ctx context.Context, query string, args ...any) error {
	_, err := d.ExecContext(ctx, query, args...)
	return err
}

func (d sqliteDB) Ints(ctx context.Context, query string, args ...any) (all [][]int, err error) {
	var rows *sql.Rows
	if rows, err = d.QueryContext(ctx, query, args...); err != nil {
		return nil, err
	}
	columns, err := rows.Columns()
	for err == nil && rows.Next() {
		var row []int
		row, err = scanInts(rows.Scan, len(columns))
		all = append(all, row)
	}
	return all, errors.Join(err, rows.Err(), rows.Close())
}

type postgresDB struct{ *postgres.DB }

func (d postgresDB) Exec(ctx context.Context, query string, args ...any) error {
	_, err := d.DB.Exec(ctx, query, args...)
	return err
}

func (d postgresDB) Ints(ctx context.Context, query string, args ...any) ([][]int, error) {
	rows, _ := d.Query(ctx, query, args...)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) ([]int, error) { return scanInts(row.Scan, len(row.FieldDescriptions())) })
}

func scanInts(scan func(...any) error, n int) ([]int, error) {
	row, into := make([]int, n), make([]any, n)
	for i := range row {
		into[i] = &row[i]
	}
	return row, scan(into...)
}
