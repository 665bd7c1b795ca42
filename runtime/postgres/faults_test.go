package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/postgres"
)

// at returns a rig on the same queue whose buses share one backend.
func (r rig) at(url string, opts ...postgres.Option) (*backendtest.Rig, *postgres.Backend) {
	r.Helper()
	backend, err := postgres.Open(r.Context(), url, opts...)
	r.Must(err)
	return r.Sharing(backend), backend
}

// alter changes a setting of the database, and ends its sessions.
func (r rig) alter(change string) {
	name := strings.TrimPrefix(r.url, r.server.URL+"/")
	r.server.SQL(r, r.server.URL+"/postgres", fmt.Sprintf(
		"ALTER DATABASE %s %s; SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '%[1]s'",
		name, change))
}

func (r rig) rows() string { return r.server.SQL(r, r.url, "SELECT count(*) FROM asyncgen_messages") }

func lockedRows(r rig) {
	testserver.Long(r)
	short, _ := r.at(r.url, postgres.WithLease(backendtest.RealLease))
	operator, err := r.connect(r.url).Begin(r.Context())
	r.Must(err)
	short.PassLockedRows(func(statement string) {
		_, err := operator.Exec(r.Context(), statement)
		r.Must(err)
	}, r.rows)
}

func lostLease(r rig) {
	testserver.Long(r)
	proxy, causes := testserver.NewProxy(r, r.url), make(chan error, 1)
	var first context.Context
	started := make(chan struct{})
	cut, _ := r.at(proxy.URL, postgres.WithLease(backendtest.RealLease))
	cut.Worker(async.Config{Workers: 1, DrainTimeout: time.Millisecond}, func(ctx context.Context, _ int) error {
		first = ctx
		close(started)
		<-ctx.Done()
		return ctx.Err()
	})
	r.Must(r.Producer().Thrice(r.Context(), 1))
	backendtest.Receive(r, started)
	proxy.Partition()
	record, tries := backendtest.Record(func(context.Context, int) error {
		causes <- context.Cause(first)
		return nil
	})
	r.Worker(async.Config{}, record)
	if cause := backendtest.Receive(r, causes); !errors.Is(cause, async.ErrLeaseLost) || (<-tries).Attempt != 1 {
		r.Errorf("when the second worker started, the first one's context had the cause %v", cause)
	}
}

// The application's pool has pgx's defaults, and so no timeout of any kind.
func silentConnections(r rig) {
	ctx, proxy := r.Context(), testserver.NewProxy(r, r.url)
	pool, err := pgxpool.New(ctx, proxy.URL+"?application_name=cut")
	r.Must(err)
	r.Cleanup(pool.Close)
	logger, logged := backendtest.LogLines()
	backend, err := postgres.FromPool(ctx, pool, postgres.WithLogger(logger))
	r.Must(err)
	var before string
	r.ReplaceSilentConnections(r.Sharing(backend), proxy, r.rows, func() {
		// A listener's last statement is its LISTEN, until its first ping.
		r.Eventually("it has a new listener", func() bool {
			now := r.server.SQL(r, r.url, `SELECT string_agg(pid::text, ' ' ORDER BY pid) FROM pg_stat_activity
				WHERE datname = current_database() AND application_name = 'cut' AND query LIKE 'UNLISTEN%'`)
			isNew := now != "" && now != before
			if isNew {
				before = now
			}
			return isNew
		})
	})
	defer proxy.Partition()()
	if line := backendtest.Receive(r, logged); !strings.Contains(line, "postgres: cannot") {
		r.Errorf("it logged %s", line)
	}
}

func frozenWorker(r rig) {
	proxy := testserver.NewProxy(r, r.url)
	cut, _ := r.at(proxy.URL+"?application_name=frozen&pool_max_conns=5", postgres.WithLease(backendtest.LongLease))
	healthy, _ := r.at(r.url + "?pool_max_conns=2")
	healthy.StepAsideForAFrozenWorker(cut, proxy, func(statement string) { r.server.SQL(r, r.url, statement) },
		func(lines []string) {
			for _, line := range lines {
				if !strings.Contains(line, "pid ") || !strings.Contains(line, "application frozen") {
					r.Errorf("it logged %s", line)
				}
			}
			r.server.SQL(
				r, r.url, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'frozen'")
		})
}

// A tx method keeps the application's lock timeout.
func lockTimeout(r rig) {
	worker, backend := r.at(r.url + "?lock_timeout=7s")
	timeouts := make(chan string, 1)
	bus := worker.AtomicWorker(async.Config{}, func(ctx context.Context, _ int) error {
		var timeout string
		err := backend.DB().QueryRow(ctx, "SHOW lock_timeout").Scan(&timeout)
		timeouts <- timeout
		return err
	})
	r.Must(testjobs.NewAtomicProducer(bus).Do(r.Context(), 1))
	if timeout := backendtest.Receive(r, timeouts); timeout != "7s" {
		r.Errorf("the method's lock timeout is %s", timeout)
	}
}

func readOnlyAndBack(r rig) {
	ctx := r.Context()
	r.server.SQL(r, r.url, "CREATE TABLE booked (n int)")
	worker, backend := r.at(r.url)
	book := func(ctx context.Context, n int) error {
		_, err := backend.DB().Exec(ctx, "INSERT INTO booked VALUES ($1)", n)
		return err
	}
	record, tries := backendtest.Record(book)
	bus := worker.AtomicWorker(async.Config{}, record)
	r.Must(r.Ready(bus))
	r.alter("SET default_transaction_read_only = on")
	r.Eventually("it is not ready", func() bool { return strings.Contains(fmt.Sprint(r.Ready(bus)), "read-only") })
	var readers sync.WaitGroup
	for range 8 {
		readers.Go(func() { _, _ = backend.DB().Exec(ctx, "SELECT pg_sleep(0.1)") })
	}
	readers.Wait()
	r.server.SQL(r, r.server.URL+"/postgres",
		"ALTER DATABASE "+strings.TrimPrefix(r.url, r.server.URL+"/")+" RESET default_transaction_read_only")
	r.Must(backend.DB().InTx(ctx, func(ctx context.Context) error { return book(ctx, 1) }))
	r.Must(errors.Join(testjobs.NewAtomicProducer(bus).Do(ctx, 20), testjobs.NewJobsProducer(bus).Do(ctx, 300)))
	r.Eventually("both have written", func() bool {
		return r.server.SQL(r, r.url, "SELECT sum(n) FROM booked") == "321"
	})
	r.Eventually("it is ready", func() bool { return r.Ready(bus) == nil })
	if len(tries) != 2 {
		r.Errorf("they took %d tries", len(tries))
	}
}

// The server answers inserts as it does when a table cannot grow.
func fullDisk(r rig) {
	bus := r.Bus(async.Config{})
	r.server.SQL(r, r.url,
		`CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS $$
		BEGIN RAISE disk_full USING MESSAGE = 'No space left on device'; END $$;
		CREATE TRIGGER no_room BEFORE INSERT ON asyncgen_messages EXECUTE FUNCTION no_room()`)
	r.Eventually("it is not ready", func() bool { return strings.Contains(fmt.Sprint(r.Ready(bus)), "No space left") })
	r.server.SQL(r, r.url, "DROP TRIGGER no_room ON asyncgen_messages")
	r.Eventually("it is ready", func() bool { return r.Ready(bus) == nil })
	if r.rows() != "0" {
		r.Errorf("the probes left %s rows", r.rows())
	}
}

func outageLog(r rig) {
	logger, logged := backendtest.LogLines()
	idle, _ := r.at(r.url, postgres.WithLogger(logger))
	bus := idle.Worker(async.Config{Logger: logger}, func(context.Context, int) error { return nil })
	// A worker runs nothing until it has read the switches, and logs a failure of that itself.
	r.Must(testjobs.NewJobsProducer(bus).Do(r.Context(), 1))
	r.Eventually("it has run a command", func() bool { return r.rows() == "0" })
	r.alter("ALLOW_CONNECTIONS false")
	start := backendtest.Receive(r, logged)
	// Each of the process's activities fails several times meanwhile.
	time.Sleep(2 * time.Second)
	r.server.SQL(r, r.server.URL+"/postgres",
		"ALTER DATABASE "+strings.TrimPrefix(r.url, r.server.URL+"/")+" ALLOW_CONNECTIONS true")
	end := backendtest.Receive(r, logged)
	if !strings.Contains(start, "postgres: cannot") || !strings.Contains(end, "postgres: working again") {
		r.Errorf("it logged\n%s%s", start, end)
	}
}

func (r rig) connect(url string) *pgx.Conn {
	r.Helper()
	conn, err := pgx.Connect(r.Context(), url)
	r.Must(err)
	r.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

func slowTx(r rig) {
	small, backend := r.at(r.url + "?pool_max_conns=4")
	small.SlowTxStarvesNoOtherQueue(func(ctx context.Context) error {
		_, err := backend.DB().Exec(ctx, "SELECT 1")
		return err
	})
}

// Sends that have all met one lock go on sharing commits.
// One at a time, a thousand of them would time out on a slow disk.
func lockedTable(r rig) {
	const sends = 300
	own, _ := r.at(r.url)
	jobs := testjobs.NewJobsProducer(own.Bus(async.Config{SendTimeout: time.Minute}))
	operator, err := r.connect(r.url).Begin(r.Context())
	r.Must(err)
	_, err = operator.Exec(r.Context(), `LOCK asyncgen_messages IN SHARE MODE`)
	r.Must(err)
	var callers sync.WaitGroup
	for n := range sends {
		callers.Go(func() {
			if err := jobs.Do(r.Context(), n); err != nil {
				r.Error(err)
			}
		})
	}
	gaveUp := map[string]bool{}
	r.Eventually("three commits have waited for the lock", func() bool {
		gaveUp[r.server.SQL(r, r.url, `SELECT max(query_start) FROM pg_stat_activity
			WHERE datname = current_database() AND wait_event = 'relation'`)] = true
		delete(gaveUp, "")
		return len(gaveUp) >= 3
	})
	r.Must(operator.Rollback(r.Context()))
	callers.Wait()
	alone := r.server.SQL(r, r.url, `SELECT count(DISTINCT xmin::text) > 0.9 * count(*) FROM asyncgen_messages`)
	if alone != "f" || r.rows() != fmt.Sprint(sends) {
		r.Errorf("there are %s rows, and that nearly each had its own commit is %s", r.rows(), alone)
	}
}

// A function that hides the built-in one stands for the clock of another server, as after a failover.
func theClockGoesBack(r rig) {
	setBack := func(by string) {
		r.server.SQL(r, r.url, `CREATE OR REPLACE FUNCTION public.statement_timestamp() RETURNS timestamptz
			STABLE LANGUAGE sql AS $$ SELECT pg_catalog.statement_timestamp() - interval '`+by+`' $$`)
	}
	setBack("1h")
	own, _ := r.at(r.url + "?search_path=public,pg_catalog")
	_, jobs := own.FlowProducer()
	r.Must(jobs.Ordered(r.Context(), "a", 1))
	setBack("1h 1s")
	r.Must(errors.Join(
		jobs.Ordered(r.Context(), "a", 2),
		jobs.Ordered(async.With(r.Context(), async.After(1500*time.Millisecond)), "a", 3),
	))
	starts := own.NewStarts()
	own.FlowWorker(async.Config{}, starts.Run)
	starts.Expect("a1", "a2", "a3")
}

// The server is left sending the payloads of a claim, and so has not come to its commit.
func frozenWhileItReads(r rig) {
	testserver.Long(r)
	const commands, size = 8, 3 << 20
	for n := range commands {
		r.Must(r.Producer().Text(r.Context(), n, strings.Repeat("x", size)))
	}
	proxy := testserver.NewProxy(r, r.url)
	cut, _ := r.at(proxy.URL)
	frozen := proxy.FreezeAt(size)
	cut.Worker(async.Config{DrainTimeout: time.Millisecond}, func(context.Context, int) error { return nil })
	backendtest.Receive(r, frozen)
	record, tries := backendtest.Record(nil)
	r.Worker(async.Config{}, record)
	for range commands {
		backendtest.Receive(r, tries)
	}
}
