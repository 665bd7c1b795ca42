package sqlq

import (
	"context"
	"database/sql"
	"errors"
)

// Std is the [Querier] of a *sql.DB, *sql.Conn or *sql.Tx.
type Std struct {
	DB interface {
		ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
		QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	}
}

// Exec implements [Querier].
func (s Std) Exec(ctx context.Context, query string, args ...any) (int64, error) {
	result, err := s.DB.ExecContext(ctx, query, args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// Query implements [Querier].
func (s Std) Query(ctx context.Context, query string, args []any, row func(Scanner) error) error {
	rows, err := s.DB.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	for err == nil && rows.Next() {
		err = row(rows)
	}
	return errors.Join(err, rows.Err(), rows.Close())
}
