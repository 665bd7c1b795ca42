package mysql_test

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"testing"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
	"github.com/asyncgen/asyncgen/runtime/mysql"
)

func TestMain(m *testing.M) { backendtest.Main(m, open) }

func open(ctx context.Context, address string) (async.Backend, error) {
	url, lease := backendtest.WithLease(address)
	return mysql.Open(ctx, url, mysql.WithLease(lease), func(s *sqlq.Settings) {
		if lease == backendtest.LongLease {
			s.RenewEvery = backendtest.QuickRenewal
		}
	})
}

// rig is a test's queue in a database of its own.
type rig struct {
	*backendtest.Rig
	server *testserver.MySQL
	url    string
}

func TestMariaDB(t *testing.T) {
	t.Parallel()
	server := testserver.SharedMariaDB(t)
	testServer(t, server)
	testFixtures(t, server)
}

func TestMariaDBAlone(t *testing.T) {
	t.Parallel()
	testAlone(t, testserver.MariaDB(t, "--log-bin", "--sync-binlog=1"))
}

func TestMySQL(t *testing.T) {
	t.Parallel()
	server := testserver.OracleMySQL(t)
	t.Run("Together", func(t *testing.T) {
		testServer(t, server)
		testFixtures(t, server)
	})
	testAlone(t, server)
}

// No release could create its tables on MySQL 8.0, and their dumps do not load there either.
func TestOldestMySQL(t *testing.T) {
	t.Parallel()
	server := testserver.OldestMySQL(t)
	t.Run("Together", func(t *testing.T) { testServer(t, server) })
	testAlone(t, server)
}

func newRig(t *testing.T, server *testserver.MySQL) rig {
	url := server.Database(t)
	return rig{backendtest.NewRig(t, backendtest.At(url, open)), server, url}
}

func testServer(t *testing.T, server *testserver.MySQL) {
	t.Run("Contract", func(t *testing.T) {
		t.Parallel()
		backendtest.DatabaseOn(server, open).RunContract(t)
	})
	for name, test := range map[string]func(rig){
		"CallersTransactions":              callersTransactions,
		"ASendLeavesNoTrace":               aSendLeavesNoTrace,
		"AnOpenTransactionLocksNoGap":      anOpenTransactionLocksNoGap,
		"WorkersAndTransactionsKeepApart":  workersAndTransactionsKeepApart,
		"ABusyWorkerHidesNoDelayedCommand": aBusyWorkerHidesNoDelayedCommand,
		"NothingWaitsForAnUncommittedSend": nothingWaitsForAnUncommittedSend,
		"ASnapshotHidesNoChange":           aSnapshotHidesNoChange,
		"ATransactionSteersItsOwnSends":    aTransactionSteersItsOwnSends,
		"ADeadlockEndsTheTransaction":      aDeadlockEndsTheTransaction,
		"TxMethodsSurviveDeadlocks":        txMethodsSurviveDeadlocks,
		"ATxCommandIsRejectedAfterACrash":  aTxCommandIsRejectedAfterACrash,
		"AnEarlyCommitIsADeadLetter":       anEarlyCommitIsADeadLetter,
		"AnEarlyCommitEndsAllCallsOfARun":  anEarlyCommitEndsAllCallsOfARun,
		"TwoTransactionsCancelOneCommand":  twoTransactionsCancelOneCommand,
		"AnUndoneSendLosesNoOther":         anUndoneSendLosesNoOther,
		"ARolledBackKeyDeadlocksNobody":    aRolledBackKeyDeadlocksNobody,
		"Savepoints":                       savepoints,
		"OwnPool":                          ownPool,
		"OddSessions":                      oddSessions,
		"KeysAreBytes":                     keysAreBytes,
		"AnOddName":                        anOddName,
		"Migrations":                       migrations,
		"WaitTimeout":                      waitTimeout,
		"LockedRows":                       lockedRows,
		"SilentConnections":                silentConnections,
		"FrozenWorker":                     frozenWorker,
		"SlowTx":                           slowTx,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newRig(t, server))
		})
	}
}

func testFixtures(t *testing.T, server *testserver.MySQL) {
	t.Run("Version1", func(t *testing.T) { fixture("version1", backendtest.ReadFixture)(newRig(t, server)) })
	t.Run("Release2", func(t *testing.T) { fixture("release2", backendtest.ReadSecondFixture)(newRig(t, server)) })
	t.Run("Release3", func(t *testing.T) { fixture("release3", backendtest.ReadThirdFixture)(newRig(t, server)) })
}

// testAlone has the tests that change or stop the whole server, or count all of its work.
func testAlone(t *testing.T, server *testserver.MySQL) {
	backendtest.DatabaseOn(server, open).RunKills(t, backendtest.Restarting(server.Server))
	t.Run("NoStatementScans", func(t *testing.T) { noStatementScans(newRig(t, server)) })
	t.Run("MaxAllowedPacket", func(t *testing.T) { maxAllowedPacket(newRig(t, server)) })
	t.Run("ReadOnlyAndBack", func(t *testing.T) { readOnlyAndBack(newRig(t, server)) })
	t.Run("ReadOnlyConnections", func(t *testing.T) { readOnlyConnections(newRig(t, server)) })
	t.Run("UnsafeSettings", func(t *testing.T) { unsafeSettings(newRig(t, server)) })
	t.Run("Frozen", func(t *testing.T) { newRig(t, server).CloseBesideAFrozenServer(server.Server) })
	t.Run("Down", func(t *testing.T) { down(newRig(t, server)) })
}

func TestAServerWithoutSkipLockedIsRefused(t *testing.T) {
	t.Parallel()
	_, err := mysql.Open(t.Context(), testserver.OldMySQL(t).Database(t))
	rig{Rig: backendtest.NewRig(t, nil)}.expectError(err, "of version 5.7.20, has no SKIP LOCKED")
}

func (r rig) expectError(err error, part string) {
	r.Helper()
	if err == nil || !strings.Contains(err.Error(), part) || errors.Is(err, async.ErrMayRun) ||
		strings.Contains(err.Error(), "hunter2") {
		r.Errorf("got %v, want a refusal with %q", err, part)
	}
}

// at returns a rig on the same queue whose buses share one backend.
func (r rig) at(url string, opts ...mysql.Option) (*backendtest.Rig, *mysql.Backend) {
	r.Helper()
	backend, err := mysql.Open(r.Context(), url, opts...)
	r.Must(err)
	return r.Sharing(backend), backend
}

func (r rig) sql(script string) string {
	r.Helper()
	return r.server.SQL(r, r.url, script)
}

func (r rig) rows() string { return r.sql("SELECT count(*) FROM asyncgen_messages") }

// pool returns one of an application's, with the driver's defaults.
func (r rig) pool(url string) *sql.DB {
	r.Helper()
	db, err := sql.Open("mysql", testserver.DSN(url))
	r.Must(err)
	r.Cleanup(func() { _ = db.Close() })
	return db
}

// begin returns a caller's transaction, at the server's default of REPEATABLE READ, and a context that has it.
func (r rig) begin(url string) (*sql.Tx, context.Context) {
	r.Helper()
	tx, err := r.pool(url).BeginTx(r.Context(), nil)
	r.Must(err)
	return tx, mysql.WithTx(r.Context(), tx)
}

func (r rig) exec(tx *sql.Tx, statement string) {
	r.Helper()
	_, err := tx.ExecContext(r.Context(), statement)
	r.Must(err)
}

func (r rig) number(tx *sql.Tx, query string) (n int) {
	r.Helper()
	r.Must(tx.QueryRowContext(r.Context(), query).Scan(&n))
	return n
}

// expectJobs runs what is queued, and checks that it is these jobs.
func (r rig) expectJobs(want ...int) {
	r.Helper()
	record, tries := backendtest.Record(nil)
	bus := r.Worker(async.Config{Workers: 1}, record)
	r.Must(r.Producer().Do(r.Context(), -1))
	for _, n := range append(want, -1) {
		if try := backendtest.Receive(r, tries); try.N != n {
			r.Fatalf("job %d ran, where %d was next", try.N, n)
		}
	}
	r.Must(bus.Close())
}
