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
	dialect    sqlq.Dialect
	statements statements
	notifier   *notifier
	snapshots  snapshotWatch
}

func newDatabase(p *pools, schema string) *database {
	db := &database{pools: p, schema: schema, dialect: dialect(schema)}
	db.statements = newStatements(db.dialect)
	db.notifier = startNotifier(db)
	return db
}

func (db *database) close() {
	db.notifier.close()
	db.pools.close()
}

// Query is steered, like every statement of the engine's own. A batch is one transaction.
func (db *database) Query(ctx context.Context, query string, args []any, row func(sqlq.Scanner) error) error {
	batch := new(pgx.Batch)
	batch.Queue("SELECT " + steering)
	queue(batch, query, args, row)
	return db.read(ctx, batch)
}

func (db *database) Search(ctx context.Context, s sqlq.Search, row func(sqlq.Scanner) error) error {
	batch := new(pgx.Batch)
	batch.Queue("SELECT " + steering)
	db.queueSearch(batch, s, row)
	return db.read(ctx, batch)
}

func (db *database) queueSearch(batch *pgx.Batch, s sqlq.Search, row func(sqlq.Scanner) error) {
	if len(s.Args) > 0 {
		query, args := searchOf(db.dialect, s)
		queue(batch, query, args, row)
	}
}

func (db *database) read(ctx context.Context, batch *pgx.Batch) error {
	conn, err := db.own.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()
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
	state := sqlState(err)
	// Another driver does not tell the severity.
	// Class 57 has a shutdown, and 25P03 ends a session that was idle in its transaction.
	fatal := strings.HasPrefix(state, "57") && state != queryCanceled || state == "25P03"
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		fatal = e.SeverityUnlocalized != "ERROR"
	}
	switch {
	case errors.Is(err, pgx.ErrTxClosed) || errors.Is(err, sql.ErrTxDone):
		return sqlq.Refused
	case state == "" || fatal || strings.HasPrefix(state, "08"):
		return sqlq.Lost
	// Class 40 has deadlocks.
	case strings.HasPrefix(state, "40"), state == lockNotAvailable, state == queryCanceled:
		return sqlq.Busy
	// Class 53 has a full disk.
	case strings.HasPrefix(state, "53"), state == readOnly:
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
