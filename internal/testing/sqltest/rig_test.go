package sqltest

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/backends"
	"github.com/asyncgen/asyncgen/runtime/mysql"
	"github.com/asyncgen/asyncgen/runtime/postgres"
	"github.com/asyncgen/asyncgen/runtime/sqlite"
)

func TestMain(m *testing.M) { backendtest.MainWith(m, work) }

// site is where a service's processes meet: a database, and perhaps a broker in front of it.
type site struct {
	database, broker string
	// servers may be killed. There are none where the run's other tests use them too.
	servers []*testserver.Server
	// lease is zero for one that does not end during a test.
	lease time.Duration
}

// withRealLeases is for a test that waits for a lease to be renewed, or to end.
func (s site) withRealLeases() site {
	s.lease = backendtest.RealLease
	return s
}

func sqliteFile(t testing.TB) string { return "sqlite:" + filepath.Join(t.TempDir(), "shop ?#%.db") }
func sqliteSite(t testing.TB) site   { return site{database: sqliteFile(t)} }

// onDatabases runs a test on each kind of database, in parallel. fresh returns an empty one.
func onDatabases(t *testing.T, test func(t *testing.T, fresh func(testing.TB) site)) {
	for name, start := range map[string]func(testing.TB) func(testing.TB) string{
		"SQLite":     func(testing.TB) func(testing.TB) string { return sqliteFile },
		"PostgreSQL": func(t testing.TB) func(testing.TB) string { return testserver.SharedPostgreSQL(t).Database },
		"MariaDB":    func(t testing.TB) func(testing.TB) string { return testserver.SharedMariaDB(t).Database },
		"MySQL":      func(t testing.TB) func(testing.TB) string { return testserver.OracleMySQL(t).Database },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			database := start(t)
			test(t, func(t testing.TB) site { return site{database: database(t)} })
		})
	}
}

// onOwnServers runs a test at each kind of site, on servers that it may kill.
func onOwnServers(t *testing.T, test func(*testing.T, site)) {
	onPostgres := func(t testing.TB) site {
		server := testserver.PostgreSQL(t)
		return site{database: server.Database(t), servers: []*testserver.Server{server.Server}}
	}
	onMySQL := func(t testing.TB, server *testserver.MySQL) site {
		return site{database: server.Database(t), servers: []*testserver.Server{server.Server}}
	}
	for name, start := range map[string]func(testing.TB) site{
		"SQLite":     sqliteSite,
		"PostgreSQL": onPostgres,
		"MariaDB":    func(t testing.TB) site { return onMySQL(t, testserver.MariaDB(t)) },
		"MySQL":      func(t testing.TB) site { return onMySQL(t, testserver.OracleMySQL(t)) },
		"RabbitMQ": func(t testing.TB) site {
			s, broker := onPostgres(t), testserver.RabbitMQ(t)
			s.broker, s.servers = broker.URL, append(s.servers, broker.Server)
			return s
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, start(t).withRealLeases())
		})
	}
}

// process is one process's connections.
type process struct {
	backend async.Backend
	store   async.Store
	db      Database
}

func connect(ctx context.Context, s site) (*process, error) {
	lease := cmp.Or(s.lease, backendtest.LongLease)
	store, err := backends.OpenStore(ctx, s.database, backends.WithMySQL(mysql.WithLease(lease)),
		backends.WithSQLite(sqlite.WithLease(lease)), backends.WithPostgres(postgres.WithLease(lease)))
	if err != nil {
		return nil, err
	}
	p := &process{backend: store.(async.Backend), store: store}
	switch store := store.(type) {
	case *sqlite.Backend:
		p.db = stdDB{store.DB(), func(query string) string { return query }}
	case *mysql.Backend:
		p.db = stdDB{store.DB(), forMySQL}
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

// stdDB is the handle of SQLite or of MySQL. spell turns a statement into that one's own.
type stdDB struct {
	handle
	spell func(query string) string
}

type handle interface {
	InTx(ctx context.Context, fn func(context.Context) error) error
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// forMySQL needs the parameters to come in their order.
func forMySQL(query string) string { return regexp.MustCompile(`\$\d`).ReplaceAllString(query, "?") }

// allowOne has the database refuse a topic's second row.
func (s site) allowOne(r *backendtest.Rig, p *process, topic string) (refusal string) {
	r.Helper()
	if strings.HasPrefix(s.database, "mysql:") {
		r.Must(p.db.Exec(r.Context(),
			`ALTER TABLE asyncgen_messages ADD one int AS (CASE WHEN topic = '`+topic+`' THEN 1 END) STORED UNIQUE`))
		return "Duplicate entry"
	}
	r.Must(p.db.Exec(r.Context(), `CREATE UNIQUE INDEX one ON asyncgen_messages (topic) WHERE topic = '`+topic+`'`))
	return "constraint"
}

func (d stdDB) Exec(ctx context.Context, query string, args ...any) error {
	_, err := d.ExecContext(ctx, d.spell(query), args...)
	return err
}

func (d stdDB) Ints(ctx context.Context, query string, args ...any) (all [][]int, err error) {
	var rows *sql.Rows
	if rows, err = d.QueryContext(ctx, d.spell(query), args...); err != nil {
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
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) ([]int, error) {
		return scanInts(row.Scan, len(row.FieldDescriptions()))
	})
}

func scanInts(scan func(...any) error, n int) ([]int, error) {
	row, into := make([]int, n), make([]any, n)
	for i := range row {
		into[i] = &row[i]
	}
	return row, scan(into...)
}
