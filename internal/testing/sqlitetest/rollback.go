package sqlitetest

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/sqlite"
)

// shop is a file with the application's table of payments.
type shop struct {
	*backendtest.Rig
	pool *sql.DB
	db   *sqlite.DB
}

func newShop(t *testing.T, f file) shop {
	pool := f.pool(t)
	backend := from(t, pool)
	s := shop{backendtest.NewRig(t, nil).Sharing(backend), pool, backend.DB()}
	_, err := pool.ExecContext(t.Context(), `CREATE TABLE payments (n NOT NULL)`)
	s.Must(err)
	return s
}

func (s shop) expect(bus *async.Bus, payments, commands int) {
	s.Helper()
	var paid int
	s.Must(s.pool.QueryRowContext(s.Context(), `SELECT count(*) FROM payments`).Scan(&paid))
	queued, err := bus.Backlog().Count(s.Context(), async.BacklogQuery{})
	s.Must(err)
	if paid != payments || queued != commands {
		s.Errorf("there are %d payments and %d commands, want %d and %d", paid, queued, payments, commands)
	}
}

func (s shop) expectEnded(what string, err error) {
	s.Helper()
	if err == nil || !strings.Contains(err.Error(), "ended early") || errors.Is(err, async.ErrMayRun) {
		s.Errorf("%s gave %v", what, err)
	}
}

const pay = `INSERT INTO payments VALUES (1)`

// rollbacks have SQLite end the context's transaction, by a statement whose error the caller overlooks.
func rollbacks() map[string]func(context.Context, *sqlite.DB) {
	return map[string]func(context.Context, *sqlite.DB){
		"Deadline": func(ctx context.Context, db *sqlite.DB) {
			// On a busy machine the deadline may pass before the statement begins, which leaves the transaction open.
			for wait := 20 * time.Millisecond; ; wait *= 2 {
				short, cancel := context.WithTimeout(ctx, wait)
				_, _ = db.ExecContext(short, `INSERT INTO payments WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL
					SELECT n + 1 FROM c) SELECT max(n) FROM c`)
				cancel()
				if _, err := db.ExecContext(ctx, `DELETE FROM payments WHERE 0`); err != nil || wait > 10*time.Second {
					return
				}
			}
		},
		"Conflict": func(ctx context.Context, db *sqlite.DB) {
			_, _ = db.ExecContext(ctx, `INSERT OR ROLLBACK INTO payments VALUES (NULL)`)
		},
	}
}

func automaticRollbacks(t *testing.T, f file) {
	for name, rollBack := range rollbacks() {
		for kind, test := range map[string]func(shop, func(context.Context, *sqlite.DB)){
			"InTx": rollbackInTx, "CallersTx": rollbackInCallersTx, "TxMethod": rollbackInTxMethod,
		} {
			t.Run(name+kind, func(t *testing.T) { test(newShop(t, fresh(t, f.driver)), rollBack) })
		}
	}
}

func rollbackInTx(s shop, rollBack func(context.Context, *sqlite.DB)) {
	bus := s.Bus(async.Config{})
	jobs := testjobs.NewJobsProducer(bus)
	s.expectEnded("InTx", s.db.InTx(s.Context(), func(ctx context.Context) error {
		tx, _ := sqlite.TxFrom(ctx)
		prepared, err := s.db.PrepareContext(ctx, pay)
		s.Must(err)
		_, err = prepared.ExecContext(ctx)
		s.Must(errors.Join(err, jobs.Do(ctx, 1)))
		rollBack(ctx, s.db)

		_, err = s.db.ExecContext(ctx, pay)
		s.expectEnded("a statement of DB", err)
		_, err = tx.ExecContext(ctx, `INSERT INTO payments VALUES (?)`, 1)
		s.expectEnded("a statement of the *sql.Tx", err)
		_, err = prepared.ExecContext(ctx)
		s.expectEnded("a prepared statement", err)
		s.expectEnded("a query", tx.QueryRowContext(ctx, pay+` RETURNING n`).Scan(new(int)))
		s.expectEnded("a send", jobs.Do(ctx, 2))
		s.expectEnded("a send with a key", jobs.Do(async.With(ctx, async.Dedupe("key")), 3))
		s.expectEnded("a savepoint", s.db.InTx(ctx, func(context.Context) error { return nil }))
		return nil
	}))
	s.expect(bus, 0, 0)

	// The connection is fit for the next, whose checks leave no trace.
	s.Must(s.db.InTx(s.Context(), func(ctx context.Context) error {
		var id int
		_, err := s.db.ExecContext(ctx, pay)
		s.Must(errors.Join(err, s.db.QueryRowContext(ctx, `SELECT last_insert_rowid()`).Scan(&id)))
		if id != 1 {
			s.Errorf("the last row has the ID %d", id)
		}
		return jobs.Do(ctx, 4)
	}))
	s.expect(bus, 1, 1)
}

func rollbackInCallersTx(s shop, rollBack func(context.Context, *sqlite.DB)) {
	bus := s.Bus(async.Config{})
	jobs := testjobs.NewJobsProducer(bus)
	tx, err := s.pool.BeginTx(s.Context(), nil)
	s.Must(err)
	ctx := sqlite.WithTx(s.Context(), tx)
	err = s.db.InTx(ctx, func(ctx context.Context) error {
		s.Must(jobs.Do(ctx, 1))
		rollBack(ctx, s.db)
		s.expectEnded("a send in a savepoint", jobs.Do(ctx, 2))
		return nil
	})
	if err == nil {
		s.Error("the savepoint was released")
	}
	s.expectEnded("a send", jobs.Do(ctx, 3))
	_, err = s.db.ExecContext(ctx, pay)
	s.expectEnded("a statement of DB", err)
	if tx.Commit() == nil {
		s.Error("the transaction committed")
	}
	s.expect(bus, 0, 0)
}

func rollbackInTxMethod(s shop, rollBack func(context.Context, *sqlite.DB)) {
	bus := s.AtomicWorker(async.Config{}, func(ctx context.Context, _ int) error {
		if info, _ := async.InfoFrom(ctx); info.Attempt == 1 {
			rollBack(ctx, s.db)
		}
		tx, _ := sqlite.TxFrom(ctx)
		_, _ = tx.ExecContext(ctx, pay)
		return nil
	})
	s.Must(testjobs.NewAtomicProducer(bus).Do(s.Context(), 1))
	s.Eventually("the command has ended", func() bool {
		left, err := bus.Backlog().Count(s.Context(), async.BacklogQuery{})
		return err == nil && left == 0
	})
	s.expect(bus, 1, 0)
}

// Each change is the first statement of a deferred transaction, while another connection has the write lock.
func firstStatementsWait(t *testing.T, f file) {
	s := newShop(t, f)
	bus := s.Bus(async.Config{})
	job, all := testjobs.JobsDoCommand{N: 1}, async.BacklogQuery{Command: "do"}
	deferred := file{f.driver, "file:" + f.path + "?_txlock=deferred"}.pool(t)
	ticket, err := async.Submit(t.Context(), bus, job)
	s.Must(err)
	for _, change := range []struct {
		name string
		do   func(context.Context) error
	}{
		{"Send", func(ctx context.Context) error { return async.Send(ctx, bus, job) }},
		{"Dedupe", func(ctx context.Context) error { return async.Send(ctx, bus, job, async.Dedupe("key")) }},
		{
			"SendAll",
			func(ctx context.Context) error { return async.SendAll(ctx, bus, []testjobs.JobsDoCommand{job, job}) },
		},
		{"Submit", func(ctx context.Context) error { return errorOf(async.Submit(ctx, bus, job)) }},
		{"Batch", func(ctx context.Context) error {
			return errorOf(bus.Batch(ctx, job, func(ctx context.Context) error { return async.Send(ctx, bus, job) }))
		}},
		{"Schedule", func(ctx context.Context) error {
			return bus.Schedule(ctx, "hourly", async.TimerConfig{Every: time.Hour}, job)
		}},
		{"Unschedule", func(ctx context.Context) error { return bus.Unschedule(ctx, "hourly") }},
		{"Withdraw", func(ctx context.Context) error {
			return errorOf(async.Withdraw(ctx, bus, testjobs.FlowNewestCommand{}))
		}},
		{"Ticket.Cancel", ticket.Cancel},
		{"RunAt", func(ctx context.Context) error {
			return errorOf(bus.Backlog().RunAt(ctx, all, time.Now().Add(time.Hour)))
		}},
		{"Cancel", func(ctx context.Context) error { return errorOf(bus.Backlog().Cancel(ctx, all)) }},
		{"DB", func(ctx context.Context) error { return errorOf(s.db.ExecContext(ctx, pay)) }},
	} {
		tx, err := deferred.BeginTx(t.Context(), nil)
		s.Must(errors.Join(err, errorOf(tx.ExecContext(t.Context(), `PRAGMA busy_timeout = 60000`))))
		done := make(chan error, 1)
		s.Must(s.db.InTx(t.Context(), func(ctx context.Context) error {
			go func() { done <- errors.Join(change.do(sqlite.WithTx(t.Context(), tx)), tx.Commit()) }()
			// One that does not wait fails within this time.
			time.Sleep(50 * time.Millisecond)
			return errorOf(s.db.ExecContext(ctx, pay))
		}))
		if err := backendtest.Receive(t, done); err != nil {
			t.Errorf("%s: %v", change.name, err)
		}
	}
}

func errorOf[T any](_ T, err error) error { return err }
