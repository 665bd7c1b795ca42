package postgres

import (
	"context"
	"database/sql"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// database is the [sqlq.Database] of a server.
type database struct {
	*pools
	schema     string
	statements statements
	notifier   *notifier
}

func newDatabase(p *pools, schema string) *database {
	db := &database{pools: p, schema: schema, statements: newStatements(dialect(schema))}
	db.notifier = startNotifier(db)
	return db
}

func (db *database) close() {
	db.notifier.close()
	db.pools.close()
}

// Query is steered, like every statement of the engine's own. A batch is one transaction.
func (db *database) Query(ctx context.Context, query string, args []any, row func(sqlq.Scanner) error) error {
	conn, err := db.own.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()
	batch := new(pgx.Batch)
	batch.Queue("SELECT " + steering)
	queue(batch, query, args, row)
	return db.send(ctx, conn, batch)
}

// The states of errors that are told apart.
const (
	readOnly             = "25006"
	serializationFailure = "40001"
	undefinedTable       = "42P01"
	lockNotAvailable     = "55P03"
	queryCanceled        = "57014"
)

// sqlState returns the state of an error that a server gave to any driver, or else nothing.
func sqlState(err error) string {
	if e, ok := errors.AsType[interface {
		error
		SQLState() string
	}](err); ok {
		return e.SQLState()
	}
	return ""
}

func (db *database) Classify(err error) sqlq.Fault {
	e, answered := errors.AsType[*pgconn.PgError](err)
	switch {
	case errors.Is(err, pgx.ErrTxClosed) || errors.Is(err, sql.ErrTxDone):
		return sqlq.Refused
	// Another driver does not tell the severity. These are of a transaction that had failed, and of a statement that cannot run.
	case !answered && (strings.HasPrefix(sqlState(err), "25") || strings.HasPrefix(sqlState(err), "42")):
		return sqlq.Refused
	case !answered || e.SeverityUnlocalized != "ERROR" || strings.HasPrefix(e.Code, "08"):
		return sqlq.Lost
	// Class 40 has deadlocks.
	case strings.HasPrefix(e.Code, "40"), e.Code == lockNotAvailable, e.Code == queryCanceled:
		return sqlq.Busy
	// Class 53 has a full disk.
	case strings.HasPrefix(e.Code, "53"), e.Code == readOnly:
		return sqlq.Unwritable
	}
	return sqlq.Refused
}

// querier is the [sqlq.Querier] of a pool, a connection or a transaction.
type querier struct {
	conn interface {
		Exec(ctx context.Context, query string, args ...any) (pgconn.CommandTag, error)
		Query(ctx context.Context, query string, args ...any) (pgx.Rows, error)
	}
}

func (q querier) Exec(ctx context.Context, query string, args ...any) (int64, error) {
	tag, err := q.conn.Exec(ctx, query, args...)
	return tag.RowsAffected(), err
}

func (q querier) Query(ctx context.Context, query string, args []any, row func(sqlq.Scanner) error) error {
	rows, err := q.conn.Query(ctx, query, args...)
	if err != nil {
		return err
	}
	return each(rows, row)
}

func queue(batch *pgx.Batch, query string, args []any, row func(sqlq.Scanner) error) {
	batch.Queue(query, args...).Query(func(rows pgx.Rows) error { return each(rows, row) })
}

func each(rows pgx.Rows, row func(sqlq.Scanner) error) error {
	defer rows.Close()
	for rows.Next() {
		if err := row(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}
