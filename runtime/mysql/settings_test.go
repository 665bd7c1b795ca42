package mysql_test

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
	"github.com/asyncgen/asyncgen/runtime/mysql"
)

// setGlobal changes a setting of the server until the test ends, or restore is called.
func (r rig) setGlobal(name, value string) (restore func()) {
	old := r.sql("SELECT @@global." + name)
	if old == "OFF" {
		old = "0"
	}
	r.sql(fmt.Sprintf("SET GLOBAL %s = %s", name, value))
	restore = sync.OnceFunc(func() { r.sql(fmt.Sprintf("SET GLOBAL %s = %s", name, old)) })
	r.Cleanup(restore)
	return restore
}

// The sender's connections and the worker's differ in all that a DSN can set.
func oddSessions(r rig) {
	ctx, mode := r.Context(), "ANSI,NO_BACKSLASH_ESCAPES,PAD_CHAR_TO_FULL_LENGTH"
	if strings.Contains(r.sql("SELECT version()"), "MariaDB") {
		mode += ",EMPTY_STRING_IS_NULL"
	}
	east := r.url + "?" + url.Values{
		"time_zone":         {"'+13:00'"},
		"parseTime":         {"true"},
		"loc":               {"Pacific/Auckland"},
		"charset":           {"gbk"},
		"sql_mode":          {"'" + mode + "'"},
		"clientFoundRows":   {"true"},
		"interpolateParams": {"false"},
		"sql_safe_updates":  {"1"},
		"completion_type":   {"1"},
		"columnsWithAlias":  {"true"},
	}.Encode()
	west := r.url + "?" + url.Values{
		"time_zone":        {"'-11:00'"},
		"charset":          {"latin1"},
		"sql_mode":         {"''"},
		"autocommit":       {"0"},
		"sql_select_limit": {"1"},
	}.Encode()
	backend, err := mysql.FromDB(ctx, r.pool(east))
	r.Must(err)
	sender := r.Sharing(backend)
	sender.RunEveryStatement(backend.DB().InTx, nil)

	sender.Queue += "-late"
	worker, lax := r.at(west)
	worker.Queue = sender.Queue
	record, tries := backendtest.Record(nil)
	worker.AtomicWorker(async.Config{}, record)
	bus, began := sender.Bus(async.Config{}), time.Now()
	r.Must(backend.DB().InTx(ctx, func(ctx context.Context) error {
		return async.Send(ctx, bus, testjobs.AtomicDoCommand{}, async.After(time.Second))
	}))
	if took := backendtest.Receive(r, tries).At.Sub(began); took < time.Second {
		r.Errorf("it ran after %v", took)
	}

	// This holds what each escaping and each character set would trip over.
	text := make([]byte, 512)
	for i := range text {
		text[i] = []byte{0xbf, byte(i / 2)}[i%2]
	}
	publish := func(through *mysql.Backend, topic string) error {
		return through.DB().InTx(ctx, func(ctx context.Context) error {
			msg := message.NewMessage(string(text), text)
			msg.Metadata["?$1`"] = string(text)
			msg.SetContext(ctx)
			return through.Publish(topic, msg)
		})
	}
	r.Must(publish(backend, `tó'pic\`))
	messages, err := lax.Subscribe(ctx, `tó'pic\`)
	r.Must(err)
	got := backendtest.Receive(r, messages)
	if got.UUID != string(text) || string(got.Payload) != string(text) || got.Metadata["?$1`"] != string(text) {
		r.Errorf("got %+v", got)
	}
	// The lax session would cut these.
	r.expectError(publish(lax, strings.Repeat("t", 2000)), "over the limit of 1000")
	r.expectError(lax.DB().InTx(ctx, func(ctx context.Context) error {
		return lax.AsyncStore().Commit(ctx, driver.Write{
			Set: []driver.Record{{Key: strings.Repeat("k", 3000), Version: 1}},
		})
	}), "over the limit of 2700")
}

// The database's own collation takes each of these for the first.
func keysAreBytes(r rig) {
	r.sql("ALTER DATABASE CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci")
	ctx, names := r.Context(), []string{"key", "KEY", "key ", "kéy", "key\x00"}
	own, backend := r.at(r.url)
	record, tries := backendtest.Record(nil)
	bus := own.AtomicWorker(async.Config{}, record)
	for n, name := range names {
		// Its ID makes the key of the record which says that it is done.
		r.Publish(backend, name, fmt.Sprintf(`{"n":%d}`, n), "async-command", "tx.do")
		if try := backendtest.Receive(r, tries); try.N != n {
			r.Errorf("ran %+v", try)
		}
		r.Publish(backend, name, `{}`, "async-command", "do", "async-due",
			time.Now().Add(time.Hour).Format(time.RFC3339))
		r.Must(backend.Publish(name, message.NewMessage(name, nil)))
	}
	r.Eventually("the first are done", func() bool { return r.rows() == strconv.Itoa(2*len(names)) })
	for _, name := range names {
		if found := r.Backlog(bus, async.BacklogQuery{ID: name}); len(found) != 1 {
			r.Errorf("the ID %q finds %d", name, len(found))
		}
	}
	for i := range names {
		name := names[len(names)-1-i]
		messages, err := backend.Subscribe(ctx, name)
		r.Must(err)
		if backendtest.Receive(r, messages).UUID != name {
			r.Errorf("the topic %q had another's message", name)
		}
	}
}

func anOddName(r rig) {
	name := strings.TrimPrefix(r.url, r.server.URL+"/") + " `{now}$1?é'%s"
	r.sql("CREATE DATABASE `" + strings.ReplaceAll(name, "`", "``") + "`")
	own, backend := r.at(r.server.URL + "/" + url.PathEscape(name))
	own.RunEveryStatement(backend.DB().InTx, nil)
	_, err := mysql.Open(r.Context(), r.server.URL)
	r.expectError(err, "names no database")
}

func migrations(r rig) {
	ctx, script := r.Context(), strings.SplitAfter(mysql.MigrationSQL(0), ";\n")
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			backend, err := mysql.Open(ctx, r.url)
			if err == nil {
				err = backend.Close()
			}
			if err != nil {
				r.Error(err)
			}
		})
	}
	wg.Wait()
	if r.sql("SELECT version FROM asyncgen_schema") != "3" || mysql.MigrationSQL(3) != "" {
		r.Errorf("the versions are %q", r.sql("SELECT version FROM asyncgen_schema"))
	}
	r.sql("UPDATE asyncgen_schema SET version = 99")
	_, err := mysql.Open(ctx, r.url)
	r.expectError(err, "schema version 99")

	// A process has died after each of the statements, which commit by themselves.
	for done := range script {
		half := rig{r.Rig, r.server, r.server.Database(r)}
		half.sql("DO 1;" + strings.Join(script[:done], ""))
		backend, err := mysql.Open(ctx, half.url, mysql.WithoutMigrations())
		if done < len(script)-1 {
			r.expectError(err, "mysql.MigrationSQL(0)")
			backend, err = mysql.Open(ctx, testserver.DSN(half.url))
		}
		r.Must(err)
		r.Must(errors.Join(backend.Publish("topic", message.NewMessage("id", nil)), backend.Close(), backend.Close()))
	}
}

func fixture(name string, read func(*testing.T, backendtest.Opener)) func(rig) {
	return func(r rig) {
		script, err := os.ReadFile("testdata/" + name + ".sql")
		r.Must(err)
		r.sql(string(script))
		read(r.TB.(*testing.T), r.Open)
	}
}

// The server closes the application's idle connections, and also that of a method which is silent for too long.
func waitTimeout(r rig) {
	r.sql("CREATE TABLE writes (try int)")
	logger, logged := backendtest.LogLines()
	own, backend := r.at(r.url+"?wait_timeout=2", mysql.WithLogger(logger))
	bus := own.AtomicWorker(async.Config{}, func(ctx context.Context, n int) error {
		info, _ := async.InfoFrom(ctx)
		_, err := backend.DB().ExecContext(ctx, "INSERT INTO writes VALUES (?)", n+info.Attempt)
		if n == 10 && info.Attempt == 1 {
			time.Sleep(4 * time.Second)
		}
		return err
	})
	sender, _ := r.at(r.url, mysql.WithLogger(logger))
	jobs := testjobs.NewAtomicProducer(sender.Bus(async.Config{}))
	r.Must(jobs.Do(r.Context(), 10))
	// This is longer than the timeout of the backend's own sessions, too.
	time.Sleep(11 * time.Second)
	r.Must(jobs.Do(r.Context(), 20))
	r.Eventually("both are done", func() bool { return r.rows() == "0" })
	r.Must(r.Ready(bus))
	if r.sql("SELECT try FROM writes ORDER BY try") != "12\n21" {
		r.Errorf("these tries have written: %q", r.sql("SELECT try FROM writes"))
	}
	if len(logged) > 0 {
		r.Errorf("it logged %s", <-logged)
	}
}

func maxAllowedPacket(r rig) {
	r.setGlobal("max_allowed_packet", "1048576")
	own, backend := r.at(r.url)
	// Under the race detector, encoding these takes seconds.
	own.Patient = true
	ctx, bus := r.Context(), own.Bus(async.Config{})
	jobs, fits := testjobs.NewJobsProducer(bus), strings.Repeat("x", 500<<10)
	var callers sync.WaitGroup
	for n := range 20 {
		callers.Go(func() {
			if n%4 == 0 {
				err := jobs.Text(ctx, n, fits+fits)
				r.expectError(err, "max_allowed_packet is 1048576")
				if !errors.Is(err, async.ErrTooLarge) {
					r.Errorf("%v does not match ErrTooLarge", err)
				}
			} else if err := jobs.Text(ctx, n, fits); err != nil {
				r.Error(err)
			}
		})
	}
	callers.Wait()
	// The server would close the connection, and so end the transaction.
	r.Must(backend.DB().InTx(ctx, func(ctx context.Context) error {
		r.expectError(jobs.Text(ctx, 0, fits+fits), "max_allowed_packet")
		return async.SendAll(ctx, bus, []testjobs.JobsTextCommand{{Text: fits}, {}, {Text: fits}, {Text: fits}, {}})
	}))
	if r.rows() != "20" {
		r.Errorf("%s of 20 are stored", r.rows())
	}
	own.Worker(async.Config{}, func(context.Context, int) error { return nil })
	r.Eventually("all have run", func() bool { return r.rows() == "0" })
}

func readOnlyAndBack(r rig) {
	ctx := r.Context()
	r.sql("CREATE TABLE booked (n int); CREATE USER admin@'127.0.0.1'; GRANT ALL ON *.* TO admin@'127.0.0.1'")
	own, backend := r.at(r.url)
	book := func(ctx context.Context, n int) error {
		_, err := backend.DB().ExecContext(ctx, "INSERT INTO booked VALUES (?)", n)
		return err
	}
	record, tries := backendtest.Record(book)
	bus, empty := own.AtomicWorker(async.Config{SendTimeout: 500 * time.Millisecond}, record), r.server.Database(r)
	r.Must(r.Ready(bus))

	promote := r.setGlobal("read_only", "1")
	r.Eventually("it is not ready", func() bool { return strings.Contains(fmt.Sprint(r.Ready(bus)), "read-only") })
	r.expectError(testjobs.NewJobsProducer(bus).Do(ctx, 4000), "read-only")
	// The server would let this user write.
	admin, adminBackend := r.at(strings.Replace(r.url, "test@", "admin@", 1))
	r.expectError(async.Send(ctx, admin.Bus(async.Config{SendTimeout: 500 * time.Millisecond}),
		testjobs.JobsDoCommand{N: 4000}), "read-only")
	r.expectError(adminBackend.DB().InTx(ctx, func(context.Context) error { return nil }), "read-only")
	_, err := mysql.Open(ctx, empty)
	r.expectError(err, "read-only")

	promote()
	r.Must(backend.DB().InTx(ctx, func(ctx context.Context) error { return book(ctx, 1) }))
	patient, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	r.Must(errors.Join(testjobs.NewAtomicProducer(bus).Do(patient, 20), testjobs.NewJobsProducer(bus).Do(patient, 300)))
	r.Eventually("both have written", func() bool { return r.sql("SELECT sum(n) FROM booked") == "321" })
	r.Eventually("it is ready", func() bool { return r.Ready(bus) == nil })
	if len(tries) != 2 {
		r.Errorf("they took %d tries", len(tries))
	}
}

// Connections that were made before a promotion stay read-only, though read_only is off.
func readOnlyConnections(r rig) {
	ctx, pool := r.Context(), r.pool(r.url)
	r.sql("CREATE TABLE booked (n int)")
	backend, err := mysql.FromDB(ctx, pool)
	r.Must(err)
	book := func(ctx context.Context, n int) error {
		_, err := backend.DB().ExecContext(ctx, "INSERT INTO booked VALUES (?)", n)
		return err
	}
	fillPool := func() {
		for range 2 {
			conn, err := pool.Conn(ctx)
			r.Must(err)
			defer func() { r.Must(conn.Close()) }()
			_, err = conn.ExecContext(ctx, "SET SESSION TRANSACTION READ ONLY")
			r.Must(err)
		}
	}
	fillPool()
	r.Must(backend.DB().InTx(ctx, func(ctx context.Context) error { return book(ctx, 1) }))
	fillPool()
	record, tries := backendtest.Record(book)
	bus := r.Sharing(backend).AtomicWorker(async.Config{}, record)
	fillPool()
	r.Must(testjobs.NewAtomicProducer(bus).Do(ctx, 20))
	r.Eventually("the method has written", func() bool { return r.sql("SELECT sum(n) FROM booked") == "21" })
	if len(tries) != 1 {
		r.Errorf("it took %d tries", len(tries))
	}
}

func unsafeSettings(r rig) {
	logger, logged := backendtest.LogLines()
	r.at(r.url, mysql.WithLogger(logger))
	if len(logged) > 0 {
		r.Errorf("on a server that syncs, it logged %s", <-logged)
	}
	for setting, value := range map[string]string{"innodb_flush_log_at_trx_commit": "2", "sync_binlog": "0"} {
		restore := r.setGlobal(setting, value)
		r.at(r.url, mysql.WithLogger(logger))
		line := backendtest.Receive(r, logged)
		if !strings.Contains(line, "can lose commands") || !strings.Contains(line, setting+"="+value) {
			r.Errorf("it logged %s", line)
		}
		restore()
	}
	r.setGlobal("binlog_format", "STATEMENT")
	_, err := mysql.Open(r.Context(), r.url)
	r.expectError(err, "binlog_format")
}

// The tables were analysed while empty.
// The server counts the rows that it reads, which one scan would add all of the others to.
func noStatementScans(r rig) {
	const others = 100_000
	r.sql(mysql.MigrationSQL(0) + fmt.Sprintf(`ALTER TABLE asyncgen_messages STATS_AUTO_RECALC = 0;
		ALTER TABLE asyncgen_state STATS_AUTO_RECALC = 0;
		ANALYZE TABLE asyncgen_messages, asyncgen_state;
		CREATE TABLE n AS WITH RECURSIVE ids (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM ids WHERE n < 999) SELECT n
		FROM ids;
		INSERT INTO asyncgen_messages (topic, due, id, command, payload)
		SELECT 'other', a.n, concat(a.n, ' ', b.n), '', '' FROM n a, n b WHERE b.n < %d;
		INSERT INTO asyncgen_state SELECT concat(a.n, ' ', b.n), 1, 1e18, 0, '', '' FROM n a, n b WHERE b.n < %[1]d`,
		others/1000))
	reads := func() (sum int) {
		for line := range strings.Lines(r.sql("SHOW GLOBAL STATUS WHERE Variable_name IN ('Handler_read_next', " +
			"'Handler_read_prev', 'Handler_read_rnd_next', 'Handler_icp_attempts')")) {
			_, value, _ := strings.Cut(strings.TrimSpace(line), "|")
			n, err := strconv.Atoi(value)
			r.Must(err)
			sum += n
		}
		return sum
	}
	own, backend := r.at(r.url, func(s *sqlq.Settings) { s.RenewEvery = backendtest.QuickRenewal })
	before := reads()
	own.RunEveryStatement(backend.DB().InTx, nil)
	if read := reads() - before; read <= 0 || read > others/2 {
		r.Errorf("the server read %d rows", read)
	}
}
