package sqlite_test

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	modernc "modernc.org/sqlite"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
	"github.com/asyncgen/asyncgen/runtime/sqlite"
)

func TestTheLogShrinksAfterAReader(t *testing.T) {
	t.Parallel()
	path := fresh(t)
	logger, logged := backendtest.LogLines()
	backend, err := sqlite.Open(t.Context(), path, sqlite.WithLogger(logger))
	r := rig(t, path)
	r.Must(err)
	jobs := r.Sharing(backend).Producer()
	reader, err := own(t, path, "").BeginTx(t.Context(), &sql.TxOptions{ReadOnly: true})
	r.Must(err)
	r.Must(reader.QueryRowContext(t.Context(), "SELECT count(*) FROM asyncgen_messages").Scan(new(int)))
	for range 20 {
		r.Must(jobs.Text(t.Context(), 1, strings.Repeat("x", 1<<20)))
	}
	if line := backendtest.Receive(t, logged); !strings.Contains(line, "cannot shrink the write-ahead log") {
		t.Errorf("it logged %s", line)
	}
	r.Must(reader.Rollback())
	backendtest.Receive(t, logged)
	if info, err := os.Stat(path + "-wal"); err != nil || info.Size() > 1<<20 {
		t.Errorf("the log is %+v, %v", info, err)
	}
}

func TestALongCommandCountsAsRunning(t *testing.T) {
	t.Parallel()
	path, release := fresh(t), make(chan struct{})
	defer close(release)
	r := rig(t, path)
	record, tries := backendtest.Record(func(context.Context, int) error { <-release; return nil })
	bus := r.Worker(async.Config{Workers: 1}, record)
	r.SendAll(t.Context(), r.Producer(), 0, 3, 1)
	backendtest.Receive(t, tries)
	// A renewal goes to another file, so the lease in the row runs out.
	own(t, path, backendtest.EndLeases)
	r.Eventually("it counts as running", func() bool { return r.Overview(bus).Queues[0].Running.N == 1 })
	if q := r.Overview(bus).Queues[0]; q.Running.N != 1 || q.Waiting.N != 2 {
		t.Errorf("%v run and %v wait", q.Running, q.Waiting)
	}
}

func TestHealthSeesAFrozenWriter(t *testing.T) {
	t.Parallel()
	path := fresh(t)
	r := rig(t, path)
	bus := r.Bus(async.Config{})
	frozen, err := own(t, path, "").BeginTx(t.Context(), nil)
	r.Must(err)
	// So far, it may only be busy.
	r.Must(r.Ready(bus))
	r.Eventually("it is not ready", func() bool {
		return strings.Contains(fmt.Sprint(r.Ready(bus)), "another connection holds the write lock")
	})
	r.Must(frozen.Rollback())
	r.Eventually("it is ready", func() bool { return r.Ready(bus) == nil })
}

// watched is our driver, with a hook before each statement.
type watched struct {
	path   string
	before func(conn sqldriver.ExecerContext, query string)
}

func (w watched) Driver() sqldriver.Driver                        { return w }
func (w watched) Connect(context.Context) (sqldriver.Conn, error) { return w.Open(w.path) }

func (w watched) Open(name string) (sqldriver.Conn, error) {
	conn, err := new(modernc.Driver).Open(name)
	return watchedConn{conn, w}, err
}

type watchedConn struct {
	sqldriver.Conn
	watched watched
}

func (c watchedConn) PrepareContext(_ context.Context, query string) (sqldriver.Stmt, error) {
	c.watched.before(c.Conn.(sqldriver.ExecerContext), query)
	return c.Prepare(query)
}

func (c watchedConn) ExecContext(
	ctx context.Context, query string, args []sqldriver.NamedValue,
) (sqldriver.Result, error) {
	execer := c.Conn.(sqldriver.ExecerContext)
	c.watched.before(execer, query)
	return execer.ExecContext(ctx, query, args)
}

func (w watched) rig(t *testing.T) (*backendtest.Rig, *sqlite.Backend) {
	r, db := backendtest.NewRig(t, nil), sql.OpenDB(w)
	t.Cleanup(func() { _ = db.Close() })
	backend, err := sqlite.FromDB(t.Context(), db, func(s *sqlq.Settings) { s.RenewEvery = backendtest.QuickRenewal })
	r.Must(err)
	return r.Sharing(backend), backend
}

func TestHealthSeesAFileThatTakesNoWrites(t *testing.T) {
	t.Parallel()
	for pragma, want := range map[string]string{"max_page_count = 1": "disk is full", "query_only = 1": "readonly"} {
		var broken atomic.Bool
		r, _ := watched{fresh(t), func(conn sqldriver.ExecerContext, _ string) {
			if broken.Load() {
				_, _ = conn.ExecContext(context.Background(), "PRAGMA "+pragma, nil)
			}
		}}.rig(t)
		bus := r.Bus(async.Config{})
		broken.Store(true)
		r.Eventually("it is not ready", func() bool { return strings.Contains(fmt.Sprint(r.Ready(bus)), want) })
	}
}

// growing matches the tables that may be large.
var growing = regexp.MustCompile(`asyncgen_(messages|history|steps|state|gates|payloads)`)

func TestPlansIgnoreStatistics(t *testing.T) {
	t.Parallel()
	var seen sync.Map
	r, backend := watched{fresh(t), func(_ sqldriver.ExecerContext, query string) { seen.Store(query, true) }}.rig(t)
	r.RunEveryStatement(backend.DB().InTx, func(part string) (ran bool) {
		for query := range seen.Range {
			ran = ran || strings.Contains(query.(string), part)
		}
		return ran
	}, "json_each", "ORDER BY expires", "SET due = ?2, token", "expires_at <=")

	for _, rows := range []int{0, 1, 3, 1_000_000} {
		// Statistics are a table, so a million rows need not be there. One topic has all of them.
		db := own(t, fresh(t), sqlite.MigrationSQL(0)+fmt.Sprintf(`ANALYZE; DELETE FROM sqlite_stat1;
			INSERT INTO sqlite_stat1 SELECT tbl_name, name, '%d %[1]d 1' FROM sqlite_master
			WHERE type = 'index' AND %[1]d > 0; ANALYZE sqlite_master`, rows))
		db.SetMaxOpenConns(1)
		for key := range seen.Range {
			query := key.(string)
			if strings.Contains(query, "CREATE") || strings.Contains(query, "1 = 0") || !growing.MatchString(query) {
				continue
			}
			plan, err := db.QueryContext(t.Context(), "EXPLAIN QUERY PLAN "+query, make([]any, 100)...)
			r.Must(err)
			for plan.Next() {
				var step string
				r.Must(plan.Scan(new(int), new(int), new(int), &step))
				// Only the rows of one ID are sorted.
				scans := strings.HasPrefix(step, "SCAN asyncgen") || step == "SCAN m"
				if scans || strings.Contains(step, "TEMP B-TREE") && !strings.Contains(query, "AS found") {
					t.Errorf("with %d rows, %s is in the plan of %s", rows, step, query)
				}
			}
			r.Must(errors.Join(plan.Err(), plan.Close()))
		}
	}
}

// Its commit has the write lock for several leases.
func TestALargeBatchInterruptsNothing(t *testing.T) {
	testserver.Long(t)
	t.Parallel()
	r := rig(t, backendtest.Leased(backendtest.RealLease, fresh(t)))
	r = r.Sharing(r.Open(t))
	causes, sent := make(chan error, 1), make(chan struct{})
	record, tries := backendtest.Record(func(ctx context.Context, _ int) error {
		<-sent
		causes <- context.Cause(ctx)
		return nil
	})
	bus := r.Worker(async.Config{Consume: []string{"heavy"}}, record)
	r.Must(testjobs.NewJobsProducer(bus).Heavy(t.Context(), 1))
	backendtest.Receive(t, tries)
	for began, size := time.Now(), 10_000; time.Since(began) < 2*backendtest.RealLease; size *= 3 {
		r.Batch(t.Context(), bus, func(ctx context.Context) error {
			return async.SendAll(ctx, bus, backendtest.Jobs(0, size))
		})
	}
	close(sent)
	if cause := backendtest.Receive(t, causes); cause != nil {
		t.Errorf("its context has ended with %v", cause)
	}
}
