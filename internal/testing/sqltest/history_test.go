package sqltest

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/backends"
	"github.com/asyncgen/asyncgen/runtime/postgres"
)

// dumped returns a rig whose store can be dumped.
func (s site) dumped(t testing.TB) (*backendtest.Rig, *process) {
	r, p := s.rig(t)
	if s.broker == "" {
		r.OpenStore = nil
	}
	r.Dump = func() string {
		tables := `SELECT name FROM sqlite_master WHERE type = 'table'`
		switch scheme, _, _ := strings.Cut(s.database, ":"); scheme {
		case "postgres":
			tables = `SELECT tablename::text FROM pg_tables WHERE schemaname = current_schema()`
		case "mysql":
			tables = `SHOW TABLES`
		}
		var dump strings.Builder
		for table := range strings.FieldsSeq(p.text(r, tables)) {
			dump.WriteString(p.text(r, `SELECT * FROM `+table))
		}
		return dump.String()
	}
	return r, p
}

// text returns a line for each row of a query, with the bytes of each value.
func (p *process) text(r *backendtest.Rig, query string) string {
	var text []byte
	add := func(values []any) {
		for _, value := range values {
			if data, ok := value.([]byte); ok {
				value = string(data)
			}
			text = fmt.Append(text, value, " ")
		}
		text = append(text, '\n')
	}
	if store, ok := p.store.(*postgres.Backend); ok {
		rows, err := store.DB().Query(r.Context(), query)
		r.Must(err)
		for rows.Next() {
			values, err := rows.Values()
			r.Must(err)
			add(values)
		}
		r.Must(rows.Err())
		return string(text)
	}
	rows, err := p.db.(stdDB).QueryContext(r.Context(), query)
	r.Must(err)
	defer func() { _ = rows.Close() }()
	columns, err := rows.Columns()
	r.Must(err)
	values, into := make([]any, len(columns)), make([]any, len(columns))
	for i := range values {
		into[i] = &values[i]
	}
	for rows.Next() {
		r.Must(rows.Scan(into...))
		add(values)
	}
	r.Must(rows.Err())
	return string(text)
}

func TestHistoryErasureAndCiphers(t *testing.T) {
	t.Parallel()
	run := func(t *testing.T, fresh func(testing.TB) site) {
		backendtest.RunStored(t, func(t *testing.T) *backendtest.Rig {
			r, _ := fresh(t).dumped(t)
			return r
		}, "history", "erasure", "encryption", "workflow", "progress", "gather", "expiry")
	}
	onDatabases(t, run)
	t.Run("RabbitMQ", func(t *testing.T) {
		testserver.Long(t)
		run(t, func(t testing.TB) site {
			return site{database: testserver.SharedPostgreSQL(t).Database(t), broker: testserver.SharedRabbitMQ(t)}
		})
	})
}

// TestErasingUnderKills kills the workers in the midst of each customer's commands, and erases those before any
// worker has seen what was left.
func TestErasingUnderKills(t *testing.T) {
	t.Parallel()
	onDatabases(t, func(t *testing.T, fresh func(testing.TB) site) {
		s, rounds := fresh(t), 2
		if testserver.IsLong() {
			rounds = 10
		}
		r, p := s.dumped(t)
		ctx, bus, journal := t.Context(), r.Bus(async.Config{}), filepath.Join(t.TempDir(), "journal")
		for round := range rounds {
			worker, customer := s.spawn(r, journal), fmt.Sprint("leaver", round)
			stop, sent := make(chan struct{}), make(chan error)
			go func() { sent <- sendUntil(ctx, bus, customer, stop) }()
			r.Eventually("commands are ending", func() bool {
				n, _ := bus.History().Count(ctx, async.HistoryQuery{Index: "customer", Key: customer})
				return n > 20+7*round
			})
			worker.Kill()
			close(stop)
			r.Must(<-sent)
			_, err := bus.Erase(ctx, "customer", customer)
			r.Must(err)
			r.ExpectErased("leaver")
			r.Must(p.db.Exec(ctx, backendtest.EndLeases))
		}

		s.spawn(r, journal)
		r.Must(async.Send(ctx, bus, testjobs.CustomersBookCommand{Customer: "stayer", Note: "room"}))
		r.History(bus, async.HistoryQuery{}, 1)
		r.Eventually("no row is left", func() bool { return p.count(r, `SELECT count(*) FROM asyncgen_messages`) == 0 })
		r.ExpectErased("leaver")
	})
}

func sendUntil(ctx context.Context, bus *async.Bus, customer string, stop <-chan struct{}) error {
	for n := 0; ; n++ {
		select {
		case <-stop:
			return nil
		default:
		}
		if err := backendtest.SendMixed(ctx, bus, customer, n); err != nil {
			return err
		}
	}
}

// TestABrokerGetsNothingPlain listens to all that RabbitMQ is sent: commands, delays, retries, dead letters,
// callbacks and replies.
func TestABrokerGetsNothingPlain(t *testing.T) {
	t.Parallel()
	const secret = 918273645
	type status = async.Status[struct{}]
	proxy := testserver.NewProxy(t, testserver.SharedRabbitMQ(t))
	for _, cfg := range []async.Config{{}, backendtest.WithKeys("a")} {
		r := backendtest.NewRig(
			t,
			backendtest.At(proxy.URL, func(ctx context.Context, url string) (async.Backend, error) {
				return backends.Open(ctx, url)
			}),
		)
		seen, ctx, told := proxy.Seek(fmt.Sprint(secret)), t.Context(), make(chan int, 2)
		bus := r.Bus(cfg)
		r.Must(errors.Join(testjobs.RegisterJobs(bus, testjobs.Func(func(ctx context.Context, _ int) error {
			if info, _ := async.InfoFrom(ctx); info.Command == "thrice" {
				return errors.New("broken")
			}
			return nil
		})), async.OnOutcome(bus, func(_ context.Context, cmd testjobs.JobsThriceCommand, _ status) error {
			told <- cmd.N
			return nil
		}), bus.Start(ctx)))
		jobs := testjobs.NewJobsProducer(r.Bus(cfg))
		r.Must(jobs.Thrice(async.With(ctx, async.After(10*time.Millisecond)), secret))
		// Twice this number starts with the secret.
		_, err := jobs.Ask(ctx, secret*5)
		r.Must(err)
		r.AwaitDead(bus, 1)
		page, err := bus.DeadLetters().List(ctx, async.DeadQuery{})
		r.Must(err)
		if letter := page.Letters[0]; backendtest.Receive(t, told) != secret || len(letter.Failures) != 3 ||
			string(letter.Payload) != fmt.Sprintf(`{"n":%d}`, secret) {
			t.Errorf("the dead letter is %+v", letter)
		}
		if seen() != (cfg.Cipher == nil) {
			t.Errorf("with the cipher %v, the broker has seen the secret: %t", cfg.Cipher != nil, seen())
		}
	}
}
