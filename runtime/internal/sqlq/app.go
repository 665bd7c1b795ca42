package sqlq

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// App runs the application's statements in the context's *sql.Tx, if it has one, and otherwise on Pool.
type App struct {
	Engine *Engine
	Pool   *sql.DB
}

// runner is a pool or a transaction.
type runner interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
	PrepareContext(ctx context.Context, query string) (*sql.Stmt, error)
}

func (a App) runner(ctx context.Context) (runner, error) {
	if driver.TxFrom(ctx) == nil {
		return a.Pool, nil
	}
	if _, err := a.Engine.Join(ctx); err != nil {
		return nil, a.Engine.named(err)
	}
	tx, _ := driver.HandleFrom[*sql.Tx](ctx)
	return tx, nil
}

// Exec is like [sql.DB.ExecContext].
func (a App) Exec(ctx context.Context, query string, args []any) (sql.Result, error) {
	r, err := a.runner(ctx)
	if err != nil {
		return nil, err
	}
	return r.ExecContext(ctx, query, args...)
}

// Query is like [sql.DB.QueryContext].
func (a App) Query(ctx context.Context, query string, args []any) (*sql.Rows, error) {
	r, err := a.runner(ctx)
	if err != nil {
		return nil, err
	}
	return r.QueryContext(ctx, query, args...)
}

// QueryRow is like [sql.DB.QueryRowContext].
func (a App) QueryRow(ctx context.Context, query string, args []any) *sql.Row {
	r, err := a.runner(ctx)
	if err == nil {
		return r.QueryRowContext(ctx, query, args...)
	}
	// Only database/sql can put an error in a Row.
	failing := sql.OpenDB(failure{err})
	defer func() { _ = failing.Close() }()
	return failing.QueryRowContext(ctx, query)
}

// failure is a database that cannot be connected to.
type failure struct{ err error }

func (f failure) Connect(context.Context) (sqldriver.Conn, error) { return nil, f.err }
func (failure) Driver() sqldriver.Driver                          { return nil }

// Prepare is like [sql.Tx.PrepareContext], and an error outside a transaction.
func (a App) Prepare(ctx context.Context, query string) (*sql.Stmt, error) {
	if driver.TxFrom(ctx) == nil {
		return nil, a.Engine.named(errors.New("a statement prepared outside a transaction would run outside every " +
			"later one; run the query directly"))
	}
	r, err := a.runner(ctx)
	if err != nil {
		return nil, err
	}
	return r.PrepareContext(ctx, query)
}
