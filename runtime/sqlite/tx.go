package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// enter gets a connection of pool for one of the application's writes, and then the gate, with lock.
// In the other order, a write that waits for a full pool would keep out those who have its connections.
func (db *database) enter(ctx context.Context, pool *sql.DB, lock func(*sql.Conn) error) (conn *sql.Conn, leave func(), err error) {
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
	return conn, sync.OnceFunc(func() {
		db.gate.leave()
		_ = conn.Close()
		<-db.appTurn
	}), nil
}

func (db *database) Begin(ctx context.Context) (*driver.Tx, error) {
	// database/sql would roll back when the context ends, though a late nil from a method is success.
	lasting := context.WithoutCancel(ctx)
	var tx *sql.Tx
	pool, restore := db.eager, func() {}
	begin := func(conn *sql.Conn) (err error) {
		tx, err = conn.BeginTx(lasting, nil)
		return err
	}
	if db.app != nil {
		pool, begin = db.app, func(conn *sql.Conn) (err error) {
			tx, restore, err = beginAsOurs(lasting, conn)
			return err
		}
	}
	_, leave, err := db.enter(ctx, pool, begin)
	if err != nil {
		return nil, err
	}
	end := sync.OnceFunc(func() {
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

// beginAsOurs begins a transaction on the application's connection, whatever its settings, as our
// own would: synced, with the write lock from the start, and without waiting for that. After it has ended, call restore.
func beginAsOurs(ctx context.Context, conn *sql.Conn) (tx *sql.Tx, restore func(), err error) {
	var timeout, synchronous, full int
	for pragma, value := range map[string]*int{"busy_timeout": &timeout, "synchronous": &synchronous, "fullfsync": &full} {
		if err := conn.QueryRowContext(ctx, "PRAGMA "+pragma).Scan(value); err != nil {
			return nil, nil, err
		}
	}
	set := func(timeout, synchronous, full int) error {
		_, err := conn.ExecContext(ctx, fmt.Sprintf("PRAGMA busy_timeout = %d; PRAGMA synchronous = %d; PRAGMA fullfsync = %d", timeout, synchronous, full))
		return err
	}
	restore = func() { _ = set(timeout, synchronous, full) }
	const synchronousFull = 2
	if err = set(0, max(synchronous, synchronousFull), 1); err == nil {
		tx, err = conn.BeginTx(ctx, nil)
	}
	if err == nil {
		// database/sql has no option for this.
		if _, err = tx.ExecContext(ctx, "ROLLBACK; BEGIN IMMEDIATE"); err != nil {
			_, failure := tx.ExecContext(ctx, "BEGIN")
			err = errors.Join(err, failure, tx.Rollback())
		}
	}
	if err != nil {
		restore()
		return nil, nil, err
	}
	return tx, restore, nil
}

// joined is the [sqlq.Tx] of a *sql.Tx.
type joined struct {
	sqlq.Std
	statements *sqlq.Statements
}

func (db *database) Join(handle any) sqlq.Tx {
	if tx, _ := handle.(*sql.Tx); tx != nil {
		return joined{sqlq.Std{DB: tx}, &db.writer.statements}
	}
	return nil
}

func (tx joined) Insert(ctx context.Context, rows []sqlq.Row, _ sqlq.Identity) error {
	var q sqlq.Execer = tx
	if len(rows) > 1 {
		repeated := &repeated{tx: tx.DB.(*sql.Tx)}
		defer repeated.close()
		q = repeated
	}
	_, err := tx.statements.Apply(ctx, q, sqlq.Step{Insert: rows})
	return err
}

// repeated runs one statement many times, and prepares it once.
type repeated struct {
	tx   *sql.Tx
	stmt *sql.Stmt
}

func (r *repeated) Exec(ctx context.Context, query string, args ...any) (n int64, err error) {
	if r.stmt == nil {
		r.stmt, err = r.tx.PrepareContext(ctx, query)
	}
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return 0, err
	}
	// A driver would spend a goroutine on each row to watch a context.
	result, err := r.stmt.ExecContext(context.Background(), args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func (r *repeated) close() {
	if r.stmt != nil {
		_ = r.stmt.Close()
	}
}

func (tx joined) Move(ctx context.Context, m sqlq.Move) ([]int64, error) {
	return tx.statements.Move(ctx, tx, m)
}

// Lock has nobody to wait for, since the transaction has the write lock.
func (tx joined) Lock(ctx context.Context, r driver.Record) error {
	return tx.statements.Set(ctx, tx, r)
}
