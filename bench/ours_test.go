package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/backends"
	"github.com/asyncgen/asyncgen/runtime/nats"
	"github.com/asyncgen/asyncgen/runtime/postgres"
	"github.com/asyncgen/asyncgen/runtime/redis"
)

// place returns the URL of a server or file with nothing queued.
type place func(testing.TB) string

func inMemory(testing.TB) string { return "memory:" }

func onSQLite(t testing.TB) string {
	dir := t.TempDir()
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	return "sqlite:" + filepath.Join(dir, "queue.db")
}

func onPostgres(t testing.TB) place {
	server := testserver.PostgreSQL(t)
	return func(t testing.TB) string {
		url := server.Database(t)
		// The rows that one entrant leaves must not have the server vacuum during the next one's round.
		t.Cleanup(func() { server.Drop(t, url) })
		return url
	}
}

func onRabbitMQ(t testing.TB) place {
	url := testserver.RabbitMQ(t).URL
	return func(testing.TB) string { return url }
}

// vacuumed gives a new PostgreSQL database our tables, in the state that those of a healthy queue are in.
func vacuumed(t testing.TB, url string) string {
	if !strings.HasPrefix(url, "postgres") {
		return url
	}
	conn, err := pgx.Connect(t.Context(), url)
	must(t, err)
	// A vacuum cannot share a query with other statements.
	burst, vacuum, _ := strings.Cut(postgres.MigrationSQL(0)+backendtest.Vacuumed, "VACUUM")
	_, filled := conn.Exec(t.Context(), burst)
	_, err = conn.Exec(t.Context(), "VACUUM"+vacuum)
	must(t, errors.Join(filled, err, conn.Close(t.Context())))
	return url
}

func newName() string { return "q" + rand.Text()[:10] }

func openBackend(t testing.TB, url string) async.Backend {
	backend, err := open(t.Context(), url)
	must(t, err)
	t.Cleanup(func() { must(t, backend.Close()) })
	return backend
}

func open(ctx context.Context, url string) (async.Backend, error) {
	switch {
	case strings.HasPrefix(url, "redis"):
		return redis.Open(ctx, url)
	case strings.HasPrefix(url, "nats"):
		return nats.Open(ctx, url)
	}
	return backends.Open(ctx, url)
}

func isBroker(url string) bool {
	scheme, _, _ := strings.Cut(url, ":")
	return scheme == "amqp" || scheme == "redis" || scheme == "nats"
}

func openBus(t testing.TB, url string, cfg async.Config) *async.Bus {
	return newBus(t, openBackend(t, url), cfg)
}

func newBus(t testing.TB, backend async.Backend, cfg async.Config) *async.Bus {
	bus, err := async.New(backend, cfg)
	must(t, err)
	t.Cleanup(func() { must(t, bus.Close()) })
	return bus
}

// usage is how a command is sent.
type usage func(*async.Bus) func(ctx context.Context, n int, text string) error

func plain(bus *async.Bus) func(context.Context, int, string) error { return NewWorkProducer(bus).Do }

func inTx(bus *async.Bus) func(context.Context, int, string) error { return NewLedgerProducer(bus).Do }

func waiting(bus *async.Bus) func(context.Context, int, string) error {
	work := NewWorkProducer(bus)
	return func(ctx context.Context, n int, text string) error { return answered(n)(work.Ask(ctx, n, text)) }
}

func answered(n int) func(int, error) error {
	return func(answer int, err error) error {
		if err == nil && answer != n {
			return errors.New("a call got another's answer")
		}
		return err
	}
}

func submitted(bus *async.Bus) func(context.Context, int, string) error {
	return func(ctx context.Context, n int, text string) error {
		_, err := async.Submit(ctx, bus, WorkDoCommand{N: n, Text: text})
		return err
	}
}

// ours is asyncgen at its defaults, apart from the number of workers.
func ours(name string, at place, workers int, use usage) entrant {
	return configured(name, at, async.Config{Workers: workers}, use)
}

func configured(name string, at place, cfg async.Config, use usage) entrant {
	return entrant{name, func(t testing.TB, run method) queue {
		url := at(t)
		cfg.Queue = newName()
		return serve(t, openBus(t, vacuumed(t, url), cfg), run, use, !isBroker(url))
	}}
}

func serve(t testing.TB, bus *async.Bus, run method, use usage, hasStore bool) queue {
	must(t, RegisterWork(bus, run))
	if hasStore {
		must(t, errors.Join(RegisterLedger(bus, run), RegisterAccounts(bus, run), RegisterCustomers(bus, run)))
	}
	return queue{send: use(bus), start: func() { must(t, bus.Start(t.Context())) }}
}

// apart has the callers and the workers on backends of their own, as two processes have.
func apart(name string, at place, use usage) entrant {
	return entrant{name, func(t testing.TB, run method) queue {
		url, cfg := vacuumed(t, at(t)), async.Config{Queue: newName(), Workers: workers}
		q := serve(t, openBus(t, url, cfg), run, use, true)
		q.send = use(openBus(t, url, cfg))
		return q
	}}
}

// openPool returns a pool with a connection for each caller or worker, and a few more.
func openPool(t testing.TB, url string) *pgxpool.Pool {
	pool, err := pgxpool.New(t.Context(), url+"?pool_max_conns=36")
	must(t, err)
	t.Cleanup(pool.Close)
	return pool
}

func onPool(t testing.TB, pool *pgxpool.Pool) *postgres.Backend {
	backend, err := postgres.FromPool(t.Context(), pool)
	must(t, err)
	t.Cleanup(func() { must(t, backend.Close()) })
	return backend
}
