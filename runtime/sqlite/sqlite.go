// Package sqlite is the embedded, durable backend and store. It needs no cgo.
//
// Commands wait in the tables of one file, which may also hold the
// application's own. Commits are synced, and several processes on one machine
// may share the file. It must not be on a network file system.
//
// The package links modernc.org/sqlite. With the build tag asyncgen_no_sqlite_driver it
// links no driver, and [Open] uses the one that the program has registered as "sqlite" or
// "sqlite3". A program with github.com/glebarez/go-sqlite needs that, since both take the first name.
//
// # Opening
//
// [Open] takes a path, and [FromDB] your pool. The result is both the backend and the store of a bus.
//
// # Transactions
//
// [Backend.DB] runs your own statements, and [DB.InTx] commits them together with the
// commands that you send. [WithTx] sends inside a transaction of your own, and [TxFrom]
// gives a method marked tx its transaction.
//
// # Migrating
//
// Opening migrates the tables. To use a tool of your own, see [WithoutMigrations] and [MigrationSQL].
package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/migration"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// Backend is a database file, and a Watermill publisher and subscriber.
type Backend struct {
	db     *database
	engine *sqlq.Engine
}

// Option configures [Open] and [FromDB].
type Option func(*sqlq.Settings)

// WithLease sets how long a killed worker's commands wait before they run
// elsewhere. The default is 20 seconds, and the least is one. A live worker renews its leases.
func WithLease(d time.Duration) Option { return func(s *sqlq.Settings) { s.Lease = d } }

// WithLogger sets where trouble that the backend waits out is logged. The default is [slog.Default].
func WithLogger(logger *slog.Logger) Option { return func(s *sqlq.Settings) { s.Logger = logger } }

// WithoutMigrations keeps opening from changing the schema. Opening then fails if the tables are of an earlier
// revision, and its error names the revision to give [MigrationSQL].
func WithoutMigrations() Option { return func(s *sqlq.Settings) { s.SkipMigrations = true } }

// MigrationSQL returns the statements that bring tables of the revision from up to the current revision, which is 3. An
// empty database has revision 0. If the database had tables, the next opening moves their rows.
func MigrationSQL(from int) string { return scripts().From(from) }

// Open opens or creates the file at path, puts it in WAL mode, and migrates its
// tables. A program that opens the same file with another driver must use [FromDB].
func Open(ctx context.Context, path string, opts ...Option) (*Backend, error) {
	settings := sqlq.SettingsOf(opts)
	absolute, err := checkPath(path, settings.Logger)
	var d sqldriver.Driver
	if err == nil {
		d, err = registered()
	}
	var b *Backend
	if err == nil {
		b, err = open(ctx, d, absolute, nil, settings)
	}
	if err != nil {
		return nil, fmt.Errorf("sqlite: open %q: %w", path, err)
	}
	warnOfOtherLibraries(ctx, b.db.library, settings.Logger)
	return b, nil
}

// FromDB is like [Open], on the file of the application's pool, which it never closes.
// It does everything through that pool's driver, which must have SQLite 3.51.3 or later, or 3.50.7
// or 3.44.6. Other versions can corrupt a file that several connections write, and are refused.
//
// Methods marked tx and [DB] use the pool. So that those cannot starve the queue, the
// backend opens connections of its own, by the file's path and without the pool's parameters.
func FromDB(ctx context.Context, db *sql.DB, opts ...Option) (*Backend, error) {
	if db == nil {
		return nil, errors.New("sqlite: open: the pool is nil")
	}
	var path string
	if err := whileBusy(ctx, func() (err error) {
		path, err = pathOf(ctx, sqlq.Std{DB: db})
		return err
	}); err != nil {
		return nil, fmt.Errorf("sqlite: open: find the pool's file: %w", err)
	}
	if path == "" {
		return nil, errors.New("sqlite: open: the pool has no file; for a queue in memory, use the memory backend")
	}
	b, err := open(ctx, db.Driver(), path, db, sqlq.SettingsOf(opts))
	if err != nil {
		return nil, fmt.Errorf("sqlite: open %q: %w", path, err)
	}
	return b, nil
}

var parameters = regexp.MustCompile(`\?\w+=`)

// checkPath returns the absolute form of a path that is not one of the drivers' other kinds of name.
func checkPath(path string, logger *slog.Logger) (string, error) {
	if path == "" || path == ":memory:" || strings.HasPrefix(path, "file:") {
		return "", errors.New("give the plain path of a file; for a queue in memory, use the memory backend")
	}
	if parameters.MatchString(path) {
		if _, err := os.Stat(path); err != nil {
			return "", errors.New("give the plain path of a file, with no parameters: " +
				"the backend makes its own settings; for yours, use sqlite.FromDB")
		}
		// The file exists, and may hold commands.
		logger.Warn("sqlite: what looks like parameters is part of the file's name, and sets nothing", "path", path)
	}
	return filepath.Abs(path)
}

func open(ctx context.Context, d sqldriver.Driver, path string, app *sql.DB, settings sqlq.Settings) (*Backend, error) {
	db, err := openDatabase(ctx, d, path, app, settings.Logger)
	if err != nil {
		return nil, err
	}
	settings.MaxTransactions = 1
	settings.Connections = readers
	engine, err := migration.Open(ctx, ctx, db, db.dialect, scripts(), settings)
	if err != nil {
		return nil, errors.Join(err, db.close())
	}
	return &Backend{db: db, engine: engine}, nil
}

// WithTx returns a context whose commands are sent inside tx, and so run only
// if it commits. tx must be on the file of the bus's store, and of the same SQLite
// library: modernc.org/sqlite after [Open], or that of the pool given to [FromDB].
func WithTx(ctx context.Context, tx *sql.Tx) context.Context {
	return driver.WithTx(ctx, &driver.Tx{Handle: tx})
}

// TxFrom returns the context's transaction: that of a method marked tx, of [DB.InTx] or of [WithTx].
// One that the backend has begun refuses each statement once SQLite has rolled it back.
// It takes no statement that was prepared on a pool.
func TxFrom(ctx context.Context) (*sql.Tx, bool) { return driver.HandleFrom[*sql.Tx](ctx) }

// DB returns the handle for the application's own tables in the file.
func (b *Backend) DB() *DB {
	return &DB{db: b.db, app: sqlq.App{Engine: b.engine, Pool: cmp.Or(b.db.app, b.db.pool)}}
}

// Publish returns nil once msgs are committed, or written to the transaction of the first one's context.
func (b *Backend) Publish(topic string, msgs ...*message.Message) error {
	return b.engine.Publish(topic, msgs...)
}

// Subscribe adds a consumer that competes with the topic's others.
func (b *Backend) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	return b.engine.Subscribe(ctx, topic)
}

// Close ends every subscription, and closes the file. Close the bus first, so that running calls are acked.
func (b *Backend) Close() error {
	b.engine.Close()
	return b.db.close()
}

// AsyncDriver tells the bus what this backend can do. It is not for other callers.
func (b *Backend) AsyncDriver() driver.Driver { return b.engine.Driver() }

// AsyncStore lets the backend be a bus's store. It is not for other callers.
func (b *Backend) AsyncStore() driver.Store { return b.engine }
