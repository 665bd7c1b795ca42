package sqltest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// What happens to an order goes by its number.
const (
	signalledFirst = iota
	signalledMeanwhile
	signalledAtTheTimeout
	cancelledInTheCharge
	neverSignalled
	orderKinds
)

const orderTimeout = 300 * time.Millisecond

// orders is one process's build of a workflow. It writes into the journal what it is told, and which commands run.
type orders struct {
	*backendtest.Shop
	db      Database
	journal *os.File
	// isOld says that it has the old build, in which one step and one command have other names.
	isOld bool
}

// registerOrders takes the old build unless there is a file that asks for the new.
func registerOrders(bus *async.Bus, db Database, journal *os.File) error {
	_, err := os.Stat(journal.Name() + ".new")
	o := &orders{backendtest.NewShop(bus), db, journal, err != nil}
	return o.Register(o.place, o.task)
}

func (o *orders) note(key, fact string, value ...any) {
	_, _ = fmt.Fprintf(o.journal, "%s %s=%v\n", key, fact, value)
}

func (o *orders) notify(ctx context.Context, key string, n int) error {
	if o.isOld {
		return async.Send(ctx, o.Bus, backendtest.EarlierNotify{Key: key, N: n})
	}
	return o.Notify(ctx, key, n)
}

func (o *orders) look(ctx context.Context, key, name string) {
	drawn, err := async.Step(ctx, name, func(context.Context) (int, error) {
		time.Sleep(5 * time.Millisecond)
		return rand.Int(), nil
	})
	if !errors.Is(err, async.ErrCancelled) {
		o.note(key, name, drawn, err)
	}
}

func (o *orders) place(ctx context.Context, _ *backendtest.Shop, key string, n int) error {
	o.look(ctx, key, map[bool]string{true: "removed", false: "added"}[o.isOld])
	o.look(ctx, key, "kept")
	o.note(key, "greeted", o.notify(ctx, key, 0))
	charge, err := o.Charge(ctx, key, n)
	o.note(key, "charged", err)
	if err != nil {
		return err
	}
	timeout := orderTimeout
	if n%orderKinds < signalledAtTheTimeout {
		timeout = time.Hour
	}
	parcel, err := backendtest.AwaitPacked(ctx, key, timeout)
	o.note(key, "packed", parcel, err)
	if err == nil {
		return o.notify(ctx, key, 1)
	}
	return errors.Join(testjobs.ErrDeclined, o.Refund(context.WithoutCancel(ctx), key, charge/2))
}

func (o *orders) task(ctx context.Context, key string, n int) error {
	switch info, _ := async.InfoFrom(ctx); {
	case info.Command == "refund":
		return o.db.Exec(ctx, `INSERT INTO refunds VALUES ($1)`, n)
	case info.Command != "charge":
		o.note(key, fmt.Sprint("notice", n), info.ID)
	case n%orderKinds == cancelledInTheCharge:
		own := async.BacklogQuery{Command: "plan", Index: "key", Key: key}
		if _, err := o.Bus.Backlog().Cancel(ctx, own); err != nil {
			return async.Snooze(0)
		}
		fallthrough
	default:
		o.note(key, "charge", info.ID)
	}
	return nil
}

// TestWorkflowsSurviveKills has an old and a new build killed by turns. Each kill also ends the leases of the process
// that lives on.
func TestWorkflowsSurviveKills(t *testing.T) {
	t.Parallel()
	onDatabases(t, func(t *testing.T, fresh func(testing.TB) site) { fresh(t).killWorkflows(t) })
	t.Run("RabbitMQ", func(t *testing.T) {
		testserver.Long(t)
		t.Parallel()
		s := site{database: testserver.SharedPostgreSQL(t).Database(t), broker: testserver.SharedRabbitMQ(t)}
		s.killWorkflows(t)
	})
}

func (s site) killWorkflows(t *testing.T) {
	const perRound = 4 * orderKinds
	rounds := 2
	if testserver.IsLong() {
		rounds = 8
	}
	r, p := s.dumped(t)
	shop, journal := backendtest.NewShop(r.Bus(async.Config{})), filepath.Join(t.TempDir(), "journal")
	r.Must(p.db.Exec(t.Context(), `CREATE TABLE refunds (id int)`))
	spawn := func(build int) *testserver.Process {
		if build == 0 {
			r.Must(os.RemoveAll(journal + ".new"))
		} else {
			r.Must(os.WriteFile(journal+".new", nil, 0o600))
		}
		return s.spawn(r, journal)
	}
	workers := []*testserver.Process{spawn(0), nil}
	var tickets []*async.Ticket[int]
	var signals sync.WaitGroup
	for round := range rounds {
		before := len(lines(journal))
		for range perRound {
			tickets = append(tickets, placeOrder(r, shop, len(tickets), &signals))
		}
		r.Eventually("the workers are busy", func() bool { return len(lines(journal)) > before+30+10*round })
		if round == 0 {
			workers[1] = spawn(1)
		}
		workers[round%2].Kill()
		r.Must(p.db.Exec(t.Context(), backendtest.EndLeases))
		workers[round%2] = spawn(round % 2)
	}
	signals.Wait()
	for _, ticket := range tickets {
		r.Eventually("each workflow has ended", func() bool {
			status, err := ticket.Status(t.Context())
			// A person has to look at one that is cancelled soon after its last step was removed.
			if err == nil && status.State == async.StateDead && strings.Contains(status.Err.Error(), "not undone") {
				r.Must(shop.Bus.DeadLetters().Replay(t.Context(), ticket.ID()))
				return false
			}
			return err == nil && status.State.Final()
		})
	}
	r.Eventually("only signals are left", func() bool {
		return p.count(r, `SELECT count(*) FROM asyncgen_messages WHERE wait_key = ''`) == 0
	})
	facts := factsIn(t, journal)
	for n, ticket := range tickets {
		checkOrder(r, p, shop, n, ticket, facts)
	}
}

func placeOrder(r *backendtest.Rig, shop *backendtest.Shop, n int, signals *sync.WaitGroup) *async.Ticket[int] {
	key := fmt.Sprint("order", n)
	signal := func(after time.Duration) {
		time.Sleep(after)
		if err := shop.Packed(r.Context(), key, "box"); err != nil {
			r.Error(err)
		}
	}
	spread := time.Duration(n%20) * 10 * time.Millisecond
	switch n % orderKinds {
	case signalledFirst:
		signal(0)
	case signalledMeanwhile:
		signals.Go(func() { signal(spread) })
	case signalledAtTheTimeout:
		signals.Go(func() { signal(orderTimeout + 2*spread) })
	}
	return r.Launch(shop, key, n)
}

// factsIn fails if a workflow was told two things about a step, or a command was queued under two IDs.
func factsIn(t *testing.T, journal string) map[string]string {
	facts := map[string]string{}
	for _, line := range lines(journal) {
		fact, value, _ := strings.Cut(line, "=")
		if facts[fact] = cmp.Or(facts[fact], value); facts[fact] != value {
			t.Errorf("%s is both %s and %s", fact, facts[fact], value)
		}
	}
	return facts
}

func checkOrder(
	r *backendtest.Rig, p *process, shop *backendtest.Shop, n int, ticket *async.Ticket[int], facts map[string]string,
) {
	key := fmt.Sprint("order", n)
	status, err := ticket.Status(r.Context())
	r.Must(err)
	charges, err := shop.Bus.History().Count(r.Context(),
		async.HistoryQuery{Parent: ticket.ID(), Command: "charge", State: async.StateSucceeded})
	r.Must(err)
	got := fmt.Sprintf("%s, charged %d, refunded %d, greeted %t, notified %t, signals left %d", status.State, charges,
		p.count(r, fmt.Sprint(`SELECT count(*) FROM refunds WHERE id = `, n)), facts[key+" notice0"] != "",
		facts[key+" notice1"] != "", len(r.Backlog(shop.Bus, async.BacklogQuery{Command: "packed", Key: key})))
	const (
		shipped  = "succeeded, charged 1, refunded 0, greeted true, notified true, signals left 0"
		refunded = "rejected, charged 1, refunded 1, greeted true, notified false, signals left "
		// The worker of the charge may be killed after the cancellation.
		uncharged = "cancelled, charged 0, refunded 0, greeted true, notified false, signals left 0"
	)
	want := [orderKinds][]string{
		{shipped}, {shipped}, {shipped, refunded + "1"}, {refunded + "0", uncharged}, {refunded + "0"},
	}[n%orderKinds]
	if !slices.Contains(want, got) {
		r.Errorf("%s is %s, and not one of %q: %v", key, got, want, status.Err)
	}
}

// The first worker is in the step's function when its lease goes to the second.
func TestAWorkerThatHasLostItsLeaseRecordsNothing(t *testing.T) {
	t.Parallel()
	onDatabases(t, func(t *testing.T, fresh func(testing.TB) site) {
		s := fresh(t)
		r, p := s.dumped(t)
		other, _ := s.dumped(t)
		other.Queue = r.Queue
		running, release := make(chan struct{}, 1), make(chan struct{})
		idle := func(context.Context, string, int) error { return nil }
		plan := func(fn func() string) backendtest.Plan {
			return func(ctx context.Context, _ *backendtest.Shop, _ string, _ int) error {
				name, err := async.Step(ctx, "who", func(context.Context) (string, error) { return fn(), nil })
				_, awaitErr := backendtest.AwaitPacked(ctx, name, time.Hour)
				return errors.Join(err, awaitErr)
			}
		}
		first := r.ShopWorker(async.Config{Workers: 1}, plan(func() string {
			running <- struct{}{}
			<-release
			return "first"
		}), idle)
		ticket := r.Launch(first, "a", 0)
		backendtest.Receive(t, running)
		go func() { _ = first.Bus.Close() }()
		r.Must(p.db.Exec(t.Context(), backendtest.EndLeases))
		second := other.ShopWorker(async.Config{}, plan(func() string { return "second" }), idle)
		other.AwaitWaiting(second.Bus, async.BacklogQuery{State: async.StateWaiting}, `"second"`, 1)
		close(release)
		_ = first.Bus.Close()
		steps, err := second.Bus.Steps(t.Context(), ticket.ID())
		if err != nil || len(steps) != 2 || string(steps[0].Result) != `"second"` {
			t.Errorf("its steps are %+v, %v", steps, err)
		}
	})
}
