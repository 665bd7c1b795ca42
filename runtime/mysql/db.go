package mysql

import (
	"context"
	"database/sql"

	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// DB runs the application's statements in the context's transaction, if it has
// one, and otherwise on the application's pool. It is the DBTX of sqlc's generated code.
type DB struct{ app sqlq.App }

// InTx calls fn with a transaction in its context, and commits if it returns nil.
// Statements and commands made with that context commit together. Inside another transaction it is a savepoint.
// It fails if the server has ended the transaction before, as a deadlock does, or a statement such as CREATE TABLE.
func (d *DB) InTx(ctx context.Context, fn func(ctx context.Context) error) error {
	return d.app.Engine.InTx(ctx, fn)
}

// ExecContext is like [sql.DB.ExecContext].
func (d *DB) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	return d.app.Exec(ctx, query, args)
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
