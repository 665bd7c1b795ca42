package postgres

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// goodbye bounds a rollback or a close. Dropping the connection does either.
const goodbye = 2 * time.Second

// database is the [sqlq.Database] of a server.
type database struct {
	// querier reads from own.
	querier
	// app is the application's pool, and own the engine's.
	app, own   *pgxpool.Pool
	ownsApp    bool
	statements statements
}

func newDatabase(ctx context.Context, app *pgxpool.Pool, ownsApp bool) (*database, error) {
	config := app.Config()
	config.MaxConns, config.MinConns, config.MinIdleConns = sqlq.Connections+1, 0, 0
	config.ConnConfig.OnNotification = nil
	// An application's tracer would report each poll.
	config.ConnConfig.Tracer = nil
	own, err := pgxpool.NewWithConfig(context.WithoutCancel(ctx), config)
	return &database{querier: querier{own}, app: app, own: own, ownsApp: ownsApp, statements: newStatements()}, err
}

// close does not wait long: a pool closes only when its connections are back, and a method may never return its own.
func (db *database) close() {
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		db.own.Close()
		if db.ownsApp {
			db.app.Close()
		}
	}()
	driver.Sleep(goodbye, closed)
}

func (db *database) Begin(ctx context.Context) (*driver.Tx, error) {
	tx, err := db.app.Begin(ctx)
	if err != nil {
		return nil, err
	}
	return &driver.Tx{Handle: tx, Commit: tx.Commit, Rollback: func() {
		ctx, cancel := context.WithTimeout(context.Background(), goodbye)
		defer cancel()
		_ = tx.Rollback(ctx)
	}}, nil
}

func (db *database) Join(handle any) sqlq.Querier {
	switch tx := handle.(type) {
	case pgx.Tx:
		return querier{tx}
	case *sql.Tx:
		if tx != nil {
			return sqlq.Std{DB: tx}
		}
	}
	return nil
}

func (db *database) Classify(err error) sqlq.Fault {
	e, answered := errors.AsType[*pgconn.PgError](err)
	switch {
	case errors.Is(err, pgx.ErrTxClosed) || errors.Is(err, sql.ErrTxDone):
		return sqlq.Refused
	case !answered || e.SeverityUnlocalized != "ERROR" || strings.HasPrefix(e.Code, "08"):
		return sqlq.Lost
	// A deadlock, a lock or statement timeout, a lack of resources, or a server that has become a standby.
	case strings.HasPrefix(e.Code, "40"), e.Code == "55P03", e.Code == "57014", strings.HasPrefix(e.Code, "53"), e.Code == readOnly:
		return sqlq.Busy
	}
	return sqlq.Refused
}

const readOnly = "25006"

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

func each(rows pgx.Rows, row func(sqlq.Scanner) error) error {
	defer rows.Close()
	for rows.Next() {
		if err := row(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}
