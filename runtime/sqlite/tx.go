package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"sync"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlpool"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// enter gets a connection of pool for one of the application's writes, and then the gate, with lock.
// In the other order, a write that waits for a full pool would keep out those who have its connections.
func (db *database) enter(
	ctx context.Context, pool *sql.DB, lock func(*sql.Conn) error,
) (conn *sql.Conn, leave func(), err error) {
	select {
	case db.appTurn <- struct{}{}:
	case <-ctx.Done():
		return nil, nil, fmt.Errorf("%w: %w", db.gate.obstacle(), ctx.Err())
	}
	if err = whileBusy(ctx, func() (err error) { conn, err = pool.Conn(ctx); return err }); err == nil {
		if err = db.gate.enter(ctx, func() error { return lock(conn) }); err != nil {
			_ = conn.Close()
		}
	}
	if err != nil {
		<-db.appTurn
		return nil, nil, err
	}
	db.neighbours.appWrote = true
	return conn, sync.OnceFunc(func() {
		db.gate.leave()
		_ = conn.Close()
		<-db.appTurn
	}), nil
}

func (db *database) Begin(ctx context.Context) (*driver.Tx, error) {
	lasting := context.WithoutCancel(ctx)
	restore := func() {}
	conn, leave, err := db.enter(ctx, cmp.Or(db.app, db.eager), func(conn *sql.Conn) (err error) {
		if db.app != nil {
			if restore, err = useOurSettings(lasting, conn); err != nil {
				return err
			}
		}
		if _, err = conn.ExecContext(lasting, "BEGIN IMMEDIATE"); err != nil {
			restore()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	tx, giveBack, err := db.guards.adopt(ctx, conn)
	if err != nil {
		// This rolls back.
		sqlpool.Discard(conn)
		leave()
		return nil, err
	}
	end := sync.OnceFunc(func() {
		giveBack()
		restore()
		leave()
	})
	return &driver.Tx{
		Handle: tx,
		Commit: func(context.Context) error {
			defer end()
			return tx.Commit()
		},
		Rollback: func() {
			defer end()
			_ = tx.Rollback()
		},
	}, nil
}

// useOurSettings has one of the application's connections sync its commits, and not wait for the write
// lock, until restore is called.
func useOurSettings(ctx context.Context, conn *sql.Conn) (restore func(), err error) {
	var timeout, synchronous, full int
	for pragma, value := range map[string]*int{
		"busy_timeout": &timeout,
		"synchronous":  &synchronous,
		"fullfsync":    &full,
	} {
		if err := conn.QueryRowContext(ctx, "PRAGMA "+pragma).Scan(value); err != nil {
			return nil, err
		}
	}
	set := func(timeout, synchronous, full int) error {
		_, err := conn.ExecContext(ctx, fmt.Sprintf("PRAGMA busy_timeout = %d; PRAGMA synchronous = %d; "+
			"PRAGMA fullfsync = %d", timeout, synchronous, full))
		return err
	}
	restore = func() { _ = set(timeout, synchronous, full) }
	const synchronousFull = 2
	if err := set(0, max(synchronous, synchronousFull), 1); err != nil {
		restore()
		return nil, err
	}
	return restore, nil
}

// joined is the [sqlq.Tx] of a *sql.Tx.
type joined struct {
	sqlq.Std
	db *database
}

func (db *database) Join(handle any) sqlq.Tx {
	if tx, _ := handle.(*sql.Tx); tx != nil {
		return joined{sqlq.Std{DB: tx}, db}
	}
	return nil
}

// Exec is not interrupted once it has begun, since SQLite would then roll back the application's whole transaction.
func (tx joined) Exec(ctx context.Context, query string, args ...any) (int64, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	return tx.Std.Exec(context.WithoutCancel(ctx), query, args...)
}

func (tx joined) StillOpen(ctx context.Context) error {
	return checkOpen(func(statement string) error {
		return tx.Query(context.WithoutCancel(ctx), statement, nil, func(sqlq.Scanner) error { return nil })
	})
}

func (tx joined) TakeWriteLock(ctx context.Context) error {
	_, err := tx.Exec(ctx, "DELETE FROM asyncgen_schema WHERE 0")
	return err
}

// inBulk calls fn with statements that are prepared once.
func (tx joined) inBulk(ctx context.Context, fn func(rows) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	statements := newPrepared(tx.DB.(*sql.Tx))
	defer func() { _ = statements.close() }()
	return fn(rows{tx.db, statements})
}

func (tx joined) Insert(ctx context.Context, put []driver.Envelope, _ sqlq.Identity) error {
	return tx.InsertBulk(ctx, sqlq.Messages(put))
}

func (tx joined) InsertBulk(ctx context.Context, b sqlq.Bulk) error {
	return tx.inBulk(ctx, func(r rows) error { return r.InsertBulk(ctx, b) })
}

func (tx joined) Update(ctx context.Context, b sqlq.Bulk) error {
	return tx.inBulk(ctx, func(r rows) error { return r.Update(ctx, b) })
}

func (tx joined) LockWaiting(ctx context.Context, read []driver.Row) (waiting []sqlq.Row, err error) {
	err = tx.inBulk(ctx, func(r rows) (err error) {
		waiting, err = r.LockWaiting(ctx, read)
		return err
	})
	return waiting, err
}

// MarkDone has nobody to wait for, since the transaction has the write lock.
func (tx joined) MarkDone(ctx context.Context, r driver.Record) error {
	written, err := rows{tx.db, tx}.set(ctx, r)
	if err == nil && !written {
		return driver.ErrConflict
	}
	return err
}
