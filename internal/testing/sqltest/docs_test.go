package sqltest

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/internal/testing/testmod"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// printed returns the SQL that a page has for a database.
func printed(t *testing.T, page string, s site) string {
	scheme, _, _ := strings.Cut(s.database, ":")
	found := regexp.MustCompile("(?is)```sql\n(-- " + scheme + ".*?)```").
		FindStringSubmatch(testmod.Checkout(t).Read("docs/" + page))
	if found == nil {
		t.Fatalf("%s has no SQL for %s", page, scheme)
	}
	return found[1]
}

const printedID = "5b1f0c0e-8c1d-4f0a-9d57-0a6f3f1b2c44"

func TestAnotherLanguageSendsAsTheDocsSay(t *testing.T) {
	t.Parallel()
	onDatabases(t, func(t *testing.T, fresh func(testing.TB) site) {
		t.Run("AsPrinted", func(t *testing.T) { sendsAsPrinted(t, fresh(t)) })
		t.Run("WithNoDueTime", func(t *testing.T) { sendsWithNoDueTime(t, fresh(t)) })
		t.Run("WithAKey", func(t *testing.T) { sendsWithAKey(t, fresh(t)) })
	})
}

func sendsAsPrinted(t *testing.T, s site) {
	type tenantKey struct{}
	r, p := s.rig(t)
	r.Queue = "shop"
	ctx, statement, ran := t.Context(), printed(t, "wire-format.md", s), make(chan string, 10)
	bus := r.Bus(async.Config{Workers: 1, ContextValues: []async.ContextValue{{
		Name: "tenant",
		Get:  func(context.Context) (string, bool) { return "", false },
		Set: func(ctx context.Context, value string) context.Context {
			return context.WithValue(ctx, tenantKey{}, value)
		},
	}}})
	mailer := NewMailerCommands(bus)
	delayed := strings.NewReplacer(printedID, "delayed", "'shop', ", "'shop', 3600000000 + ").Replace(statement)
	r.Must(errors.Join(
		mailer.Send(ctx, "before", ""),
		p.db.Exec(ctx, delayed),
		p.db.Exec(ctx, statement),
		mailer.Send(ctx, "after", ""),
	))
	// It takes its place among the others, and is found as they are.
	r.Eventually("it is found", func() bool {
		n, err := bus.Backlog().Count(ctx, async.BacklogQuery{ID: printedID, Command: "mail.Mailer.Send"})
		r.Must(err)
		return n == 1
	})
	r.Must(errors.Join(RegisterMailer(bus, Mailer(func(ctx context.Context, to, subject string) error {
		info, _ := async.InfoFrom(ctx)
		ran <- fmt.Sprintln(to, subject, ctx.Value(tenantKey{}), info.ID == printedID)
		return nil
	})), bus.Start(ctx)))
	for _, want := range []string{
		"before  <nil> false\n",
		"zoë@example.com Say \"hello\" acme true\n",
		"after  <nil> false\n",
	} {
		if got := backendtest.Receive(t, ran); got != want {
			t.Errorf("ran %q, want %q", got, want)
		}
	}
	page, err := bus.Backlog().List(ctx, async.BacklogQuery{ID: "delayed"})
	r.Must(err)
	if len(page.Entries) != 1 || time.Until(page.Entries[0].DueAt).Round(time.Hour) != time.Hour {
		t.Errorf("the delayed one is %+v", page)
	}
}

func sendsWithNoDueTime(t *testing.T, s site) {
	r, p := s.rig(t)
	r.Must(r.Producer().Do(t.Context(), 1))
	r.Must(p.db.Exec(t.Context(), `INSERT INTO asyncgen_messages (topic, command, payload) VALUES ($1, $2, $3)`,
		r.Queue, []byte("do"), []byte(`{"n":2}`)))
	expectOnly(r, 1, 2)
}

// The first fails once, and those with its key wait for it.
func sendsWithAKey(t *testing.T, s site) {
	r, p := s.rig(t)
	r.Queue = "shop"
	ctx, bus, ran := t.Context(), r.Bus(async.Config{}), make(chan string, 10)
	for _, n := range "0123" {
		r.Must(p.db.Exec(ctx, strings.NewReplacer("Mailer.Send", "Mailer.Post", printedID, string(n), "Say", string(n)).
			Replace(printed(t, "wire-format.md", s))))
	}
	r.Must(errors.Join(RegisterMailer(bus, Mailer(func(ctx context.Context, _, subject string) error {
		ran <- subject[:1]
		if info, _ := async.InfoFrom(ctx); subject[0] == '0' && info.Attempt == 1 {
			return errors.New("busy")
		}
		return nil
	})), bus.Start(ctx)))
	for _, want := range "00123" {
		if got := backendtest.Receive(t, ran); got != string(want) {
			t.Fatalf("%s ran, where %c was next", got, want)
		}
	}
}

func TestTheGrantsInTheDocsAreEnough(t *testing.T) {
	t.Parallel()
	server := testserver.SharedPostgreSQL(t)
	owner := site{database: server.Database(t)}
	owner.rig(t)
	server.SQL(t, owner.database,
		"REVOKE ALL ON SCHEMA public FROM PUBLIC; CREATE ROLE shop;"+printed(t, "production.md", owner))

	r, p := site{database: owner.database + "?role=shop"}.rig(t)
	if p.count(r, `SELECT (current_user = 'shop')::int`) != 1 {
		t.Fatal("it has another role")
	}
	ctx, bus := t.Context(), r.Bus(async.Config{})
	r.Must(errors.Join(
		testjobs.RegisterFlow(bus, testjobs.Keyed(func(context.Context, string, int) error { return nil })),
		bus.Start(ctx),
	))
	ticket, err := async.Submit(ctx, bus, testjobs.FlowOrderedTxCommand{Key: "k"}, async.Dedupe("k"))
	r.Must(err)
	_, err = ticket.Wait(ctx)
	r.Must(err)
	ticket, err = async.Submit(ctx, bus, testjobs.FlowOrderedCommand{Key: "k"}, async.After(time.Hour))
	r.Must(err)
	r.Must(errors.Join(ticket.Cancel(ctx), bus.PauseQueue(ctx, "*")))
}
