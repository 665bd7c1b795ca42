// Package postgres is the PostgreSQL backend and store, for PostgreSQL 13 and later.
//
// Commands wait in a table of one schema, which is found at opening. Workers take
// them with SKIP LOCKED, and hear of new ones through LISTEN. Behind a pooler
// that does not carry notifications, they look twice a second instead.
//
// # Opening
//
// [Open] connects to a URL, and [FromPool] uses your pool. [WithSchema] says where the
// tables are. The result is both the backend and the store of a bus.
//
// # Transactions
//
// [Backend.DB] runs your own statements, and [DB.InTx] commits them together with the
// commands that you send. [WithTx] sends inside a pgx transaction of your own, and [TxFrom]
// gives a method marked tx its transaction. For database/sql, as GORM and sqlx use it,
// there are [WithSQLTx], [SQLTxFrom] and [WithSQLDB].
//
// # Migrating
//
// Opening migrates the tables. To use a tool of your own, see [WithoutMigrations] and [MigrationSQL].
package postgres

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/migration"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// openTimeout bounds an opening whose context has no deadline.
const openTimeout = time.Minute

// Backend is a database, and a Watermill publisher and subscriber.
type Backend struct {
	db     *database
	engine *sqlq.Engine
}

// Option configures [Open] and [FromPool].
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

// WithSchema sets the schema of the tables. Migrating creates it if it is missing. The default is the first schema
// that exists on the connection's search path. If only a later one has the tables, opening fails without this option.
func WithSchema(name string) Option { return func(s *sqlq.Settings) { s.Schema = name } }

// WithSQLDB has methods marked tx begin their transactions on db, which may have any PostgreSQL driver, and
// which the backend never closes.
// They get them with [SQLTxFrom], in place of [TxFrom] and [DB].
// db must be on the backend's database, and its limit bounds how many run at once.
func WithSQLDB(db *sql.DB) Option { return func(s *sqlq.Settings) { s.SQLDB = db } }

// MigrationSQL returns the statements that bring tables of the revision from up to the current revision, which is 3. An
// empty database has revision 0. If the database had tables, the next opening moves their rows. The statements name no
// schema, so run them with the tables' schema first on the search path.
func MigrationSQL(from int) string { return scripts().From(from) }

// Open connects to url, which is anything that [pgxpool.ParseConfig] takes, and migrates the tables. It may also have
// lib/pq's settings, such as binary_parameters. The URL's pool_max_conns bounds the methods marked tx that run at once.
func Open(ctx context.Context, url string, opts ...Option) (*Backend, error) {
	config, err := parseURL(url)
	if err != nil {
		return nil, fmt.Errorf("postgres: open: %w", err)
	}
	bounded, cancel := driver.WithDefaultTimeout(ctx, openTimeout)
	defer cancel()
	config.ConnConfig.ConnectTimeout = cmp.Or(config.ConnConfig.ConnectTimeout, connectTimeout)
	if err := suitPooler(bounded, config.ConnConfig); err != nil {
		return nil, fmt.Errorf("postgres: open: %w", err)
	}
	pool, err := newPool(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("postgres: open: %w", err)
	}
	return open(ctx, pool, true, opts)
}

// FromPool is like [Open], on the application's pool, which it never closes.
// Methods marked tx and [DB] use that pool. So that those cannot starve the
// queue, the backend opens connections of its own, with the same settings: see [WithMaxConns].
func FromPool(ctx context.Context, pool *pgxpool.Pool, opts ...Option) (*Backend, error) {
	if pool == nil {
		return nil, errors.New("postgres: open: the pool is nil")
	}
	return open(ctx, pool, false, opts)
}

func open(ctx context.Context, pool *pgxpool.Pool, owned bool, opts []Option) (*Backend, error) {
	settings := sqlq.SettingsOf(opts)
	server := pool.Config().ConnConfig
	settings.Address = net.JoinHostPort(server.Host, strconv.Itoa(int(server.Port)))
	// The listener has the other connection.
	settings.Connections = max(settings.MaxConns, sqlq.MinConns) - 1
	bounded, cancel := driver.WithDefaultTimeout(ctx, openTimeout)
	defer cancel()
	p, err := newPools(ctx, pool, owned, settings.Connections)
	if err != nil {
		return nil, fmt.Errorf("postgres: open: %w", err)
	}
	if settings.Schema, err = findSchema(bounded, querier{p.own}, settings.Schema); err != nil {
		p.close()
		return nil, fmt.Errorf("postgres: open: %w", err)
	}
	db := newDatabase(p, settings.Schema)
	settings.MaxTransactions = cap(p.turns)
	if pool := settings.SQLDB; pool != nil {
		settings.MaxTransactions = pool.Stats().MaxOpenConnections
		settings.BeginForMethods = func(ctx context.Context) (*driver.Tx, error) { return db.beginOn(ctx, pool) }
	}
	engine, err := migration.Open(ctx, bounded, db, db.dialect, scripts(), settings)
	if err != nil {
		db.close()
		return nil, fmt.Errorf("postgres: open: %w", err)
	}
	b := &Backend{db: db, engine: engine}
	if settings.SQLDB != nil {
		if err := b.checkPool(ctx, settings.SQLDB); err != nil {
			return nil, errors.Join(
				fmt.Errorf("postgres: open: the pool of WithSQLDB cannot reach the backend's tables; "+
					"it must be on the same database: %w", err),
				b.Close(),
			)
		}
	}
	return b, nil
}

// WithTx returns a context whose commands are sent inside tx, and so run only
// if it commits. tx must be on the database of the bus's store.
func WithTx(ctx context.Context, tx pgx.Tx) context.Context {
	return driver.WithTx(ctx, &driver.Tx{Handle: tx})
}

// WithSQLTx is [WithTx] for database/sql, with any PostgreSQL driver.
func WithSQLTx(ctx context.Context, tx *sql.Tx) context.Context {
	return driver.WithTx(ctx, &driver.Tx{Handle: tx})
}

// TxFrom returns the context's transaction: that of a method marked tx, of [DB.InTx] or of [WithTx].
func TxFrom(ctx context.Context) (pgx.Tx, bool) { return driver.HandleFrom[pgx.Tx](ctx) }

// SQLTxFrom is [TxFrom] for database/sql.
// It returns the transaction of [WithSQLTx], or after [WithSQLDB] that of a method marked tx.
func SQLTxFrom(ctx context.Context) (*sql.Tx, bool) { return driver.HandleFrom[*sql.Tx](ctx) }

// DB returns the handle for the application's own tables.
func (b *Backend) DB() *DB { return &DB{pool: b.db.app, engine: b.engine} }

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
	b.db.close()
	return nil
}

// AsyncDriver tells the bus what this backend can do. It is not for other callers.
func (b *Backend) AsyncDriver() driver.Driver { return b.engine.Driver() }

// AsyncStore lets the backend be a bus's store. It is not for other callers.
func (b *Backend) AsyncStore() driver.Store { return b.engine }
