package postgres_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
	"github.com/asyncgen/asyncgen/runtime/postgres"
)

func TestMain(m *testing.M) { backendtest.Main(m, open) }

func open(ctx context.Context, address string) (async.Backend, error) {
	url, lease := backendtest.WithLease(address)
	return postgres.Open(ctx, url, postgres.WithLease(lease), func(s *sqlq.Settings) {
		if lease == backendtest.LongLease {
			s.RenewEvery = backendtest.QuickRenewal
		}
	})
}

// rig is a test's queue in a database of its own.
type rig struct {
	*backendtest.Rig
	server *testserver.Postgres
	url    string
}

func TestPostgreSQL(t *testing.T) {
	t.Parallel()
	testServer(t, testserver.SharedPostgreSQL(t))
}

func TestPostgreSQLStops(t *testing.T) {
	t.Parallel()
	testStops(t, testserver.PostgreSQL(t))
}

func TestOldestPostgreSQL(t *testing.T) {
	server := testserver.OldestPostgreSQL(t)
	t.Run("Running", func(t *testing.T) { testServer(t, server) })
	testStops(t, server)
}

func newRig(t *testing.T, server *testserver.Postgres) rig {
	url := server.Database(t)
	return rig{backendtest.NewRig(t, backendtest.At(url, open)), server, url}
}

func testServer(t *testing.T, server *testserver.Postgres) {
	t.Run("Contract", func(t *testing.T) {
		t.Parallel()
		backendtest.DatabaseOn(server, open).RunContract(t)
	})
	for name, test := range map[string]func(rig){
		"ALargeBatchLoopsOverRows":               aLargeBatchLoopsOverRows,
		"CallersTransactions":                    callersTransactions,
		"OpenTransactions":                       openTransactions,
		"OwnPool":                                ownPool,
		"SQLDBPassesTheSuite":                    sqlDBPassesTheSuite,
		"MethodsBeginOnSQLDB":                    methodsBeginOnSQLDB,
		"SilentSQLDB":                            silentSQLDB,
		"SlowTxOnSQLDB":                          slowTxOnSQLDB,
		"Pooler":                                 pooler,
		"PoolerInExecMode":                       poolerInExecMode,
		"URLsOfLibPQ":                            urlsOfLibPQ,
		"ReadOnlyConnections":                    readOnlyConnections,
		"FromRevision1":                          fromRevision1,
		"Migrations":                             migrations,
		"Version1":                               fixture("version1", backendtest.ReadFixture),
		"Release2":                               fixture("release2", backendtest.ReadSecondFixture),
		"Release3":                               fixture("release3", backendtest.ReadThirdFixture),
		"Plans":                                  plans,
		"NoticesComeFromOutside":                 noticesComeFromOutside,
		"ABusyWorkerVacuums":                     aBusyWorkerVacuums,
		"OnlyTheOwnerVacuums":                    onlyTheOwnerVacuums,
		"ALateCommitJoinsItsSequence":            aLateCommitJoinsItsSequence,
		"ADelayedCommandJoinsItsSequence":        aDelayedCommandJoinsItsSequence,
		"AForeignRowJoinsItsSequence":            aForeignRowJoinsItsSequence,
		"TheNumbersStartAgain":                   theNumbersStartAgain,
		"ASequenceBehindASnapshot":               aSequenceBehindASnapshot,
		"AWaiterKeepsToItsSequence":              aWaiterKeepsToItsSequence,
		"ADesertedCallGivesUpItsPlace":           aDesertedCallGivesUpItsPlace,
		"AnUnknownCommandHoldsOnlyWhatFollowsIt": anUnknownCommandHoldsOnlyWhatFollowsIt,
		"AStreamOfDuplicatesStarvesNone":         aStreamOfDuplicatesStarvesNone,
		"Schemas":                                schemas,
		"CommitsAreSynced":                       commitsAreSynced,
		"AFailedTransactionDoesNotCommit":        aFailedTransactionDoesNotCommit,
		"DedupeUnderRepeatableRead":              dedupeUnderRepeatableRead,
		"LockedRows":                             lockedRows,
		"LockedTable":                            lockedTable,
		"LostLease":                              lostLease,
		"SilentConnections":                      silentConnections,
		"FrozenWorker":                           frozenWorker,
		"SlowTx":                                 slowTx,
		"LockTimeout":                            lockTimeout,
		"ReadOnlyAndBack":                        readOnlyAndBack,
		"TheClockGoesBack":                       theClockGoesBack,
		"FrozenWhileItReads":                     frozenWhileItReads,
		"FullDisk":                               fullDisk,
		"OutageLog":                              outageLog,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newRig(t, server))
		})
	}
}

func testStops(t *testing.T, server *testserver.Postgres) {
	backendtest.DatabaseOn(server, open).RunKills(t, backendtest.Restarting(server.Server))
	t.Run("Frozen", func(t *testing.T) { newRig(t, server).CloseBesideAFrozenServer(server.Server) })
	t.Run("Down", func(t *testing.T) { down(newRig(t, server)) })
}

func TestATimerThroughRestarts(t *testing.T) {
	testserver.Long(t)
	t.Parallel()
	url := testserver.SharedPostgreSQL(t).Database(t)
	backendtest.NewFleet(backendtest.NewRig(t, backendtest.At(url, open)), url).TickThroughRestarts()
}

func (r rig) begin(url string) pgx.Tx {
	r.Helper()
	tx, err := r.connect(url).BeginTx(r.Context(), pgx.TxOptions{IsoLevel: pgx.RepeatableRead})
	r.Must(err)
	return tx
}

func (r rig) expectError(err error, part string) {
	r.Helper()
	if err == nil || !strings.Contains(err.Error(), part) || errors.Is(err, async.ErrMayRun) ||
		strings.Contains(err.Error(), "hunter2") {
		r.Errorf("got %v, want a refusal with %q", err, part)
	}
}

func callersTransactions(r rig) {
	ctx, jobs, bus := r.Context(), r.Producer(), r.Bus(async.Config{})
	db := openSQLDB(r, r.url)
	for n, commit := range []bool{false, true} {
		tx := r.begin(r.url)
		std, err := db.BeginTx(ctx, nil)
		r.Must(err)
		r.Must(errors.Join(jobs.Do(postgres.WithTx(ctx, tx), n),
			jobs.Do(async.With(postgres.WithSQLTx(ctx, std), async.Dedupe("k")), 10*n),
			async.SendAll(postgres.WithSQLTx(ctx, std), bus, []testjobs.JobsTextCommand{
				{N: 20 * n, Text: `"{\,}' ü`}, {N: 30 * n},
			})))
		if commit {
			r.Must(errors.Join(tx.Commit(ctx), std.Commit()))
		} else {
			r.Must(errors.Join(tx.Rollback(ctx), std.Rollback()))
		}
	}
	record, tries := backendtest.Record(nil)
	r.Worker(async.Config{Workers: 1}, record)
	for _, want := range []int{1, 10, 20, 30} {
		if try := backendtest.Receive(r, tries); try.N != want {
			r.Errorf("job %d ran, where %d was next", try.N, want)
		}
	}

	empty, copied := r.server.Database(r), r.server.Database(r)
	r.server.SQL(r, copied, r.server.Tool(r, "", "pg_dump", r.url))
	for _, url := range []string{empty, copied} {
		r.expectError(jobs.Do(postgres.WithTx(ctx, r.begin(url)), 2), "another database")
		r.expectError(async.SendAll(postgres.WithTx(ctx, r.begin(url)), bus, backendtest.Jobs(0, 2)),
			"another database")
	}
	r.expectError(jobs.Do(postgres.WithTx(ctx, nil), 2), "transaction")
}

// The transaction cannot see what was staged outside it, and its connection is busy while the members are added.
func aLargeBatchLoopsOverRows(r rig) {
	record, tries := backendtest.Record(nil)
	bus, tx := r.Worker(async.Config{}, record), r.begin(r.url)
	_, err := tx.Exec(r.Context(), "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
	r.Must(err)
	id := r.Batch(postgres.WithTx(r.Context(), tx), bus, func(ctx context.Context) error {
		var n int
		rows, _ := tx.Query(ctx, "SELECT generate_series(1, 20)")
		_, err := pgx.ForEachRow(rows, []any{&n}, func() error {
			return backendtest.AddLarge(ctx, testjobs.NewJobsProducer(bus), n, n+1)
		})
		return err
	})
	r.Must(tx.Commit(r.Context()))
	if ran := r.AwaitThen(tries, id); ran != 20 {
		r.Errorf("%d members ran", ran)
	}
}

// One transaction holds a snapshot, a command and a dedupe key, and a call waits for that key.
func openTransactions(r rig) {
	ctx, jobs := r.Context(), r.Producer()
	record, tries := backendtest.Record(nil)
	r.Worker(async.Config{}, record)
	tx, keyed := r.begin(r.url), async.With(ctx, async.Dedupe("k"))
	r.Must(jobs.Do(postgres.WithTx(keyed, tx), -1))
	repeated := make(chan error, 8)
	for range cap(repeated) {
		go func() {
			ctx, cancel := context.WithTimeout(keyed, time.Minute)
			defer cancel()
			repeated <- jobs.Do(ctx, -1)
		}()
	}
	r.SendAll(ctx, jobs, 0, 2000, 16)
	for range 2000 {
		if backendtest.Receive(r, tries).N < 0 {
			r.Fatal("a command ran before its transaction committed")
		}
	}
	r.Must(tx.Commit(ctx))
	for range cap(repeated) {
		r.Must(<-repeated)
	}
	if backendtest.Receive(r, tries).N != -1 || len(tries) > 0 {
		r.Error("the transaction's command did not run once")
	}
}

func ownPool(r rig) {
	ctx := r.Context()
	r.server.SQL(r, r.url, "CREATE SCHEMA shop; CREATE TABLE shop.seen (n int)")
	pool, err := pgxpool.New(ctx, r.url+"?pool_max_conns=1&search_path=shop")
	r.Must(err)
	defer pool.Close()
	backend, err := postgres.FromPool(ctx, pool)
	r.Must(err)
	r.Open = func(testing.TB) async.Backend { return backend }
	db := backend.DB()
	bus := r.AtomicWorker(async.Config{}, func(ctx context.Context, n int) error {
		batch := new(pgx.Batch)
		batch.Queue("INSERT INTO seen VALUES ($1)", n)
		_, err := db.CopyFrom(ctx, pgx.Identifier{"seen"}, []string{"n"}, pgx.CopyFromRows([][]any{{n}}))
		if _, ok := postgres.TxFrom(ctx); !ok || n == 1 {
			err = testjobs.ErrDeclined
		}
		return errors.Join(db.SendBatch(ctx, batch).Close(), err)
	})
	for _, n := range []int{1, 20} {
		if _, err := testjobs.NewAtomicProducer(bus).Ask(ctx, n); (err == nil) != (n == 20) {
			r.Errorf("job %d gave %v", n, err)
		}
	}
	var sum int
	r.Must(db.QueryRow(ctx, "SELECT sum(n) FROM seen").Scan(&sum))
	if sum != 40 {
		r.Errorf("the sum is %d", sum)
	}
	r.Must(errors.Join(bus.Close(), backend.Close(), pool.Ping(ctx)))
	r.server.SQL(r, r.url, "SELECT FROM shop.asyncgen_messages")
}

func pooler(r rig) {
	// This PgBouncer does not carry prepared statements.
	pooled := backendtest.At(r.server.Pooler(r, r.url), open)
	if testserver.IsLong() {
		backendtest.RunContract(r.TB.(*testing.T), pooled, nil)
	}
	backend := pooled(r).(*postgres.Backend)
	r.Sharing(backend).RunEveryStatement(backend.DB().InTx, nil)
}

func poolerInExecMode(r rig) {
	own, backend := r.at(r.server.Pooler(r, r.url) + "?default_query_exec_mode=exec")
	own.RunEveryStatement(backend.DB().InTx, nil)
}

func urlsOfLibPQ(r rig) {
	_, backend := r.at(
		r.url + "?binary_parameters=yes&disable_prepared_binary_result=yes&fallback_application_name=shop")
	var name string
	var prepared bool
	r.Must(backend.DB().QueryRow(r.Context(), `SELECT current_setting('application_name'), `+
		`EXISTS (SELECT FROM pg_prepared_statements)`).Scan(&name, &prepared))
	if name != "shop" || !prepared {
		r.Errorf("the application is called %q; with no pooler, its statements are prepared: %v", name, prepared)
	}
}

// Connections that were made before a promotion may stay read-only, and the queue's own may not be among them.
func readOnlyConnections(r rig) {
	ctx := r.Context()
	_, backend := r.at(r.url + "?pool_max_conns=1")
	_, err := backend.DB().Exec(ctx, "CREATE TABLE booked (n int); SET default_transaction_read_only = on")
	r.Must(err)
	r.Must(backend.DB().InTx(ctx, func(ctx context.Context) error {
		_, err := backend.DB().Exec(ctx, "INSERT INTO booked VALUES (1)")
		return err
	}))
}

func (r rig) load(fixture string) {
	script, err := os.ReadFile("testdata/" + fixture + ".sql")
	r.Must(err)
	r.server.SQL(r, r.url, string(script))
}

func fromRevision1(r rig) {
	ctx := r.Context()
	r.load("version1")
	_, err := postgres.Open(ctx, r.url, postgres.WithoutMigrations())
	r.expectError(err, "postgres.MigrationSQL(1)")
	r.server.SQL(r, r.url, "CREATE ROLE "+r.Queue+" LOGIN; GRANT ALL ON ALL TABLES IN SCHEMA public TO "+r.Queue)
	_, err = postgres.Open(ctx, r.url+"?user="+strings.ToLower(r.Queue))
	r.expectError(err, "have their owner apply the SQL of postgres.MigrationSQL(1)")

	// The migration waits for this transaction, and is given up.
	writer := r.begin(r.url)
	_, err = writer.Exec(ctx, "DELETE FROM asyncgen_messages WHERE false")
	r.Must(err)
	_, err = postgres.Open(ctx, r.url+"?lock_timeout=100ms")
	r.expectError(err, "lock timeout")
	r.Must(writer.Rollback(ctx))

	backendtest.ReadFixture(r.TB.(*testing.T), r.Open)
	// The role that could use the earlier tables can use the new ones.
	guest, _ := r.at(r.url + "?user=" + strings.ToLower(r.Queue))
	guest.RunEveryStatement(func(ctx context.Context, fn func(context.Context) error) error { return fn(ctx) }, nil)
}

func migrations(r rig) {
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			backend, err := postgres.Open(r.Context(), r.url+"?default_transaction_isolation=serializable")
			if err == nil {
				err = backend.Close()
			}
			if err != nil {
				r.Error(err)
			}
		})
	}
	wg.Wait()
	r.server.SQL(r, r.url, "UPDATE asyncgen_schema SET version = 99")
	_, err := postgres.Open(r.Context(), r.url)
	r.expectError(err, "schema version 99")

	url := r.server.Database(r)
	_, err = postgres.Open(r.Context(), url, postgres.WithoutMigrations())
	r.expectError(err, "postgres.MigrationSQL(0)")
	r.server.SQL(r, url, postgres.MigrationSQL(0))
	backend, err := postgres.Open(r.Context(), url, postgres.WithoutMigrations())
	r.Must(err)
	r.Must(errors.Join(backend.Close(), backend.Close()))
}

// The test reads a dump of the fixture, restored to another database.
func fixture(name string, read func(*testing.T, backendtest.Opener)) func(rig) {
	return func(r rig) {
		first := rig{r.Rig, r.server, r.server.Database(r)}
		first.load(name)
		r.server.SQL(r, r.url, r.server.Tool(r, "", "pg_dump", first.url))
		read(r.TB.(*testing.T), r.Open)
	}
}

func down(r rig) {
	r.OutlastAServerThatIsDown(r.server.Server, func() {
		for url, part := range map[string]string{
			strings.Replace(r.url, "test@", "test:hunter2@", 1): "refused",
			"postgres://test:hunter2/x@%":                       "cannot be read",
		} {
			_, err := postgres.Open(r.Context(), url)
			r.expectError(err, part)
		}
	})
}
