package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"modernc.org/sqlite"
	lib "modernc.org/sqlite/lib"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// glance is how often other connections' commits are looked for.
const glance = 20 * time.Millisecond

// database is the [sqlq.Database] of a file.
type database struct {
	// Std reads from pool.
	sqlq.Std
	// pool waits for a lock in SQLite's own way. eager does not wait, and leaves that to the gate.
	pool, eager *sql.DB
	gate        gate
	writer      *writer
	renewals    *renewals
	close       func() error
}

// source is the driver's name for a file, with settings for each connection.
func source(path string, pragmas ...string) string {
	// A URI's path starts with a slash, before a drive's letter too.
	u := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}
	u.RawQuery = url.Values{"_txlock": {"immediate"}, "_pragma": pragmas}.Encode()
	return u.String()
}

func openDatabase(ctx context.Context, path string) (*database, error) {
	if path == "" || path == ":memory:" || strings.HasPrefix(path, "file:") {
		return nil, errors.New("give the plain path of a file; for a queue in memory, use the memory backend")
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	safe := []string{"synchronous(FULL)", "fullfsync(1)", "foreign_keys(1)"}
	db := &database{gate: gate{token: make(chan struct{}, 1)}}
	// Open fails only for a driver that is not registered.
	db.pool, _ = sql.Open("sqlite", source(path, append([]string{"busy_timeout(60000)"}, safe...)...))
	db.eager, _ = sql.Open("sqlite", source(path, append([]string{"busy_timeout(0)"}, safe...)...))
	db.pool.SetMaxIdleConns(sqlq.Connections)
	db.DB = db.pool
	db.close = sync.OnceValue(func() error {
		var err error
		if db.writer != nil {
			err = errors.Join(db.writer.close(), db.renewals.db.Close())
		}
		return errors.Join(err, db.eager.Close(), db.pool.Close())
	})
	if err := db.prepare(ctx); err != nil {
		return nil, errors.Join(err, db.close())
	}
	return db, nil
}

func (db *database) prepare(ctx context.Context) error {
	var mode, path string
	if err := whileBusy(ctx, func() error { return db.eager.QueryRowContext(ctx, "PRAGMA journal_mode = WAL").Scan(&mode) }); err != nil {
		return err
	}
	if mode != "wal" {
		return fmt.Errorf("the file cannot be put in WAL mode, and stays in %s", mode)
	}
	// SQLite follows links, so all processes agree on this path.
	if err := db.pool.QueryRowContext(ctx, "SELECT "+dialect().Place).Scan(&path); err != nil {
		return err
	}
	var conn *sql.Conn
	if err := whileBusy(ctx, func() (err error) { conn, err = db.eager.Conn(ctx); return err }); err != nil {
		return err
	}
	db.renewals = newRenewals(path)
	db.writer = newWriter(db, conn)
	return nil
}

func (db *database) Begin(ctx context.Context) (*driver.Tx, error) {
	var tx *sql.Tx
	if err := db.gate.enter(ctx, func() (err error) {
		// database/sql would roll back when the context ends, though a late nil from a method is success.
		tx, err = db.eager.BeginTx(context.WithoutCancel(ctx), nil)
		return err
	}); err != nil {
		return nil, err
	}
	leave := sync.OnceFunc(db.gate.leave)
	return &driver.Tx{
		Handle: tx,
		Commit: func(context.Context) error {
			defer leave()
			return tx.Commit()
		},
		Rollback: func() {
			defer leave()
			_ = tx.Rollback()
		},
	}, nil
}

func (db *database) Join(handle any) sqlq.Querier {
	if tx, _ := handle.(*sql.Tx); tx != nil {
		return sqlq.Std{DB: tx}
	}
	return nil
}

// Listen watches the file's change counter. SQLite has no way to signal.
func (db *database) Listen(ctx context.Context, tell func(sqlq.Notice)) error {
	conn, err := db.pool.Conn(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	for last := int64(-1); driver.Sleep(glance, ctx.Done()); {
		var version int64
		if err := conn.QueryRowContext(context.WithoutCancel(ctx), "PRAGMA data_version").Scan(&version); err != nil {
			return err
		}
		if version != last {
			last = version
			tell(sqlq.Notice{})
		}
	}
	return ctx.Err()
}

func code(err error) int {
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		return e.Code() & 0xff
	}
	return 0
}

func (db *database) Classify(err error) sqlq.Fault {
	switch code(err) {
	case lib.SQLITE_BUSY, lib.SQLITE_LOCKED, lib.SQLITE_PROTOCOL:
		return sqlq.Busy
	case lib.SQLITE_IOERR:
		return sqlq.Lost
	}
	// The driver reports the end of a context even for a statement that had finished.
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return sqlq.Lost
	}
	return sqlq.Refused
}
