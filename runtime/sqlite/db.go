package sqlite

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// DB runs the application's statements in the context's transaction, if it has
// one. It is the DBTX of sqlc's generated code. After [Open], foreign keys are
// enforced. After [FromDB], the statements run on the application's pool, with its settings.
type DB struct {
	db  *database
	app sqlq.App
}

// InTx calls fn with a transaction in its context, and commits if it returns
// nil. Statements and commands made with that context commit together. Inside
// another transaction it is a savepoint. If SQLite rolls the transaction back by itself,
// as when a write passes its deadline, each later statement and send fails, and so does InTx.
func (d *DB) InTx(ctx context.Context, fn func(ctx context.Context) error) error {
	return d.app.Engine.InTx(ctx, fn)
}

// ExecContext is like [sql.DB.ExecContext].
func (d *DB) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	if driver.TxFrom(ctx) != nil {
		return d.app.Exec(ctx, query, args)
	}
	conn, leave, err := d.db.enter(ctx, d.app.Pool, func(*sql.Conn) error { return nil })
	if err != nil {
		return nil, fmt.Errorf("sqlite: %w", err)
	}
	defer leave()
	return conn.ExecContext(ctx, query, args...)
}

// QueryContext is like [sql.DB.QueryContext].
func (d *DB) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	return d.app.Query(ctx, query, args)
}

// QueryRowContext is like [sql.DB.QueryRowContext].
func (d *DB) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	return d.app.QueryRow(ctx, query, args)
}

// PrepareContext prepares a statement in the context's transaction. It is an
// error outside one, since the statement would then ignore later transactions.
func (d *DB) PrepareContext(ctx context.Context, query string) (*sql.Stmt, error) {
	return d.app.Prepare(ctx, query)
}
