package mysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// asideTimeout bounds the work of a session for one of the application's transactions.
const asideTimeout = 8 * time.Second

var errEnded = errors.New(
	"the server has ended the transaction, as it does at a deadlock or at a statement such as CREATE TABLE")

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
	return joined{querier{db: db, on: sqlq.Std{DB: tx}, failed: explain, prefix: db.current}, own}
}

func explain(_ context.Context, err error) error {
	switch {
	case isNumber(err, deadlock, recordChanged):
		return fmt.Errorf("the server has rolled the transaction back, since it conflicts with another; "+
			"retry the whole transaction: %w", err)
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
func (tx joined) Insert(ctx context.Context, put []driver.Envelope, _ sqlq.Identity) error {
	var last uint64
	if err := tx.query(ctx, `SELECT LAST_INSERT_ID()`, nil, sqlq.ScanInto(&last)); err != nil {
		return uncommitted{err}
	}
	err := tx.InsertBulk(ctx, sqlq.Messages(put))
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), asideTimeout)
	defer cancel()
	// This fails only together with the connection, and so with the commit.
	_ = tx.exec(ctx, fmt.Sprintf(`DO LAST_INSERT_ID(%d)`, last))
	return err
}

// outside reads beside one of the application's transactions.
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
