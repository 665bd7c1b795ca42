// Package sqlite is the embedded, durable backend and store. It needs no cgo.
//
// Commands wait in two tables of one file, which may also hold the
// application's own. Commits are synced, and several processes on one machine
// may share the file. It must not be on a network file system.
package sqlite

import (
	"context"
	"database/sql"
	_ "embed" // the migrations
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

//go:embed schema_1.sql
var schema1 string

func dialect() sqlq.Dialect {
	return sqlq.Dialect{
		Name:       "sqlite",
		Now:        "CAST(unixepoch('subsec') * 1000000 AS INTEGER)",
		Place:      "(SELECT file FROM pragma_database_list WHERE name = 'main')",
		HasSchema:  "SELECT count(*) FROM sqlite_master WHERE type = 'table' AND name = 'asyncgen_schema'",
		Migrations: []string{schema1},
		OneWriter:  true,
	}
}

// Backend is a database file, and a Watermill publisher and subscriber.
type Backend struct {
	db     *database
	engine *sqlq.Engine
}

// Option configures [Open].
type Option func(*sqlq.Settings)

// WithLease sets how long a killed worker's commands wait before they run
// elsewhere. The default is 20 seconds, and the least is one. A live worker renews its leases.
func WithLease(d time.Duration) Option { return func(s *sqlq.Settings) { s.Lease = d } }

// WithLogger sets where trouble that the backend waits out is logged. The default is [slog.Default].
func WithLogger(logger *slog.Logger) Option { return func(s *sqlq.Settings) { s.Logger = logger } }

// WithoutMigrations makes Open refuse a schema that is not current, in place of migrating it.
func WithoutMigrations() Option { return func(s *sqlq.Settings) { s.SkipMigrations = true } }

// MigrationSQL returns the statements that take a database from a schema
// version to the current one. An empty database has version 0.
func MigrationSQL(from int) string { return dialect().Script(from) }

// Open opens or creates the file at path, puts it in WAL mode, and migrates its tables.
func Open(ctx context.Context, path string, opts ...Option) (*Backend, error) {
	var settings sqlq.Settings
	for _, opt := range opts {
		opt(&settings)
	}
	db, err := openDatabase(ctx, path)
	if err == nil {
		var engine *sqlq.Engine
		if engine, err = sqlq.Open(ctx, db, dialect(), settings); err == nil {
			return &Backend{db: db, engine: engine}, nil
		}
		err = errors.Join(err, db.close())
	}
	return nil, fmt.Errorf("sqlite: open %q: %w", path, err)
}

// WithTx returns a context whose commands are sent inside tx, and so run only
// if it commits. tx must be on the file of the bus's store; any driver will do.
func WithTx(ctx context.Context, tx *sql.Tx) context.Context {
	return driver.WithTx(ctx, &driver.Tx{Handle: tx})
}

// TxFrom returns the context's transaction: that of a method marked tx, of [DB.InTx] or of [WithTx].
func TxFrom(ctx context.Context) (*sql.Tx, bool) { return driver.HandleFrom[*sql.Tx](ctx) }

// DB returns the handle for the application's own tables in the file.
func (b *Backend) DB() *DB { return &DB{db: b.db, engine: b.engine} }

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
