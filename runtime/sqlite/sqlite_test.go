package sqlite_test

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
	"github.com/asyncgen/asyncgen/runtime/sqlite"
)

func TestMain(m *testing.M) { backendtest.Main(m, open) }

func open(ctx context.Context, address string) (async.Backend, error) {
	path, lease := backendtest.WithLease(address)
	return sqlite.Open(ctx, path, sqlite.WithLease(lease), func(s *sqlq.Settings) {
		if lease == backendtest.LongLease {
			s.RenewEvery = backendtest.QuickRenewal
		}
	})
}

func fresh[T testing.TB](t T) string { return filepath.Join(t.TempDir(), "queue.db") }

func rig(t *testing.T, path string) *backendtest.Rig {
	return backendtest.NewRig(t, backendtest.At(path, open))
}

// own opens the file as an application would, and runs a script on it.
func own(t *testing.T, path, script string) *sql.DB {
	t.Helper()
	db, err := sql.Open("sqlite", path+"?_pragma=busy_timeout(60000)&_txlock=immediate")
	if err == nil {
		t.Cleanup(func() { _ = db.Close() })
		_, err = db.ExecContext(t.Context(), script)
	}
	if err != nil {
		t.Fatal(err)
	}
	return db
}

func expectRefusal(t *testing.T, path, part string, opts ...sqlite.Option) {
	t.Helper()
	if _, err := sqlite.Open(t.Context(), path, opts...); err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("opening %q gave %v, want an error with %q", path, err, part)
	}
}

func database() backendtest.Database {
	exec := func(t *testing.T, path, statement string) { own(t, path, statement) }
	return backendtest.Database{Fresh: fresh[*testing.T], Open: open, Exec: exec}
}

func TestContract(t *testing.T) {
	if testing.Short() {
		t.Skip("-short leaves out what waits in real time")
	}
	t.Parallel()
	database().RunContract(t)
}

func TestKills(t *testing.T) {
	t.Parallel()
	// There is no server to kill.
	database().RunKills(t, nil)
}

func TestWithTx(t *testing.T) {
	t.Parallel()
	path := fresh(t)
	r := rig(t, path)
	record, tries := backendtest.Record(nil)
	r.Worker(async.Config{}, record)
	jobs := r.Producer()
	send := func(db *sql.DB, n int, end func(*sql.Tx) error) error {
		tx, err := db.BeginTx(t.Context(), nil)
		r.Must(err)
		return errors.Join(jobs.Do(sqlite.WithTx(t.Context(), tx), n), end(tx))
	}
	db := own(t, path, "")
	r.Must(errors.Join(send(db, 1, (*sql.Tx).Rollback), send(db, 2, (*sql.Tx).Commit)))
	if try := backendtest.Receive(t, tries); try.N != 2 {
		t.Errorf("ran %d", try.N)
	}

	copied := fresh(t)
	own(t, path, "VACUUM INTO '"+copied+"'")
	for _, other := range []string{copied, fresh(t)} {
		err := send(own(t, other, ""), 3, (*sql.Tx).Commit)
		if err == nil || !strings.Contains(err.Error(), "another database") {
			t.Errorf("in a transaction on another file: %v", err)
		}
	}
	if jobs.Do(sqlite.WithTx(t.Context(), nil), 4) == nil {
		t.Error("a nil transaction was ignored")
	}
}

func TestADedupeKeyDoesNotOutlastAFailedInsert(t *testing.T) {
	t.Parallel()
	path := fresh(t)
	r := rig(t, path)
	jobs, keyed := r.Producer(), async.With(t.Context(), async.Dedupe("order"))
	tx, err := own(t, path, `CREATE TRIGGER refuse BEFORE INSERT ON asyncgen_messages BEGIN SELECT RAISE(ABORT, `+
		`'no room'); END`).BeginTx(t.Context(), nil)
	r.Must(err)
	if jobs.Do(sqlite.WithTx(keyed, tx), 1) == nil {
		t.Fatal("the insert did not fail")
	}
	r.Must(tx.Commit())
	own(t, path, "DROP TRIGGER refuse")
	r.Must(jobs.Do(keyed, 1))
	if waiting := r.Overview(r.Bus(async.Config{})).Queues[0].Waiting; waiting.N != 1 {
		t.Errorf("%v commands wait after the repeat", waiting)
	}
}

func TestAnOpenReadStallsNothing(t *testing.T) {
	t.Parallel()
	path := fresh(t)
	r := rig(t, path)
	record, tries := backendtest.Record(nil)
	r.Worker(async.Config{}, record)
	reader, err := own(t, path, "").BeginTx(t.Context(), &sql.TxOptions{ReadOnly: true})
	r.Must(err)
	defer func() { _ = reader.Rollback() }()
	r.Must(reader.QueryRowContext(t.Context(), "SELECT count(*) FROM asyncgen_messages").Scan(new(int)))
	r.Must(r.Producer().Do(t.Context(), 1))
	backendtest.Receive(t, tries)
}

func TestACallEndsWhileAnotherWrites(t *testing.T) {
	t.Parallel()
	path := fresh(t)
	r := rig(t, path)
	jobs := r.Producer()
	writer, err := own(t, path, "").BeginTx(t.Context(), nil)
	r.Must(err)
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if err := jobs.Do(ctx, 1); !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, async.ErrMayRun) {
		t.Errorf("got %v", err)
	}
	r.Must(errors.Join(writer.Rollback(), jobs.Do(t.Context(), 2)))
}

func TestDB(t *testing.T) {
	t.Parallel()
	r := rig(t, fresh(t))
	db, elsewhere := r.Open(t).(*sqlite.Backend).DB(), rig(t, fresh(t)).Open(t).(*sqlite.Backend).DB()
	if _, err := db.PrepareContext(t.Context(), "SELECT 1"); err == nil {
		t.Error("a statement was prepared outside a transaction")
	}
	r.Must(db.InTx(t.Context(), func(ctx context.Context) error {
		if err := elsewhere.QueryRowContext(ctx, "SELECT 1").Scan(new(int)); err == nil ||
			!strings.Contains(err.Error(), "another database") {
			t.Errorf("got %v", err)
		}
		var synchronous int
		var mode string
		stmt, err := db.PrepareContext(ctx, "SELECT * FROM pragma_synchronous, pragma_journal_mode")
		r.Must(err)
		r.Must(stmt.QueryRowContext(ctx).Scan(&synchronous, &mode))
		if _, ok := sqlite.TxFrom(ctx); !ok || synchronous != 2 || mode != "wal" {
			t.Errorf("a transaction: %t; synchronous is %d, and the mode %s", ok, synchronous, mode)
		}
		return stmt.Close()
	}))
}

func TestMigrations(t *testing.T) {
	t.Parallel()
	path := fresh(t)
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			backend, err := sqlite.Open(t.Context(), path)
			if err == nil {
				err = backend.Close()
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	own(t, path, "UPDATE asyncgen_schema SET version = 99")
	expectRefusal(t, path, "schema version 99")

	path = fresh(t)
	expectRefusal(t, path, "sqlite.MigrationSQL(0)", sqlite.WithoutMigrations())
	own(t, path, sqlite.MigrationSQL(0))
	backend, err := sqlite.Open(t.Context(), path, sqlite.WithoutMigrations())
	if err != nil || backend.Close() != nil || backend.Close() != nil {
		t.Error(err)
	}
}

func TestBadPaths(t *testing.T) {
	t.Parallel()
	text := fresh(t)
	if err := os.WriteFile(text, []byte(strings.Repeat("my notes\n", 100)), 0o600); err != nil {
		t.Fatal(err)
	}
	for path, part := range map[string]string{
		"":         "plain path",
		":memory:": "memory backend",
		text:       "not a database",
		filepath.Join(t.TempDir(), "no", "folder"): "unable to open",
	} {
		expectRefusal(t, path, part)
	}
	expectRefusal(t, fresh(t)+"?_busy_timeout=5000", "no parameters")
	expectRefusal(t, fresh(t), "lease", sqlite.WithLease(time.Millisecond))
}

// Such a file may hold commands.
func TestAFileNamedWithParametersStillOpens(t *testing.T) {
	t.Parallel()
	path := fresh(t)
	r := rig(t, path)
	backend := r.Open(t)
	r.Must(errors.Join(
		r.Sharing(backend).Producer().Do(t.Context(), 1),
		backend.Close(),
		os.Rename(path, path+"?_busy_timeout=5000"),
	))
	r.Open = backendtest.At(path+"?_busy_timeout=5000", open)
	if waiting := r.Overview(r.Bus(async.Config{})).Queues[0].Waiting; waiting.N != 1 {
		t.Errorf("%v commands wait", waiting)
	}
}

func TestFixtures(t *testing.T) {
	t.Parallel()
	for name, read := range map[string]func(*testing.T, backendtest.Opener){
		"version1": backendtest.ReadFixture,
		"release2": backendtest.ReadSecondFixture,
		"release3": backendtest.ReadThirdFixture,
	} {
		t.Run(name, func(t *testing.T) {
			dump, err := os.ReadFile("testdata/" + name + ".sql")
			if err != nil {
				t.Fatal(err)
			}
			path := fresh(t)
			own(t, path, string(dump))
			if name == "version1" {
				expectRefusal(t, path, "sqlite.MigrationSQL(1)", sqlite.WithoutMigrations())
			}
			// The test reads a backup of it, which must be as good.
			backup := fresh(t)
			own(t, path, "VACUUM INTO '"+backup+"'")
			read(t, backendtest.At(backup, open))
		})
	}
}

func BenchmarkBacklog(b *testing.B) {
	backendtest.BenchmarkBacklog(b, func() backendtest.Opener { return backendtest.At(fresh(b), open) })
}

func BenchmarkBesideFailures(b *testing.B) {
	backendtest.BenchmarkBesideFailures(b, backendtest.At(fresh(b), open), 50_000)
}

func BenchmarkDeadLetters(b *testing.B) {
	backendtest.BenchmarkDeadLetters(b, backendtest.At(fresh(b), open))
}

func BenchmarkLateness(b *testing.B) {
	backendtest.BenchmarkLateness(b, backendtest.At(fresh(b), open))
}

func BenchmarkLargeBatch(b *testing.B) {
	backendtest.BenchmarkLargeBatch(b, backendtest.At(fresh(b), open))
}

func BenchmarkSteering(b *testing.B) {
	backendtest.BenchmarkSteering(b, backendtest.At(fresh(b), open))
}
