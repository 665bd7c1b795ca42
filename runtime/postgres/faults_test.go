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
		"ALTER DATABASE %s %s; SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '%[1]s'", name, change))
}

func (r rig) rows() string { return r.server.SQL(r, r.url, "SELECT count(*) FROM asyncgen_messages") }

// An operator's transaction locks the rows of a running, a finishing and a failing command.
func lockedRows(r rig) {
	finish, end := make(chan struct{}), make(chan struct{})
	cancelled := make(chan int, 10)
	record, tries := backendtest.Record(func(ctx context.Context, n int) error {
		info, _ := async.InfoFrom(ctx)
		switch {
		case n == 1:
			<-finish
		case n == 2 && info.Attempt == 1:
			<-finish
			return errors.New("again")
		case n == 0 || n == 3:
			select {
			case <-end:
			case <-ctx.Done():
				cancelled <- n
				<-end
			}
		}
		return nil
	})
	short, _ := r.at(r.url, postgres.WithLease(backendtest.ShortLease))
	short.Worker(async.Config{SendTimeout: time.Minute}, record)
	jobs := r.Producer()
	for n := range 4 {
		r.Must(jobs.Do(r.Context(), n))
		backendtest.Receive(r, tries)
	}
	operator, err := r.connect(r.url).Begin(r.Context())
	r.Must(err)
	_, err = operator.Exec(r.Context(), `SELECT FROM asyncgen_messages WHERE payload <> '{"n":3}' FOR UPDATE`)
	r.Must(err)
	close(finish)

	// The locked command's lease lapses. By then the other's would have too, and the acks have met their locks.
	if n := backendtest.Receive(r, cancelled); n != 0 {
		r.Errorf("command %d was cancelled, though its row is not locked", n)
	}
	r.Must(jobs.Do(r.Context(), 4))
	if try := backendtest.Receive(r, tries); try.N != 4 {
		r.Errorf("ran %+v", try)
	}
	r.Eventually("the unlocked command is acked", func() bool { return r.rows() == "4" })
	// The leases have not been renewed, so a claim would race with the acks.
	_, err = operator.Exec(r.Context(), `UPDATE asyncgen_messages SET due = due + 60000000 WHERE payload <> '{"n":3}'`)
	r.Must(errors.Join(err, operator.Commit(r.Context())))
	if try := backendtest.Receive(r, tries); try.N != 2 || try.Attempt != 2 {
		r.Errorf("ran %+v", try)
	}
	close(end)
	r.Eventually("all are acked", func() bool { return r.rows() == "0" })
	if len(tries)+len(cancelled) > 0 {
		r.Errorf("%d more tries, and %d more were cancelled", len(tries), len(cancelled))
	}
}

func lostLease(r rig) {
	proxy, causes := testserver.NewProxy(r, r.url), make(chan error, 1)
	var first context.Context
	started := make(chan struct{})
	cut, _ := r.at(proxy.URL, postgres.WithLease(backendtest.ShortLease))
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
	record, tries := backendtest.Record(nil)
	bus := r.Sharing(backend).AtomicWorker(async.Config{}, record)
	jobs := testjobs.NewAtomicProducer(r.Bus(async.Config{}))
	run := func(meanwhile func()) {
		for n := range 8 {
			r.Must(jobs.Do(ctx, n))
		}
		meanwhile()
		for range 8 {
			if try := backendtest.Receive(r, tries); try.Attempt != 1 {
				r.Errorf("ran %+v", try)
			}
		}
		r.Eventually("all are acked", func() bool { return r.rows() == "0" })
	}
	// A listener's last statement is its LISTEN, until its first ping.
	listeners := func() string {
		return r.server.SQL(r, r.url, `SELECT string_agg(pid::text, ' ' ORDER BY pid) FROM pg_stat_activity
			WHERE datname = current_database() AND application_name = 'cut' AND query LIKE 'UNLISTEN%'`)
	}
	var deaf string
	run(func() { r.Eventually("it listens", func() bool { deaf = listeners(); return deaf != "" }) })
	proxy.Forget()
	run(func() {
		r.Eventually("it listens again", func() bool { now := listeners(); return now != "" && now != deaf })
	})
	if line := backendtest.Receive(r, logged); !strings.Contains(line, "postgres: cannot") {
		r.Errorf("it logged %s", line)
	}
	r.Must(r.Ready(bus))
	heal := proxy.Partition()
	if r.Ready(bus) == nil {
		r.Error("it is ready with no way to the database")
	}
	heal()
}

// A worker that is cut off in its transactions is, to the server, one that has frozen.
func frozenWorker(r rig) {
	const stuck, others = 4, 50
	ctx, proxy, thaw := r.Context(), testserver.NewProxy(r, r.url), make(chan struct{})
	defer close(thaw)
	freeze, frozen := backendtest.Record(func(context.Context, int) error { <-thaw; return nil })
	cut, _ := r.at(proxy.URL+"?application_name=frozen&pool_max_conns=5", postgres.WithLease(backendtest.ShortLease))
	cut.AtomicWorker(async.Config{Workers: stuck, DrainTimeout: time.Millisecond}, freeze)
	jobs := testjobs.NewAtomicProducer(r.Bus(async.Config{}))
	for range stuck {
		r.Must(jobs.Do(ctx, -1))
		backendtest.Receive(r, frozen)
	}
	proxy.Partition()

	logger, logged := backendtest.LogLines()
	record, tries := backendtest.Record(nil)
	healthy, _ := r.at(r.url + "?pool_max_conns=2")
	healthy.AtomicWorker(async.Config{Logger: logger}, record)
	// Each steps aside more often than it has attempts.
	for asides := 0; asides < 3*stuck+1; {
		if line := backendtest.Receive(r, logged); strings.Contains(line, "steps aside") {
			if asides++; !strings.Contains(line, "pid ") || !strings.Contains(line, "application frozen") {
				r.Errorf("it logged %s", line)
			}
		}
	}
	for n := range others {
		r.Must(jobs.Do(ctx, n))
		if try := backendtest.Receive(r, tries); try.N != n {
			r.Errorf("ran %+v", try)
		}
	}
	r.server.SQL(r, r.url, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'frozen'")
	for range stuck {
		if try := backendtest.Receive(r, tries); try.N != -1 || try.Attempt != 1 {
			r.Errorf("ran %+v", try)
		}
	}
}

// An older release writes the mark without the advisory lock. The method keeps the application's lock timeout.
func olderHolder(r rig) {
	ctx := r.Context()
	logger, logged := backendtest.LogLines()
	worker, backend := r.at(r.url + "?lock_timeout=7s")
	timeouts := make(chan string, 1)
	worker.AtomicWorker(async.Config{Logger: logger}, func(ctx context.Context, _ int) error {
		var timeout string
		err := backend.DB().QueryRow(ctx, "SHOW lock_timeout").Scan(&timeout)
		timeouts <- timeout
		return err
	})
	older := r.begin(r.url)
	_, err := older.Exec(ctx, `INSERT INTO asyncgen_records VALUES ($1, 1, 1e18, '')`, r.Queue+"/done/id")
	r.Must(err)
	r.Publish(backend, "id", `{"n":1}`, "async-command", "tx.do")
	if line := backendtest.Receive(r, logged); !strings.Contains(line, "steps aside") {
		r.Errorf("it logged %s", line)
	}
	r.Must(older.Rollback(ctx))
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
	r.server.SQL(r, r.server.URL+"/postgres", "ALTER DATABASE "+strings.TrimPrefix(r.url, r.server.URL+"/")+" RESET default_transaction_read_only")
	r.Must(backend.DB().InTx(ctx, func(ctx context.Context) error { return book(ctx, 1) }))
	r.Must(errors.Join(testjobs.NewAtomicProducer(bus).Do(ctx, 20), testjobs.NewJobsProducer(bus).Do(ctx, 300)))
	r.Eventually("both have written", func() bool { return r.server.SQL(r, r.url, "SELECT sum(n) FROM booked") == "321" })
	if r.Eventually("it is ready", func() bool { return r.Ready(bus) == nil }); len(tries) != 2 {
		r.Errorf("they took %d tries", len(tries))
	}
}

// The server answers inserts as it does when a table cannot grow.
func fullDisk(r rig) {
	bus := r.Bus(async.Config{})
	r.server.SQL(r, r.url, `CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full USING MESSAGE = 'No space left on device'; END $$;
		CREATE TRIGGER no_room BEFORE INSERT ON asyncgen_messages EXECUTE FUNCTION no_room()`)
	r.Eventually("it is not ready", func() bool { return strings.Contains(fmt.Sprint(r.Ready(bus)), "No space left") })
	r.server.SQL(r, r.url, "DROP TRIGGER no_room ON asyncgen_messages")
	if r.Eventually("it is ready", func() bool { return r.Ready(bus) == nil }); r.rows() != "0" {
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
	r.server.SQL(r, r.server.URL+"/postgres", "ALTER DATABASE "+strings.TrimPrefix(r.url, r.server.URL+"/")+" ALLOW_CONNECTIONS true")
	if end := backendtest.Receive(r, logged); !strings.Contains(start, "postgres: cannot") || !strings.Contains(end, "postgres: working again") {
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

// Sends that have all met one lock go on sharing commits. One at a time, a thousand of them would time out on a slow disk.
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
		gaveUp[r.server.SQL(r, r.url, `SELECT max(query_start) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'relation'`)] = true
		delete(gaveUp, "")
		return len(gaveUp) >= 3
	})
	r.Must(operator.Rollback(r.Context()))
	callers.Wait()
	if alone := r.server.SQL(r, r.url, `SELECT count(DISTINCT xmin::text) > 0.9 * count(*) FROM asyncgen_messages`); alone != "f" || r.rows() != fmt.Sprint(sends) {
		r.Errorf("there are %s rows, and that nearly each had its own commit is %s", r.rows(), alone)
	}
}
