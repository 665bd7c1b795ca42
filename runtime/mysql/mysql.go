// Package mysql is the backend and store for MySQL 8.0.19 and MariaDB 10.11, and later ones.
// It uses github.com/go-sql-driver/mysql.
//
// Commands wait in an InnoDB table of the connection's database, and workers take them with SKIP LOCKED.
// These servers have no notifications, so a process that consumes asks for other processes' commands 20 times a second.
//
// # Opening
//
// [Open] connects to an address, and [FromDB] uses your pool.
// The result is both the backend and the store of a bus.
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
package mysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	gomysql "github.com/go-sql-driver/mysql"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/migration"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlpool"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

const (
	// openTimeout bounds an opening whose context has no deadline.
	openTimeout = time.Minute
	// maxLifetime has the pool of [Open] leave an old primary, and stay within the idle timeouts of proxies.
	maxLifetime = 3 * time.Minute
)

// Backend is a database, and a Watermill publisher and subscriber.
type Backend struct {
	db     *database
	engine *sqlq.Engine
	// closePools closes those that Open has made.
	closePools func()
}

// Option configures [Open] and [FromDB].
type Option func(*sqlq.Settings)

// WithLease sets how long a killed worker's commands wait before they run
// elsewhere. The default is 20 seconds, and the least is one. A live worker renews its leases.
func WithLease(d time.Duration) Option { return func(s *sqlq.Settings) { s.Lease = d } }

// WithLogger sets where trouble that the backend waits out is logged. The default is [slog.Default].
func WithLogger(logger *slog.Logger) Option { return func(s *sqlq.Settings) { s.Logger = logger } }

// WithMaxConns bounds the connections that the backend opens for itself. The default is 4, and the least is 3. An idle
// process keeps two. Methods marked tx and [DB] use the application's pool, which is not counted here.
func WithMaxConns(n int) Option { return func(s *sqlq.Settings) { s.MaxConns = n } }

// WithoutMigrations keeps opening from changing the schema. Opening then fails if the tables are of an earlier
// revision, and its error names the revision to give [MigrationSQL].
func WithoutMigrations() Option { return func(s *sqlq.Settings) { s.SkipMigrations = true } }

// MigrationSQL returns the statements that bring tables of the revision from up to the current revision, which is 3. An
// empty database has revision 0. If the database had tables, the next opening moves their rows. Each statement ends
// with a semicolon and a newline, and commits by itself. After a failure, run them again from the first.
func MigrationSQL(from int) string { return scripts().From(from) }

// Open connects to a database, and migrates its tables. The address is a URL or the driver's DSN:
//
//	mysql://user:password@host:3306/database?parseTime=true
//	user:password@tcp(host:3306)/database?parseTime=true
//
// Both take the driver's parameters. pool_max_conns, which is 10 unless it is set,
// bounds the connections of [DB], and so the methods marked tx that run at once.
func Open(ctx context.Context, address string, opts ...Option) (*Backend, error) {
	settings := sqlq.SettingsOf(opts)
	config, poolSize, err := parse(address)
	if err != nil {
		return nil, fmt.Errorf("mysql: open: %w", err)
	}
	settings.Address = config.Addr
	// The driver logs each connection that it loses. The backend logs an outage once.
	config.Logger = slog.NewLogLogger(settings.Logger.Handler(), slog.LevelDebug)
	// This has the driver ask the server for its limit.
	config.MaxAllowedPacket = 0
	connector, err := gomysql.NewConnector(config)
	if err != nil {
		return nil, fmt.Errorf("mysql: open: %w", err)
	}
	app, own := sql.OpenDB(connector), sql.OpenDB(connector)
	app.SetMaxOpenConns(poolSize)
	app.SetMaxIdleConns(poolSize)
	app.SetConnMaxLifetime(maxLifetime)
	return open(ctx, app, own, settings, sync.OnceFunc(func() {
		// A pool waits for each statement that is under way, and a method's may never end.
		closed := make(chan struct{})
		go func() {
			defer close(closed)
			_, _ = own.Close(), app.Close()
		}()
		driver.Sleep(sqlpool.PingTimeout, closed)
	}))
}

// FromDB is like [Open], on the application's pool, which it never closes. Methods marked tx and [DB] use that pool.
//
// The backend also takes some of its connections for itself, up to [WithMaxConns], and closes those afterwards.
// So that neither starves the other, it raises the pool's limit by one for each, for as long as it has it.
// Set that limit before calling FromDB.
func FromDB(ctx context.Context, db *sql.DB, opts ...Option) (*Backend, error) {
	if db == nil {
		return nil, errors.New("mysql: open: the pool is nil")
	}
	return open(ctx, db, db, sqlq.SettingsOf(opts), func() {})
}

func open(ctx context.Context, app, own *sql.DB, settings sqlq.Settings, closePools func()) (*Backend, error) {
	bounded, cancel := driver.WithDefaultTimeout(ctx, openTimeout)
	defer cancel()
	settings.MaxTransactions = app.Stats().MaxOpenConnections
	// The other connection may be working for a transaction of the application's.
	settings.Connections = max(settings.MaxConns, sqlq.MinConns) - 1
	db, err := openDatabase(bounded, app, own, &settings)
	if err != nil {
		closePools()
		return nil, fmt.Errorf("mysql: open: %w", err)
	}
	b := &Backend{db: db, closePools: closePools}
	if b.engine, err = migration.Open(ctx, bounded, db, db.dialect, scripts(), settings); err != nil {
		db.sessions.close()
		closePools()
		return nil, fmt.Errorf("mysql: open: %w", err)
	}
	return b, nil
}

// WithTx returns a context whose commands are sent inside tx, and so run only
// if it commits. tx must be on the server of the bus's store.
func WithTx(ctx context.Context, tx *sql.Tx) context.Context {
	return driver.WithTx(ctx, &driver.Tx{Handle: tx})
}

// TxFrom returns the context's transaction: that of a method marked tx, of [DB.InTx] or of [WithTx].
func TxFrom(ctx context.Context) (*sql.Tx, bool) { return driver.HandleFrom[*sql.Tx](ctx) }

// DB returns the handle for the application's own tables.
func (b *Backend) DB() *DB { return &DB{sqlq.App{Engine: b.engine, Pool: b.db.app}} }

// Publish returns nil once msgs are committed, or written to the transaction of
// the first one's context. It waits for a server that is down, until that context's
// deadline, or for ten seconds where it has none.
func (b *Backend) Publish(topic string, msgs ...*message.Message) error {
	return b.engine.Publish(topic, msgs...)
}

// Subscribe adds a consumer that competes with the topic's others.
func (b *Backend) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	return b.engine.Subscribe(ctx, topic)
}

// Close ends every subscription and connection, within a few seconds whatever
// state the server is in. Close the bus first, so that running calls are acked.
func (b *Backend) Close() error {
	b.engine.Close()
	b.db.sessions.close()
	b.closePools()
	return nil
}

// AsyncDriver tells the bus what this backend can do. It is not for other callers.
func (b *Backend) AsyncDriver() driver.Driver { return b.engine.Driver() }

// AsyncStore lets the backend be a bus's store. It is not for other callers.
func (b *Backend) AsyncStore() driver.Store { return b.engine }
