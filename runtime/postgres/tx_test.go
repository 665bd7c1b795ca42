package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/postgres"
)

// A transaction that notifies holds a lock of the whole server through its commit.
func noticesComeFromOutside(r rig) {
	ctx, jobs, listener := r.Context(), r.Producer(), r.connect(r.url)
	_, err := listener.Exec(ctx, "LISTEN asyncgen")
	r.Must(err)
	hear := func() *pgconn.Notification {
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		notice, err := listener.WaitForNotification(ctx)
		r.Must(err)
		return notice
	}
	for _, delay := range []time.Duration{0, 4 * time.Second} {
		tx := r.begin(r.url)
		r.Must(jobs.Do(async.With(postgres.WithTx(ctx, tx), async.After(delay)), 1))
		var due int64
		r.Must(errors.Join(
			tx.QueryRow(ctx, "SELECT due FROM asyncgen_messages ORDER BY seq DESC").Scan(&due),
			tx.Commit(ctx),
		))
		notice := hear()
		if notice.PID == tx.Conn().PgConn().PID() || !strings.HasPrefix(notice.Payload, fmt.Sprint(due, " ")) ||
			!strings.HasSuffix(notice.Payload, " "+r.Queue) {
			r.Errorf("the transaction of %d, with a row due at %d, gave %+v", tx.Conn().PgConn().PID(), due, notice)
		}
	}
	r.server.SQL(r, r.url, "INSERT INTO asyncgen_messages (topic, command, payload) VALUES ('foreign', '', '')")
	if notice := hear(); !strings.HasSuffix(notice.Payload, " 0 3 foreign") {
		r.Errorf("another program's insert gave %+v", notice)
	}
}

func schemas(r rig) {
	ctx, jobs := r.Context(), r.Producer()
	count := func(schema string) string {
		return r.server.SQL(r, r.url, "SELECT count(*) FROM "+pgx.Identifier{schema}.Sanitize()+".asyncgen_messages")
	}
	const odd = `Odd "{now}" 100%s $1`
	own, backend := r.at(r.url, postgres.WithSchema(odd))
	r.Must(backend.DB().InTx(ctx, func(ctx context.Context) error { return own.Producer().Do(ctx, 5) }))

	for _, path := range []string{"''", pgx.Identifier{odd}.Sanitize()} {
		tx := r.begin(r.url)
		_, err := tx.Exec(ctx, "SET LOCAL search_path = "+path)
		r.Must(errors.Join(err, jobs.Do(async.With(postgres.WithTx(ctx, tx), async.Dedupe(path)), 2), tx.Commit(ctx)))
	}

	r.server.SQL(r, r.url, "CREATE SCHEMA staging")
	_, err := postgres.Open(ctx, r.url+"?search_path=staging,public")
	r.expectError(err, `postgres.WithSchema("staging") for a queue of its own, or postgres.WithSchema("public")`)
	shared, _ := r.at(r.url+"?search_path=staging,public", postgres.WithSchema("public"))
	r.Must(shared.Producer().Do(ctx, 3))
	apart, _ := r.at(r.url+"?search_path=staging,public", postgres.WithSchema("staging"))
	r.Must(apart.Producer().Do(ctx, 4))
	// Now the first schema has tables too.
	apart, _ = r.at(r.url + "?search_path=staging,public")
	r.Must(apart.Producer().Do(ctx, 4))
	if got := count(odd) + count("public") + count("staging"); got != "132" {
		r.Errorf("the schemas have %s rows", got)
	}
	own.RunEveryStatement(backend.DB().InTx, nil)

	_, err = postgres.Open(ctx, r.url+"?search_path=nowhere")
	r.expectError(err, "WithSchema")
	_, err = postgres.Open(ctx, r.url, postgres.WithSchema(strings.Repeat("s", 64)))
	r.expectError(err, "63 bytes")
}

// A deferred trigger sees the setting that the commit will have.
func commitsAreSynced(r rig) {
	ctx := r.Context()
	r.Open(r)
	r.server.SQL(r, r.url, `CREATE TABLE commits (setting text);
		CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO commits
		VALUES (current_setting('synchronous_commit')); RETURN NULL; END $$;
		CREATE CONSTRAINT TRIGGER note AFTER INSERT OR UPDATE OR DELETE
		ON asyncgen_messages INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note();
		CREATE CONSTRAINT TRIGGER note AFTER INSERT OR UPDATE
		ON asyncgen_state INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note()`)
	for setting, want := range map[string]string{"off": "on", "remote_apply": "remote_apply"} {
		r.server.SQL(r, r.url, "DELETE FROM commits")
		url := r.url + "?synchronous_commit=" + setting
		other, _ := r.at(url, postgres.WithSQLDB(openSQLDB(r, url)))
		onSQLDB := other.AtomicWorker(async.Config{}, func(context.Context, int) error { return nil })
		_, err := testjobs.NewAtomicProducer(onSQLDB).Ask(ctx, 2)
		r.Must(errors.Join(err, onSQLDB.Close()))

		worker, backend := r.at(url)
		bus := worker.AtomicWorker(async.Config{}, func(context.Context, int) error { return nil })
		jobs := testjobs.NewAtomicProducer(bus)
		r.Must(backend.DB().InTx(ctx, func(ctx context.Context) error {
			_, err := backend.DB().Exec(ctx, "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE")
			return errors.Join(err, jobs.Do(ctx, 1))
		}))
		_, err = jobs.Ask(ctx, 2)
		r.Must(errors.Join(err, bus.Close(), backend.Close()))
		if got := r.server.SQL(r, r.url, "SELECT DISTINCT setting FROM commits"); got != want {
			r.Errorf("with %s, the commits had %q", setting, got)
		}
	}
}

func aFailedTransactionDoesNotCommit(r rig) {
	_, backend := r.at(r.url + "?pool_max_conns=1")
	for range 2 {
		err := backend.DB().InTx(r.Context(), func(ctx context.Context) error {
			_, _ = backend.DB().Exec(ctx, "SELECT 1/0")
			return nil
		})
		if !errors.Is(err, pgx.ErrTxCommitRollback) {
			r.Errorf("got %v", err)
		}
	}
}

func dedupeUnderRepeatableRead(r rig) {
	keyed, jobs := async.With(r.Context(), async.Dedupe("k")), r.Producer()
	tx := r.begin(r.url)
	_, err := tx.Exec(keyed, "SELECT 1")
	r.Must(errors.Join(err, jobs.Do(keyed, 1)))
	err = jobs.Do(postgres.WithTx(keyed, tx), 1)
	r.expectError(err, "retry the whole transaction")
	if cause, _ := errors.AsType[*pgconn.PgError](err); cause == nil || cause.Code != "40001" {
		r.Errorf("a loop that retries on 40001 would not see it in %v", err)
	}
	r.Must(tx.Rollback(keyed))

	tx = r.begin(r.url)
	var scans string
	r.Must(errors.Join(
		jobs.Do(postgres.WithTx(keyed, tx), 1),
		tx.QueryRow(keyed, "SHOW enable_seqscan").Scan(&scans),
		tx.Commit(keyed),
	))
	if r.rows() != "1" || scans != "on" {
		r.Errorf("the retry left %s rows, and enable_seqscan %s", r.rows(), scans)
	}
}
