package sqlite

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// readers is how many connections the engine reads with.
const readers = 6

// database is the [sqlq.Database] of a file.
type database struct {
	dialect sqlq.Dialect
	// reads keeps prepared statements on the connections of pool.
	reads sqlq.Std
	// pool waits for a lock in SQLite's own way. eager does not wait, and leaves that to the gate.
	pool, eager *sql.DB
	// app is the application's own pool, or nil.
	app    *sql.DB
	guards guards
	// path and library are those of each connection.
	path, library string
	// appTurn has a token while one of the application's writes gets its connection and the gate, or has them.
	appTurn chan struct{}

	gate       gate
	neighbours neighbours
	writer     *writer
	renewals   *renewals
	stopWAL    func()
	close      func() error
}

// openDatabase opens connections of its own even beside app, which may have only one.
func openDatabase(
	ctx context.Context, d sqldriver.Driver, path string, app *sql.DB, logger *slog.Logger,
) (*database, error) {
	const safe = "synchronous = FULL; PRAGMA fullfsync = 1; PRAGMA foreign_keys = 1"
	db := &database{
		dialect: dialect(),
		pool:    newPool(d, path, "_txlock=immediate", "busy_timeout = 60000", safe),
		eager:   newPool(d, path, "_txlock=immediate", "busy_timeout = 0", safe),
		app:     app, guards: newGuards(d), appTurn: make(chan struct{}, 1), gate: gate{token: make(chan struct{}, 1)},
		neighbours: neighbours{wrote: make(chan struct{}, 1)},
	}
	db.pool.SetMaxIdleConns(readers)
	db.reads = sqlq.Std{DB: &preparedPool{DB: db.pool}}
	db.close = sync.OnceValue(func() error {
		var err error
		if db.writer != nil {
			db.stopWAL()
			err = errors.Join(db.writer.close(), db.renewals.db.Close())
		}
		return errors.Join(err, db.guards.pool.Close(), db.eager.Close(), db.pool.Close())
	})
	if err := db.prepare(ctx, logger); err != nil {
		return nil, errors.Join(err, db.close())
	}
	return db, nil
}

func (db *database) prepare(ctx context.Context, logger *slog.Logger) error {
	var version, mode string
	if err := whileBusy(ctx, func() error {
		return db.eager.QueryRowContext(ctx, "SELECT sqlite_version()").Scan(&version)
	}); err != nil {
		return err
	}
	if err := checkVersion(version); err != nil {
		return err
	}
	if err := whileBusy(ctx, func() error {
		return db.eager.QueryRowContext(ctx, "PRAGMA journal_mode = WAL").Scan(&mode)
	}); err != nil {
		return err
	}
	if mode != "wal" {
		return fmt.Errorf("the file cannot be put in WAL mode, and stays in %s", mode)
	}
	var err error
	if db.path, err = pathOf(ctx, db); err != nil {
		return err
	}
	if db.library, err = libraryOf(ctx, db); err != nil {
		return err
	}
	var conn *sql.Conn
	if err := whileBusy(ctx, func() (err error) { conn, err = db.eager.Conn(ctx); return err }); err != nil {
		return err
	}
	db.renewals = newRenewals(db.pool.Driver(), db.path)
	db.writer = newWriter(db, conn)
	db.stopWAL = db.keepWALShort(db.path, logger)
	return nil
}

func (db *database) Query(ctx context.Context, query string, args []any, row func(sqlq.Scanner) error) error {
	return db.reads.Query(ctx, query, args, row)
}

func (db *database) Search(ctx context.Context, s sqlq.Search, row func(sqlq.Scanner) error) error {
	return rows{db, db.reads}.search(ctx, s, row)
}
