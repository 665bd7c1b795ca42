package mysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlpool"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// asideTimeout bounds the work of a session for one of the application's transactions.
const asideTimeout = 8 * time.Second

var errEnded = errors.New("the server has ended the transaction, as it does at a deadlock or at a statement such as CREATE TABLE")

// joined is the [sqlq.Tx] of a *sql.Tx. It takes no gap lock, and a plain send fixes no snapshot.
type joined struct {
	querier
	// own is nil for a caller's transaction.
	own *ownTx
}

func (db *database) Join(handle any) sqlq.Tx {
	tx, _ := handle.(*sql.Tx)
	if tx == nil {
		return nil
	}
	begun, _ := db.begun.Load(tx)
	own, _ := begun.(*ownTx)
	return db.join(tx, own)
}

func (db *database) join(tx *sql.Tx, own *ownTx) joined {
	return joined{querier{db: db, on: sqlq.Std{DB: tx}, failed: explain}, own}
}

func explain(_ context.Context, err error) error {
	switch {
	case isNumber(err, deadlock):
		return fmt.Errorf("the server has rolled the transaction back to end a deadlock; retry the whole transaction: %w", err)
	case isNumber(err, noSuchSavepoint):
		return refusal{errEnded}
	}
	return err
}

// StillOpen relies on a savepoint lasting only as long as its transaction, which outside one is its own statement.
func (tx joined) StillOpen(ctx context.Context) error {
	if err := tx.exec(ctx, "SAVEPOINT asyncgen_open"); err != nil {
		return err
	}
	return tx.exec(ctx, "RELEASE SAVEPOINT asyncgen_open")
}

// Insert leaves LAST_INSERT_ID() as it was, since the application may be about to ask for its own row's.
func (tx joined) Insert(ctx context.Context, rows []sqlq.Row, _ sqlq.Identity) error {
	if len(rows) == 0 {
		return nil
	}
	var last uint64
	if err := tx.query(ctx, `SELECT LAST_INSERT_ID()`, nil, sqlq.ScanInto(&last)); err != nil {
		return uncommitted{err}
	}
	err := tx.insert(ctx, rows)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), asideTimeout)
	defer cancel()
	// This fails only together with the connection, and so with the commit.
	_ = tx.exec(ctx, fmt.Sprintf(`DO LAST_INSERT_ID(%d)`, last))
	return err
}

func (tx joined) Outside() sqlq.Reader { return outside{tx.db} }

type outside struct{ db *database }

func (o outside) Query(ctx context.Context, query string, args []any, row func(sqlq.Scanner) error) error {
	return o.db.asideFor(ctx, func(ctx context.Context) error {
		err := o.db.Query(ctx, query, args, row)
		if err != nil && ctx.Err() == nil && classify(err) == sqlq.Lost {
			// The session may only have been stale. Each of these queries has one row at most.
			return o.db.Query(ctx, query, args, row)
		}
		return err
	})
}

// asideFor runs fn, which may take one session.
func (db *database) asideFor(ctx context.Context, fn func(context.Context) error) error {
	select {
	case db.aside <- struct{}{}:
		defer func() { <-db.aside }()
	case <-ctx.Done():
		return ctx.Err()
	}
	ctx, cancel := context.WithTimeoutCause(ctx, asideTimeout, sqlq.ErrSilent)
	defer cancel()
	return fn(ctx)
}

// ownTx is a transaction that the backend has begun, at the isolation level of the application's pool.
//
// The server may end it early, and let the application go on. So autocommit is off, which keeps
// later statements from committing, and a savepoint from its start must still be there at its commit.
type ownTx struct {
	db *database
	// autocommit is the connection's own setting.
	autocommit int
	// lock is the name of the lock that Lock has taken, and locked its record.
	lock   string
	locked *driver.Record
}

func (db *database) Begin(ctx context.Context) (*driver.Tx, error) {
	var last *ownTx
	tx, err := sqlpool.Begin(ctx, db.app, func() sqlpool.Steps {
		last = &ownTx{db: db}
		return sqlpool.Steps{Before: last.before, Begun: last.begun, Commit: last.commit, Rollback: last.rollback, After: last.after}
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
	return tx, nil
}

func (t *ownTx) before(ctx context.Context, conn *sql.Conn) error {
	var readOnly bool
	err := conn.QueryRowContext(ctx, `SELECT @@autocommit, @@read_only <> 0`).Scan(&t.autocommit, &readOnly)
	if err == nil && readOnly {
		err = errReadOnly
	} else if err == nil {
		_, err = conn.ExecContext(ctx, `SET autocommit = 0`)
	}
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
		err = q.exec(ctx, `UPDATE {records} {by key} SET expires = {now} + $4, `+touch+` WHERE {key} = $1 AND version = $2`, sqlq.RecordArgs(*t.locked)...)
	}
	if err == nil {
		err = q.exec(ctx, "COMMIT AND NO CHAIN NO RELEASE")
	}
	return err
}

func (t *ownTx) rollback(ctx context.Context, tx *sql.Tx) error {
	return t.db.join(tx, t).exec(ctx, "ROLLBACK AND NO CHAIN NO RELEASE")
}

func (t *ownTx) after(ctx context.Context, conn *sql.Conn) error {
	statement := fmt.Sprint(`SET autocommit = `, t.autocommit)
	if t.lock != "" {
		statement += `, @asyncgen = RELEASE_LOCK('` + t.lock + `')`
	}
	_, err := conn.ExecContext(ctx, statement)
	return err
}
