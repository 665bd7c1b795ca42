package libraries

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/jmoiron/sqlx"
	_ "github.com/lib/pq"
	"go.uber.org/goleak"
	gormmysql "gorm.io/driver/mysql"
	gormpostgres "gorm.io/driver/postgres"
	gormsqlite "gorm.io/driver/sqlite"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/mysql"
	"github.com/asyncgen/asyncgen/runtime/postgres"
	"github.com/asyncgen/asyncgen/runtime/sqlite"
)

func TestMain(m *testing.M) {
	// GORM has no way to stop its cache of statements.
	backendtest.MainWith(m, work, goleak.IgnoreTopFunction("gorm.io/gorm/internal/lru.NewLRU[...].func1"))
}

type shop interface {
	Billing
	Place(context.Context, Order) error
}

// process has a pool, a bus on that pool's database, and the shop in each of its forms.
type process struct {
	pool    *sql.DB
	backend async.Backend
	bus     *async.Bus
	shops   []shop
}

func start(ctx context.Context, driver, address, queue string) (p process, err error) {
	if p.pool, err = sql.Open(driver, address); err != nil {
		return p, err
	}
	var base Shop
	var dialect func() gorm.Dialector
	switch driver {
	case "sqlite3":
		p.backend, err = sqlite.FromDB(ctx, p.pool, sqlite.WithLease(backendtest.LongLease))
		base.WithTx, base.TxFrom = sqlite.WithTx, sqlite.TxFrom
		dialect = func() gorm.Dialector { return gormsqlite.New(gormsqlite.Config{Conn: p.pool}) }
	case "mysql":
		p.backend, err = mysql.FromDB(ctx, p.pool, mysql.WithLease(backendtest.LongLease))
		base.WithTx, base.TxFrom = mysql.WithTx, mysql.TxFrom
		dialect = func() gorm.Dialector { return gormmysql.New(gormmysql.Config{Conn: p.pool}) }
	default:
		p.backend, err = postgres.Open(ctx, address, postgres.WithSQLDB(p.pool),
			postgres.WithLease(backendtest.LongLease))
		base.WithTx, base.TxFrom = postgres.WithSQLTx, postgres.SQLTxFrom
		dialect = func() gorm.Dialector { return gormpostgres.New(gormpostgres.Config{Conn: p.pool}) }
	}
	if err == nil {
		p.bus, err = async.New(p.backend, async.Config{Queue: queue, Workers: 4, Logger: slog.New(slog.DiscardHandler)})
	}
	if err != nil {
		return p, err
	}
	base.Billing = NewBillingProducer(p.bus)
	x := sqlx.NewDb(p.pool, driver)
	p.shops = []shop{SQLX{base, x}, SQLC{base, p.pool, &Queries{p.pool, x.Rebind}}}
	for _, prepares := range []bool{false, true} {
		db, err := gorm.Open(dialect(), &gorm.Config{PrepareStmt: prepares, Logger: logger.Discard})
		if err != nil {
			return p, err
		}
		p.shops = append(p.shops, GORM{base, db})
	}
	return p, nil
}

// shopOf gives each form its share of the orders.
func (p process) shopOf(order int) shop { return p.shops[order%len(p.shops)] }

// mortal charges, notes that in a folder, and for some orders kills its process the first time, before the commit.
type mortal struct {
	process
	notes string
}

// isFatal picks one order of each form.
func isFatal(order int) bool { return order%21 == 0 }

func (m mortal) Charge(ctx context.Context, order int) error {
	note := filepath.Join(m.notes, fmt.Sprint(order))
	_, unseen := os.Stat(note)
	err := errors.Join(m.shopOf(order).Charge(ctx, order), os.WriteFile(note, nil, 0o600))
	if err == nil && unseen != nil && isFatal(order) {
		os.Exit(3)
	}
	return err
}

func work(ctx context.Context, args []string) error {
	p, err := start(ctx, args[0], args[1], args[2])
	if err == nil {
		err = RegisterBilling(p.bus, mortal{p, args[3]})
	}
	if err != nil {
		return err
	}
	return p.bus.Run(ctx)
}

func TestBothDirections(t *testing.T) {
	onPostgres := func(t *testing.T) string { return testserver.SharedPostgreSQL(t).Database(t) + "?sslmode=disable" }
	for name, address := range map[string]func(*testing.T) string{
		"SQLite sqlite3": func(t *testing.T) string {
			return filepath.Join(t.TempDir(), "shop.db?_txlock=immediate&_busy_timeout=60000")
		},
		"PostgreSQL pgx":      onPostgres,
		"PostgreSQL postgres": onPostgres,
		"MariaDB mysql": func(t *testing.T) string {
			return testserver.DSN(testserver.SharedMariaDB(t).Database(t))
		},
		"MySQL mysql": func(t *testing.T) string { return testserver.DSN(testserver.OracleMySQL(t).Database(t)) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			bothDirections(backendtest.NewRig(t, nil), strings.Fields(name)[1], address(t))
		})
	}
}

func bothDirections(r *backendtest.Rig, driver, address string) {
	const orders, refused = 100, 20
	ctx, notes := r.Context(), r.TempDir()
	p, err := start(ctx, driver, address, r.Queue)
	r.Must(err)
	defer func() { r.Must(errors.Join(p.bus.Close(), p.backend.Close(), p.pool.Close())) }()
	for _, table := range []string{
		"orders (id int PRIMARY KEY, cents int CHECK (cents > 0))",
		"payments (order_id int, cents int)",
	} {
		_, err := p.pool.ExecContext(ctx, "CREATE TABLE "+table)
		r.Must(err)
	}
	for id := 1; id <= orders+refused; id++ {
		// The last are refused after their command was sent.
		if err := p.shopOf(id).Place(ctx, Order{ID: id, Cents: 1 + orders - id}); (err == nil) != (id <= orders) {
			r.Fatalf("order %d gave %v", id, err)
		}
	}
	count := func(query string) (n int) {
		r.Must(p.pool.QueryRowContext(ctx, query).Scan(&n))
		return n
	}
	if sent := count("SELECT count(*) FROM asyncgen_messages"); sent != orders {
		r.Fatalf("%d orders have sent %d commands", orders, sent)
	}

	// Workers are also killed from outside, as soon as they have committed something, which they may not have acked.
	var worker *testserver.Process
	deaths, kills, paid := -1, 0, 0
	r.Eventually("all are charged", func() bool {
		if now := count("SELECT count(*) FROM payments"); worker != nil && !worker.Ended() && now > paid && kills < 3 {
			worker.Kill()
			kills++
		}
		if worker == nil || worker.Ended() {
			_, err := p.pool.ExecContext(ctx, backendtest.EndLeases)
			r.Must(err)
			paid = count("SELECT count(*) FROM payments")
			worker = backendtest.SpawnWorker(r, driver, address, r.Queue, notes)
			deaths++
		}
		return count("SELECT count(*) FROM asyncgen_messages") == 0
	})
	worker.Kill()
	all := count("SELECT count(*) FROM payments")
	right := count(
		"SELECT count(DISTINCT id) FROM orders JOIN payments ON id = order_id AND orders.cents = payments.cents")
	if all != orders || right != orders || deaths < 2 {
		r.Errorf("after %d deaths there are %d payments, and %d of %d orders have theirs", deaths, all, right, orders)
	}
}

// The backend's own tests have run this with pgx's driver.
func TestLibPQPassesTheSuites(t *testing.T) {
	t.Parallel()
	server := testserver.SharedPostgreSQL(t)
	url := server.Database(t) + "?sslmode=disable"
	openAt := func(url string) backendtest.Opener {
		return func(t testing.TB) async.Backend {
			pool, err := sql.Open("postgres", url)
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _ = pool.Close() })
			return backendtest.At(url, func(ctx context.Context, url string) (async.Backend, error) {
				return postgres.Open(ctx, url, postgres.WithSQLDB(pool))
			})(t)
		}
	}
	backendtest.RunContract(t, openAt(url), nil)
	t.Run("SilentConnections", func(t *testing.T) {
		url := server.Database(t) + "?sslmode=disable"
		r, proxy := backendtest.NewRig(t, openAt(url)), testserver.NewProxy(t, url)
		r.ReplaceSilentConnections(r.Sharing(openAt(proxy.URL)(t)), proxy,
			func() string { return server.SQL(t, url, "SELECT count(*) FROM asyncgen_messages") }, func() {})
	})
}
