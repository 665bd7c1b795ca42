package mysql_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	gomysql "github.com/go-sql-driver/mysql"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/mysql"
)

func callersTransactions(r rig) {
	jobs, bus := r.Producer(), r.Bus(async.Config{})
	// The second is in another database of the server, and its driver counts rows in the other way.
	for n, url := range []string{r.url, r.server.Database(r) + "?clientFoundRows=true"} {
		for _, commit := range []bool{false, true} {
			tx, ctx := r.begin(url)
			keyed := async.With(ctx, async.Dedupe(url))
			r.Must(errors.Join(
				jobs.Do(keyed, 10*n),
				jobs.Do(keyed, 10*n),
				async.SendAll(ctx, bus, backendtest.Jobs(10*n+1, 10*n+3)),
			))
			if commit {
				r.Must(tx.Commit())
			} else {
				r.Must(tx.Rollback())
			}
			r.expectError(jobs.Do(ctx, 99), "has ended")
		}
	}
	r.expectJobs(0, 1, 2, 10, 11, 12)
	r.expectError(jobs.Do(mysql.WithTx(r.Context(), nil), 99), "transaction")

	// To the backend, these are now the tables of another server that has a database of the same name.
	r.sql("UPDATE asyncgen_schema SET id = 'another'")
	_, ctx := r.begin(r.url)
	r.expectError(jobs.Do(ctx, 99), "another database")
}

func aSendLeavesNoTrace(r rig) {
	jobs := r.Producer()
	r.sql("CREATE TABLE orders (id int AUTO_INCREMENT PRIMARY KEY) AUTO_INCREMENT = 700")
	tx, ctx := r.begin(r.url)
	r.exec(tx, "INSERT INTO orders VALUES ()")
	r.Must(errors.Join(jobs.Do(ctx, 1), jobs.Do(async.With(ctx, async.Dedupe("k")), 2)))
	r.sql("INSERT INTO orders VALUES ()")
	id, seen := r.number(tx, "SELECT LAST_INSERT_ID()"), r.number(tx, "SELECT count(*) FROM orders")
	if id != 700 || seen != 2 {
		r.Errorf("after the sends the last ID is %d, and the transaction's first read sees %d orders of 2", id, seen)
	}
}

// The transaction uses each feature on tables that are nearly empty, where any gap is that of all new rows.
func anOpenTransactionLocksNoGap(r rig) {
	ctx, bus := r.Context(), r.Bus(async.Config{})
	jobs := testjobs.NewJobsProducer(bus)
	waiting, err := async.Submit(ctx, bus, testjobs.JobsThriceCommand{}, async.After(time.Hour))
	r.Must(errors.Join(
		err,
		async.Send(ctx, bus, testjobs.JobsHeavyCommand{}, async.After(time.Hour)),
		jobs.Do(async.With(ctx, async.Dedupe("old")), -2),
		jobs.Do(ctx, -3),
	))
	tx, inTx := r.begin(r.url)
	r.number(tx, "SELECT count(*) FROM asyncgen_messages")
	// The transaction's snapshot still has these two, of which one was the table's last.
	record, tries := backendtest.Record(nil)
	r.Worker(async.Config{}, record)
	r.Eventually("two have gone", func() bool { return r.rows() == "2" })
	backendtest.Receive(r, tries)
	backendtest.Receive(r, tries)

	if n, err := bus.Backlog().Cancel(inTx, async.BacklogQuery{Command: "do"}); n != 0 || err != nil {
		r.Errorf("it cancelled %d that had finished, %v", n, err)
	}
	_, err = bus.Backlog().RunAt(inTx, async.BacklogQuery{Queue: "heavy"}, time.Now().Add(2*time.Hour))
	r.Must(errors.Join(err, waiting.Cancel(inTx), jobs.Do(async.With(inTx, async.Dedupe("old")), -2),
		jobs.Do(async.With(inTx, async.Dedupe("new")), -1),
		bus.Schedule(inTx, "one", async.TimerConfig{Cron: "@yearly"}, testjobs.JobsDoCommand{})))
	_, err = async.Submit(inTx, bus, testjobs.JobsHeavyCommand{}, async.After(time.Hour))
	r.Must(err)
	r.Batch(inTx, bus, func(ctx context.Context) error {
		return async.SendAll(ctx, bus, backendtest.Jobs(-9, -7), async.After(time.Hour))
	})

	// This call waits for the transaction's key, and holds up no other.
	repeated := make(chan error)
	go func() {
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		repeated <- jobs.Do(async.With(ctx, async.Dedupe("new")), -1)
	}()
	// With more, a page would split, and InnoDB may then widen any row's lock to a gap.
	const others = 15
	for n := range others {
		_, err := async.Submit(ctx, bus, testjobs.JobsDoCommand{N: n}, async.Dedupe(fmt.Sprint(n)))
		r.Must(err)
		if backendtest.Receive(r, tries).N != n {
			r.Fatal("a command ran before its transaction committed")
		}
	}
	r.Must(errors.Join(tx.Commit(), <-repeated))
	if try := backendtest.Receive(r, tries); try.N != -1 || len(tries) > 0 {
		r.Errorf("ran %+v, and %d more", try, len(tries))
	}
}

// Workers pass over the rows that a transaction is cancelling, and leave no trace on one that it sends and takes back.
func workersAndTransactionsKeepApart(r rig) {
	const cancelled = 700
	ctx, bus := r.Context(), r.Bus(async.Config{})
	r.Must(async.SendAll(ctx, bus, backendtest.Jobs(-cancelled, 0)))
	tx, inTx := r.begin(r.url)
	if n, err := bus.Backlog().Cancel(inTx, async.BacklogQuery{Command: "do"}); n != cancelled || err != nil {
		r.Errorf("it cancelled %d, %v", n, err)
	}
	r.exec(tx, "SAVEPOINT mine")
	r.Must(async.Send(inTx, bus, testjobs.JobsDoCommand{N: -1}))
	record, tries := backendtest.Record(nil)
	r.Worker(async.Config{}, record)
	for n, meanwhile := range []string{"ROLLBACK TO mine", "COMMIT", "DO 1"} {
		r.Must(async.Send(ctx, bus, testjobs.JobsDoCommand{N: n}))
		if try := backendtest.Receive(r, tries); try.N != n {
			r.Errorf("ran %+v", try)
		}
		r.exec(tx, meanwhile)
	}
}

// The row is the first after those that the worker keeps looking for.
func aBusyWorkerHidesNoDelayedCommand(r rig) {
	ctx, bus := r.Context(), r.Bus(async.Config{})
	r.Must(async.Send(ctx, bus, testjobs.JobsThriceCommand{}, async.After(time.Minute)))
	// Leased rows come after it.
	worker, _ := r.at(r.url, mysql.WithLease(time.Hour))
	jobs := testjobs.NewJobsProducer(worker.Worker(async.Config{}, func(context.Context, int) error { return nil }))
	var sending sync.WaitGroup
	sending.Go(func() { r.SendAll(ctx, jobs, 0, 300, 1) })
	defer sending.Wait()
	for i := range 100 {
		n, err := bus.Backlog().RunAt(ctx, async.BacklogQuery{Command: "thrice"}, time.Now().Add(time.Minute))
		if n != 1 || err != nil {
			r.Fatalf("the change %d moved %d, %v", i, n, err)
		}
	}
}

// A statement that read all of a small table would wait for the transaction's rows.
func nothingWaitsForAnUncommittedSend(r rig) {
	own, backend := r.at(r.url)
	_, ctx := r.begin(r.url)
	r.Must(async.Send(ctx, own.Bus(async.Config{}), testjobs.JobsDoCommand{}, async.Dedupe("open")))
	record, tries := backendtest.Record(nil)
	own.FlowWorker(async.Config{}, func(ctx context.Context, _ string, n int) error { return record(ctx, n) })
	bus, _ := own.FlowProducer()
	var cmds []testjobs.FlowOrderedCommand
	for n := range 20 {
		cmds = append(cmds, testjobs.FlowOrderedCommand{Key: fmt.Sprint(n)})
	}
	r.Must(async.SendAll(r.Context(), bus, cmds))
	r.Eventually("all have run and gone", func() bool { return len(tries) >= len(cmds) && r.rows() == "0" })
	own.Queue += "-all"
	own.RunEveryStatement(backend.DB().InTx, nil)
}

func aSnapshotHidesNoChange(r rig) {
	ctx := r.Context()
	bus, flow := r.FlowProducer()
	jobs := testjobs.NewJobsProducer(bus)
	ticket, err := async.Submit(ctx, bus, testjobs.JobsDoCommand{N: 1})
	r.Must(errors.Join(err, flow.Ordered(ctx, "a", 1), flow.Ordered(ctx, "a", 2)))
	tx, inTx := r.begin(r.url)
	if r.sql("SHOW VARIABLES LIKE 'innodb_snapshot_isolation'") != "" {
		// Later versions of MariaDB have this by default.
		r.Must(tx.Rollback())
		tx, inTx = r.begin(r.url + "?innodb_snapshot_isolation=ON")
	}
	r.number(tx, "SELECT count(*) FROM asyncgen_state")

	r.Must(jobs.Do(async.With(ctx, async.Dedupe("k")), 2))
	r.Must(jobs.Do(async.With(inTx, async.Dedupe("k")), 2))
	if err := jobs.Do(async.With(inTx, async.Dedupe("k")), 3); !errors.Is(err, async.ErrKeyReused) {
		r.Errorf("with other arguments: %v", err)
	}
	r.expectJobs(1, 2)
	if err := ticket.Cancel(inTx); !errors.Is(err, async.ErrFinished) {
		r.Errorf("cancelling what has succeeded since gave %v", err)
	}

	starts := r.NewStarts("a1")
	r.FlowWorker(async.Config{}, starts.Run)
	starts.Expect("a1")
	r.AwaitWaiting(bus, async.BacklogQuery{Command: "ordered"}, "ordered", 1)
	if n, err := bus.Backlog().Cancel(inTx, async.BacklogQuery{Command: "ordered"}); n != 2 || err != nil {
		r.Errorf("it cancelled %d of the two that have moved since, %v", n, err)
	}
	r.Must(tx.Commit())
	starts.End("a1", nil)
	starts.ExpectNoMore(bus)
}

func aTransactionSteersItsOwnSends(r rig) {
	bus := r.Bus(async.Config{})
	tx, ctx := r.begin(r.url)
	r.Must(errors.Join(
		async.Send(ctx, bus, testjobs.JobsDoCommand{N: 1}, async.After(time.Hour)),
		async.Send(ctx, bus, testjobs.JobsThriceCommand{N: 2}),
	))
	for _, due := range []time.Time{time.Now().Add(2 * time.Hour), time.Now()} {
		if n, err := bus.Backlog().RunAt(ctx, async.BacklogQuery{Command: "do"}, due); n != 1 || err != nil {
			r.Errorf("it moved %d, %v", n, err)
		}
	}
	if n, err := bus.Backlog().Cancel(ctx, async.BacklogQuery{Command: "thrice"}); n != 1 || err != nil {
		r.Errorf("it cancelled %d, %v", n, err)
	}
	r.Must(tx.Commit())
	r.expectJobs(1)
}

// loseADeadlock has the transaction of exec be the server's victim, and returns the error of its statement.
func (r rig) loseADeadlock(exec func(statement string) error) error {
	winner, _ := r.begin(r.url)
	// The server rolls back the one that has written less.
	r.exec(winner, "UPDATE accounts SET n = n + 1 WHERE id > 1")
	r.Must(exec("UPDATE accounts SET n = n + 1 WHERE id = 0"))
	won := make(chan error)
	go func() {
		_, err := winner.ExecContext(r.Context(), "UPDATE accounts SET n = n + 1 WHERE id = 0")
		won <- errors.Join(err, winner.Rollback())
	}()
	err := exec("UPDATE accounts SET n = n + 1 WHERE id = 2")
	r.Must(<-won)
	return err
}

const accounts = `CREATE TABLE accounts (id int PRIMARY KEY, n int);
	INSERT INTO accounts WITH RECURSIVE ids (id) AS (SELECT 0 UNION ALL SELECT id + 1 FROM ids WHERE id < 50)
	SELECT id, 0 FROM ids`

// The server rolls back, and would then commit each later statement by itself.
func aDeadlockEndsTheTransaction(r rig) {
	r.sql(accounts)
	own, backend := r.at(r.url)
	jobs := own.Producer()
	expectDeadlock := func(err error) {
		if cause, _ := errors.AsType[*gomysql.MySQLError](err); cause == nil || cause.Number != 1213 {
			r.Fatalf("got %v, and no deadlock", err)
		}
	}
	tx, ctx := r.begin(r.url)
	r.Must(jobs.Do(ctx, 1))
	expectDeadlock(r.loseADeadlock(func(statement string) error {
		_, err := tx.ExecContext(ctx, statement)
		return err
	}))
	r.expectError(jobs.Do(ctx, 2), "the server has ended the transaction")
	r.expectError(jobs.Do(async.With(ctx, async.Dedupe("k")), 3), "the server has ended the transaction")
	r.Must(tx.Rollback())

	// In the second, InTx is a savepoint.
	_, callers := r.begin(r.url)
	for _, ctx := range []context.Context{r.Context(), callers} {
		r.expectError(backend.DB().InTx(ctx, func(ctx context.Context) error {
			exec := func(statement string) error {
				_, err := backend.DB().ExecContext(ctx, statement)
				return err
			}
			expectDeadlock(r.loseADeadlock(exec))
			return errors.Join(exec("UPDATE accounts SET n = 5"), jobs.Do(ctx, 4))
		}), "the server has ended the transaction")
	}
	r.expectJobs()
	if r.sql("SELECT sum(n) FROM accounts") != "0" {
		r.Error("a write after the deadlock has committed")
	}
}

// The first try overlooks the error of its deadlock.
func txMethodsSurviveDeadlocks(r rig) {
	r.sql(accounts)
	own, backend := r.at(r.url)
	var first sync.Once
	bus := own.AtomicWorker(async.Config{}, func(ctx context.Context, _ int) error {
		exec := func(statement string) error {
			_, err := backend.DB().ExecContext(ctx, statement)
			return err
		}
		first.Do(func() { _ = r.loseADeadlock(exec) })
		return exec("UPDATE accounts SET n = n + 100 WHERE id = 1")
	})
	r.Must(testjobs.NewAtomicProducer(bus).Do(r.Context(), 1))
	r.Eventually("it is done", func() bool { return r.rows() == "0" })
	if r.sql("SELECT sum(n) FROM accounts") != "100" {
		r.Errorf("the accounts have %s", r.sql("SELECT sum(n) FROM accounts"))
	}
}

// Its end sets a done mark, in the commit that removes its row.
func aTxCommandIsRejectedAfterACrash(r rig) {
	own, _ := r.at(r.url)
	r.Must(testjobs.NewFlowProducer(own.Bus(async.Config{})).OrderedTx(r.Context(), "a", 1))
	r.sql("UPDATE asyncgen_messages SET token = 1")
	own.FlowWorker(async.Config{}, func(context.Context, string, int) error { return testjobs.ErrDeclined })
	r.Eventually("it has ended", func() bool { return r.rows() == "0" })
}

func anEarlyCommitEndsAllCallsOfARun(r rig) {
	r.sql("CREATE TABLE writes (n int)")
	own, _ := r.at(r.url)
	ctx, bus := r.Context(), own.Bus(async.Config{})
	var mended atomic.Bool
	r.Must(testjobs.RegisterBulk(bus, testjobs.Gathered(func(ctx context.Context, _ string, docs ...int) error {
		tx, _ := mysql.TxFrom(ctx)
		for _, n := range docs {
			r.exec(tx, fmt.Sprint("INSERT INTO writes VALUES (", n, ")"))
		}
		if mended.Load() {
			return nil
		}
		return tx.Commit()
	})))
	for _, n := range []int{1, 20, 300} {
		r.Must(testjobs.NewBulkProducer(bus).Booked(ctx, "a", n))
	}
	time.Sleep(200 * time.Millisecond)
	r.Must(bus.Start(ctx))
	r.AwaitDead(bus, 3)
	if sum := r.sql("SELECT sum(n) FROM writes"); sum != "321" {
		r.Errorf("the writes add up to %s", sum)
	}
	mended.Store(true)
	_, err := bus.DeadLetters().ReplayCommand(ctx, "booked")
	r.Must(err)
	r.Eventually("the replays have run", func() bool {
		return r.sql("SELECT sum(n) FROM writes") == "642" && r.rows() == "0"
	})
}

// A second try would repeat the first write, and success would hide that the second is lost.
func anEarlyCommitIsADeadLetter(r rig) {
	r.sql("CREATE TABLE writes (n int); CREATE TABLE other (n int)")
	own, _ := r.at(r.url)
	var mended atomic.Bool
	bus := own.AtomicWorker(async.Config{}, func(ctx context.Context, n int) error {
		tx, _ := mysql.TxFrom(ctx)
		_, err := tx.ExecContext(ctx, "INSERT INTO writes VALUES (?)", n)
		switch {
		case err != nil || mended.Load():
			return err
		case n == 1:
			return tx.Commit()
		}
		r.exec(tx, "TRUNCATE other")
		r.exec(tx, "INSERT INTO writes VALUES (4000)")
		return map[int]error{300: errors.New("again")}[n]
	})
	for _, n := range []int{1, 20, 300} {
		r.Must(testjobs.NewAtomicProducer(bus).Do(r.Context(), n))
	}
	r.AwaitDead(bus, 3)
	page, err := bus.DeadLetters().List(r.Context(), async.DeadQuery{})
	r.Must(err)
	for _, letter := range page.Letters {
		if letter.Attempts != 1 || !strings.Contains(letter.Error, "committed a part of its transaction") {
			r.Errorf("the dead letter is %+v", letter)
		}
	}
	if sum := r.sql("SELECT sum(n) FROM writes"); sum != "321" {
		r.Errorf("the writes add up to %s", sum)
	}
	mended.Store(true)
	_, err = bus.DeadLetters().ReplayCommand(r.Context(), "tx.do")
	r.Must(err)
	r.Eventually("the replays have run", func() bool {
		return r.sql("SELECT sum(n) FROM writes") == "642" && r.rows() == "0"
	})

	tx, ctx := r.begin(r.url)
	r.exec(tx, "DROP TABLE other")
	r.expectError(own.Producer().Do(ctx, 1), "the server has ended the transaction")
}

func twoTransactionsCancelOneCommand(r rig) {
	bus, pool := r.Bus(async.Config{}), r.pool(r.url)
	for range 20 {
		r.Must(async.Send(r.Context(), bus, testjobs.JobsDoCommand{}))
		var both sync.WaitGroup
		for range 2 {
			tx, err := pool.BeginTx(r.Context(), nil)
			r.Must(err)
			both.Go(func() {
				_, err := bus.Backlog().Cancel(mysql.WithTx(r.Context(), tx), async.BacklogQuery{Command: "do"})
				if err = errors.Join(err, tx.Commit()); err != nil {
					r.Error(err)
				}
			})
		}
		both.Wait()
	}
	r.expectJobs()
}

// Under REPEATABLE READ, MySQL locks the gap that the undone row leaves.
func anUndoneSendLosesNoOther(r rig) {
	r.sql("CREATE TABLE orders (id int)")
	jobs, pool := testjobs.NewJobsProducer(r.Bus(async.Config{SendTimeout: time.Minute})), r.pool(r.url)
	for n, level := range []sql.IsolationLevel{sql.LevelReadCommitted, sql.LevelRepeatableRead} {
		tx, err := pool.BeginTx(r.Context(), &sql.TxOptions{Isolation: level})
		r.Must(err)
		r.exec(tx, "INSERT INTO orders VALUES (1)")
		r.exec(tx, "SAVEPOINT mine")
		r.Must(jobs.Do(mysql.WithTx(r.Context(), tx), 99))
		r.exec(tx, "ROLLBACK TO mine")
		sent := make(chan error, 1)
		go func() { sent <- jobs.Do(r.Context(), n) }()
		if level == sql.LevelReadCommitted {
			r.Must(errors.Join(<-sent, tx.Commit()))
		} else {
			// This outlasts one wait for the lock.
			time.Sleep(1500 * time.Millisecond)
			r.Must(errors.Join(tx.Commit(), <-sent))
		}
	}
	r.expectJobs(0, 1)
}

// A savepoint replaces any other of its name.
func savepoints(r rig) {
	own, backend := r.at(r.url)
	jobs, db, undo := own.Producer(), backend.DB(), errors.New("undo")
	r.Must(db.InTx(r.Context(), func(outer context.Context) error {
		for n, verdict := range []error{undo, nil} {
			if err := db.InTx(outer, func(ctx context.Context) error {
				return errors.Join(jobs.Do(ctx, 10*n), db.InTx(outer, func(ctx context.Context) error {
					return jobs.Do(async.With(ctx, async.Dedupe("k")), 10*n+1)
				}), verdict)
			}); !errors.Is(err, verdict) {
				return err
			}
		}
		return nil
	}))
	r.expectJobs(10, 11)
}

// The pool has one connection, which the method holds while the queue goes on, and gets back as it was.
func ownPool(r rig) {
	ctx, pool := r.Context(), r.pool(r.url+"?innodb_lock_wait_timeout=77")
	r.sql("CREATE TABLE seen (n int)")
	pool.SetMaxOpenConns(1)
	backend, err := mysql.FromDB(ctx, pool)
	r.Must(err)
	own := r.Sharing(backend)
	jobs := own.Producer()
	bus := own.AtomicWorker(async.Config{}, func(inTx context.Context, n int) error {
		tx, ok := mysql.TxFrom(inTx)
		if !ok {
			return nil
		}
		_, err := tx.ExecContext(inTx, "INSERT INTO seen VALUES (?)", n)
		_, failure := jobs.Ask(ctx, n)
		return errors.Join(err, failure, map[int]error{1: testjobs.ErrDeclined}[n])
	})
	for _, n := range []int{1, 20} {
		if _, err := testjobs.NewAtomicProducer(bus).Ask(ctx, n); (err == nil) != (n == 20) {
			r.Errorf("job %d gave %v", n, err)
		}
	}
	r.Must(errors.Join(bus.Close(), backend.Close()))
	var state string
	r.Must(backend.DB().QueryRowContext(ctx,
		"SELECT concat_ws(' ', sum(n), @@autocommit + 0, @@innodb_lock_wait_timeout) FROM seen").Scan(&state))
	if stats := pool.Stats(); state != "20 1 77" || stats.MaxOpenConnections != 1 || stats.OpenConnections != 1 {
		r.Errorf("the sum, autocommit and the lock timeout are %s, and the pool is %+v", state, stats)
	}
	_, err = mysql.FromDB(ctx, nil)
	r.expectError(err, "nil")
}
