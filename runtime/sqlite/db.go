package sqlite

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// DB runs the application's statements in the context's transaction, if it has
// one. It is the DBTX of sqlc's generated code. After [Open], foreign keys are
// enforced. After [FromDB], the statements run on the application's pool, with its settings.
type DB struct {
	db     *database
	pool   *sql.DB
	engine *sqlq.Engine
}

// InTx calls fn with a transaction in its context, and commits if it returns
// nil. Statements and commands made with that context commit together. Inside
// another transaction it is a savepoint.
func (d *DB) InTx(ctx context.Context, fn func(ctx context.Context) error) error {
	return d.engine.InTx(ctx, fn)
}

// tx returns nil for a context with no transaction.
func (d *DB) tx(ctx context.Context) (*sql.Tx, error) {
	if driver.TxFrom(ctx) == nil {
		return nil, nil
	}
	if _, err := d.engine.Join(ctx); err != nil {
		return nil, fmt.Errorf("sqlite: %w", err)
	}
	tx, _ := TxFrom(ctx)
	return tx, nil
}

// ExecContext is like [sql.DB.ExecContext].
func (d *DB) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	switch tx, err := d.tx(ctx); {
	case err != nil:
		return nil, err
	case tx != nil:
		return tx.ExecContext(ctx, query, args...)
	}
	conn, leave, err := d.db.enter(ctx, d.pool, func(*sql.Conn) error { return nil })
	if err != nil {
		return nil, fmt.Errorf("sqlite: %w", err)
	}
	defer leave()
	return conn.ExecContext(ctx, query, args...)
}

// QueryContext is like [sql.DB.QueryContext].
func (d *DB) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	switch tx, err := d.tx(ctx); {
	case err != nil:
		return nil, err
	case tx != nil:
		return tx.QueryContext(ctx, query, args...)
	}
	return d.pool.QueryContext(ctx, query, args...)
}

// QueryRowContext is like [sql.DB.QueryRowContext].
func (d *DB) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	switch tx, err := d.tx(ctx); {
	case err != nil:
		return d.db.pool.QueryRowContext(ctx, "SELECT ?", failure{err})
	case tx != nil:
		return tx.QueryRowContext(ctx, query, args...)
	}
	return d.pool.QueryRowContext(ctx, query, args...)
}

// failure is an argument that fails its query, since only database/sql can put an error in a Row.
type failure struct{ err error }

func (f failure) Value() (sqldriver.Value, error) { return nil, f.err }

// PrepareContext prepares a statement in the context's transaction. It is an
// error outside one, since the statement would then ignore later transactions.
func (d *DB) PrepareContext(ctx context.Context, query string) (*sql.Stmt, error) {
	switch tx, err := d.tx(ctx); {
	case err != nil:
		return nil, err
	case tx != nil:
		return tx.PrepareContext(ctx, query)
	}
	return nil, errors.New("sqlite: a statement prepared outside a transaction would run outside every later one; run the query directly")
}
