package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlpool"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// ownTx is a transaction that the backend has begun, at the isolation level of the application's pool.
//
// The server may end it early, and let the application go on. So autocommit is off, which keeps
// later statements from committing, and a savepoint from its start must still be there at its commit.
type ownTx struct {
	db *database
	// autocommit is the connection's own setting.
	autocommit int
	// lock is the name of the lock that MarkDone has taken, and locked its record.
	lock   string
	locked *driver.Record
	// others has the keys of the marks that MarkOthers has written.
	others []string
	// whole says that it is known to have committed or rolled back as one.
	whole atomic.Bool
}

func (db *database) Begin(ctx context.Context) (*driver.Tx, error) {
	var last *ownTx
	tx, err := sqlpool.Begin(ctx, db.app, func() sqlpool.Steps {
		last = &ownTx{db: db}
		return sqlpool.Steps{
			Before:   last.before,
			Begun:    last.begun,
			Commit:   last.commit,
			Rollback: last.rollback,
			After:    last.after,
		}
	})
	if err != nil {
		return nil, err
	}
	db.begun.Store(tx.Handle, last)
	rollback := tx.Rollback
	tx.Rollback = func() {
		rollback()
		db.begun.Delete(tx.Handle)
	}
	tx.CommittedEarly = last.committedEarly
	return tx, nil
}

// before refuses a connection that is read-only, which the pool then replaces.
func (t *ownTx) before(ctx context.Context, conn *sql.Conn) error {
	var switches string
	query := `SELECT @@autocommit, CAST(CONCAT_WS(' ', ` + strings.Join(t.db.readOnlySwitches, ", ") + `) AS BINARY)`
	if err := conn.QueryRowContext(ctx, query).Scan(&t.autocommit, &switches); err != nil {
		return err
	}
	if slices.ContainsFunc(strings.Fields(switches), isOn) {
		return errReadOnly
	}
	_, err := conn.ExecContext(ctx, `SET autocommit = 0`)
	return err
}

func (t *ownTx) begun(ctx context.Context, tx *sql.Tx) error {
	return t.db.join(tx, t).exec(ctx, "SAVEPOINT asyncgen_begun")
}

// commit and rollback are statements, since the driver heeds no context in its own.
func (t *ownTx) commit(ctx context.Context, tx *sql.Tx) error {
	q := t.db.join(tx, t)
	err := q.exec(ctx, "RELEASE SAVEPOINT asyncgen_begun")
	if err == nil && t.locked != nil {
		err = q.exec(ctx, `UPDATE {records} {by name} SET version = $2, value = $3, `+touch+
			` WHERE name = $1 AND version = 0`, sqlq.RecordArgs(*t.locked)...)
	}
	if err == nil && len(t.others) > 0 {
		update := fmt.Sprint(`UPDATE {records} {by name} SET version = `, t.locked.Version, `, `, touch)
		err = byKeys(t.others, update, ` AND version = 0`, func(statement string, args []any) error {
			return q.exec(ctx, statement, args...)
		})
	}
	if err == nil {
		err = q.exec(ctx, "COMMIT AND NO CHAIN NO RELEASE")
	}
	t.whole.Store(err == nil)
	return err
}

func (t *ownTx) rollback(ctx context.Context, tx *sql.Tx) error {
	q := t.db.join(tx, t)
	t.whole.Store(t.locked == nil || q.exec(ctx, "RELEASE SAVEPOINT asyncgen_begun") == nil)
	return q.exec(ctx, "ROLLBACK AND NO CHAIN NO RELEASE")
}

// committedEarly looks for the trace of MarkDone, which a deadlock has rolled back, and only a commit can have left.
func (t *ownTx) committedEarly() bool {
	if t.locked == nil || t.whole.Load() {
		return false
	}
	var traces []int
	_ = outside{t.db}.Query(context.Background(),
		t.db.dialect.SQL(`SELECT 1 FROM {records} {by name} WHERE name = $1 AND version = 0`), []any{t.locked.Key},
		sqlq.Collect(&traces))
	return len(traces) > 0
}

func (t *ownTx) after(ctx context.Context, conn *sql.Conn) error {
	statement := fmt.Sprint(`SET autocommit = `, t.autocommit)
	if t.lock != "" {
		statement += `, @asyncgen = RELEASE_LOCK('` + t.lock + `')`
	}
	_, err := conn.ExecContext(ctx, statement)
	return err
}
