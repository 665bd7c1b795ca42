package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// DB runs the application's statements in the context's transaction, if it has
// one, and otherwise on the pool. It is the DBTX of sqlc's code for pgx/v5.
type DB struct {
	pool   *pgxpool.Pool
	engine *sqlq.Engine
}

// InTx calls fn with a transaction in its context, and commits if it returns
// nil. Statements and commands made with that context commit together. Inside
// another transaction it is a savepoint.
func (d *DB) InTx(ctx context.Context, fn func(ctx context.Context) error) error {
	return d.engine.InTx(ctx, fn)
}

// runner is a pool or a transaction.
type runner interface {
	Exec(ctx context.Context, query string, args ...any) (pgconn.CommandTag, error)
	Query(ctx context.Context, query string, args ...any) (pgx.Rows, error)
	QueryRow(ctx context.Context, query string, args ...any) pgx.Row
	CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, rows pgx.CopyFromSource) (int64, error)
	SendBatch(ctx context.Context, batch *pgx.Batch) pgx.BatchResults
}

func (d *DB) runner(ctx context.Context) (runner, error) {
	if driver.TxFrom(ctx) == nil {
		return d.pool, nil
	}
	if _, err := d.engine.Join(ctx); err != nil {
		return nil, fmt.Errorf("postgres: %w", err)
	}
	tx, ok := TxFrom(ctx)
	if !ok {
		return nil, errors.New("postgres: the context's transaction is database/sql's, so run the statement on that, " +
			"which postgres.SQLTxFrom returns")
	}
	return tx, nil
}

// Exec is like [pgxpool.Pool.Exec].
func (d *DB) Exec(ctx context.Context, query string, args ...any) (pgconn.CommandTag, error) {
	r, err := d.runner(ctx)
	if err != nil {
		return pgconn.CommandTag{}, err
	}
	return r.Exec(ctx, query, args...)
}

// Query is like [pgxpool.Pool.Query].
func (d *DB) Query(ctx context.Context, query string, args ...any) (pgx.Rows, error) {
	r, err := d.runner(ctx)
	if err != nil {
		return failedRows{err: err}, err
	}
	return r.Query(ctx, query, args...)
}

// QueryRow is like [pgxpool.Pool.QueryRow].
func (d *DB) QueryRow(ctx context.Context, query string, args ...any) pgx.Row {
	r, err := d.runner(ctx)
	if err != nil {
		return failedRows{err: err}
	}
	return r.QueryRow(ctx, query, args...)
}

// CopyFrom is like [pgxpool.Pool.CopyFrom].
func (d *DB) CopyFrom(
	ctx context.Context, table pgx.Identifier, columns []string, rows pgx.CopyFromSource,
) (int64, error) {
	r, err := d.runner(ctx)
	if err != nil {
		return 0, err
	}
	return r.CopyFrom(ctx, table, columns, rows)
}

// SendBatch is like [pgxpool.Pool.SendBatch].
func (d *DB) SendBatch(ctx context.Context, batch *pgx.Batch) pgx.BatchResults {
	r, err := d.runner(ctx)
	if err != nil {
		return failedBatch{err: err}
	}
	return r.SendBatch(ctx, batch)
}

// failedRows is never nil, since pgx lets a caller ignore Query's error and read it from the rows.
// It embeds the interface, to which pgx adds methods in minor releases.
type failedRows struct {
	pgx.Rows
	err error
}

func (failedRows) Close()                                       {}
func (f failedRows) Err() error                                 { return f.err }
func (failedRows) CommandTag() pgconn.CommandTag                { return pgconn.CommandTag{} }
func (failedRows) FieldDescriptions() []pgconn.FieldDescription { return nil }
func (failedRows) Next() bool                                   { return false }
func (f failedRows) Scan(...any) error                          { return f.err }
func (f failedRows) Values() ([]any, error)                     { return nil, f.err }
func (failedRows) RawValues() [][]byte                          { return nil }
func (failedRows) TypeMap() *pgtype.Map                         { return nil }
func (failedRows) Conn() *pgx.Conn                              { return nil }

type failedBatch struct {
	pgx.BatchResults
	err error
}

func (f failedBatch) Exec() (pgconn.CommandTag, error) { return pgconn.CommandTag{}, f.err }
func (f failedBatch) Query() (pgx.Rows, error)         { return failedRows{err: f.err}, f.err }
func (f failedBatch) QueryRow() pgx.Row                { return failedRows{err: f.err} }
func (f failedBatch) Close() error                     { return f.err }
