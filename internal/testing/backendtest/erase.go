package backendtest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// The name of the customer who leaves is in each argument, result, error and key of theirs. So one search proves all.
const leaver, stayer = "leaver", "stayer"

// ExpectErased searches a dump of the store for a text, if there is a dump.
func (r *Rig) ExpectErased(text string) {
	r.Helper()
	if r.Dump == nil {
		return
	}
	for line := range strings.Lines(r.Dump()) {
		if strings.Contains(line, text) {
			r.Errorf("the store still has %.500q", line)
		}
	}
}

// expectNoRows waits until workers have ended each row, which an erased command has until then.
func (r *Rig) expectNoRows(bus *async.Bus) {
	r.Helper()
	r.Eventually("nothing waits or runs", func() bool { return len(r.Backlog(bus, async.BacklogQuery{})) == 0 })
}

// onOutcomes has fn told of the customer of each mail and payment that has ended.
func (r *Rig) onOutcomes(bus *async.Bus, fn func(customer string) error) {
	r.Helper()
	r.Must(errors.Join(
		async.OnOutcome(
			bus,
			func(_ context.Context, cmd testjobs.CustomersMailCommand, _ async.Status[struct{}]) error {
				return fn(cmd.Customer)
			},
		),
		async.OnOutcome(bus, func(_ context.Context, cmd testjobs.CustomersPayCommand, _ async.Status[string]) error {
			return fn(cmd.Customer)
		}),
	))
}

func erasingReachesEveryState(r *Rig) {
	ctx := r.Context()
	hourly := func(int) time.Duration { return time.Hour }
	bus := r.customerBus(async.Config{Backoff: hourly}, func(ctx context.Context, customer, note string, n int) error {
		if err := endByNumber(ctx, customer, note, n); n != alwaysFails {
			return err
		}
		return async.Permanent(errors.New("no such " + customer))
	})
	// Each callback waits for its retry.
	r.onOutcomes(bus, func(customer string) error { return errors.New("not now, " + customer) })
	r.Must(bus.Start(ctx))
	customers := testjobs.NewCustomersProducer(bus)
	mail := func(n int) testjobs.CustomersMailCommand {
		return testjobs.CustomersMailCommand{Customer: leaver, Note: "for " + leaver, N: n}
	}

	// Five end, of which one is a dead letter that holds a sequence, and one waits for its retry.
	ticket, err := async.Submit(ctx, bus, testjobs.CustomersPayCommand{Customer: leaver})
	_, callErr := customers.Bill(ctx, leaver, strings.Repeat(leaver, 5000), 1)
	r.Must(errors.Join(err, callErr, async.Send(ctx, bus, mail(1)), async.Send(ctx, bus, mail(isRejected)),
		async.Send(ctx, bus, mail(failsOnce)), customers.Book(ctx, leaver, "room", alwaysFails)))
	ofLeaver := async.HistoryQuery{Index: "customer", Key: leaver}
	r.History(bus, ofLeaver, 5)
	r.Eventually("three callbacks and a command have failed", func() bool {
		return len(r.Backlog(bus, async.BacklogQuery{Index: "customer", Key: leaver, State: async.StateRetrying})) == 4
	})
	r.Must(bus.Close())

	// With no worker, five more wait. Another customer's commands wait behind them and beside them.
	bus = r.Bus(async.Config{})
	customers = testjobs.NewCustomersProducer(bus)
	r.Must(errors.Join(
		customers.Book(ctx, leaver, "room", 2),
		customers.Book(ctx, stayer, "room", 3),
		customers.Mail(
			ctx,
			leaver,
			strings.Repeat(leaver, 5000),
			4,
		),
		async.Send(ctx, bus, mail(5), async.After(time.Hour)),
		bus.Schedule(ctx, "daily", async.TimerConfig{Cron: "@daily"}, mail(6)),
		bus.Schedule(ctx, "other", async.TimerConfig{Cron: "@daily"}, testjobs.CustomersMailCommand{Customer: stayer}),
	))
	batch, err := bus.Batch(
		ctx,
		testjobs.CustomersMailCommand{Customer: stayer, N: 9},
		func(ctx context.Context) error {
			return errors.Join(async.Send(ctx, bus, mail(7)), customers.Mail(ctx, stayer, "", 8))
		},
	)
	r.Must(err)
	unfollowed, err := bus.Batch(
		ctx,
		mail(10),
		func(ctx context.Context) error { return async.Send(ctx, bus, mail(11)) },
	)
	r.Must(err)

	r.counted(11)(bus.Erase(ctx, "customer", leaver))
	r.ExpectErased(leaver)
	r.counted(0)(bus.Erase(ctx, "customer", leaver))
	if _, err := async.Track[testjobs.CustomersPayCommand](ctx, bus, ticket.ID()); !errors.Is(err, async.ErrNotFound) {
		r.Errorf("tracking an erased command: %v", err)
	}
	if page, err := bus.Schedules(
		ctx,
		"",
	); err != nil || len(page.Schedules) != 1 ||
		page.Schedules[0].Name != "other" {
		r.Errorf("the schedules are %+v, %v", page, err)
	}

	onlyStayer := func(customer string) {
		if customer != stayer {
			r.Errorf("a method or a callback has run for %q", customer)
		}
	}
	bus = r.customerBus(async.Config{}, func(_ context.Context, customer, _ string, _ int) error {
		onlyStayer(customer)
		return nil
	})
	r.onOutcomes(bus, func(customer string) error {
		onlyStayer(customer)
		return nil
	})
	r.Must(bus.Start(ctx))
	r.History(bus, async.HistoryQuery{Index: "customer", Key: stayer, Command: "book"}, 1)
	r.History(bus, async.HistoryQuery{Index: "customer", Key: stayer, Command: "mail"}, 2)
	r.ExpectProgress(bus, batch, async.BatchProgress{Total: 2, Succeeded: 1, Cancelled: 1})
	r.ExpectProgress(bus, unfollowed, async.BatchProgress{Total: 1, Cancelled: 1})
	r.expectNoRows(bus)
	r.AwaitDead(bus, 0)
	r.History(bus, async.HistoryQuery{State: async.StateCancelled}, 0)
	r.ExpectErased(leaver)
}

// whatRunsLeavesNothing erases a command as it runs, for each way in which its method can then return.
func whatRunsLeavesNothing(r *Rig) {
	ctx, started, release := r.Context(), make(chan struct{}, 1), make(chan error)
	var customers testjobs.Customers
	bus := r.customerBus(async.Config{}, func(ctx context.Context, customer, note string, _ int) error {
		switch {
		case customer == stayer && note == "calls":
			_, err := customers.Bill(ctx, leaver, "deaf", 0)
			return err
		case customer == stayer:
			return nil
		}
		started <- struct{}{}
		if note == "deaf" {
			return <-release
		}
		<-ctx.Done()
		if cause := context.Cause(ctx); !errors.Is(cause, async.ErrCancelled) {
			r.Errorf("the context has ended with %v", cause)
		}
		return map[string]error{"gives up": ctx.Err()}[note]
	})
	customers = testjobs.NewCustomersProducer(bus)
	r.onOutcomes(bus, func(customer string) error {
		if customer == leaver {
			r.Error("the callback of an erased command was told")
		}
		return nil
	})
	r.Must(bus.Start(ctx))
	erase := func() {
		r.Helper()
		Receive(r, started)
		r.counted(1)(bus.Erase(ctx, "customer", leaver))
	}
	expectNothing := func() {
		r.Helper()
		r.expectNoRows(bus)
		r.ExpectErased(leaver)
	}

	for _, returned := range []error{
		nil, errors.New("no " + leaver), async.Permanent(errors.New("no " + leaver)), async.Snooze(time.Millisecond),
		&testjobs.NoteError{Note: leaver},
	} {
		batch, err := bus.Batch(
			ctx,
			nil,
			func(ctx context.Context) error { return customers.Mail(ctx, leaver, "deaf", 0) },
		)
		r.Must(err)
		erase()
		r.ExpectErased(leaver)
		release <- returned
		expectNothing()
		if p, err := bus.BatchProgress(ctx, batch); err != nil || p.Pending != 0 || p.Dead != 0 {
			r.Errorf("after %v the batch has %+v, %v", returned, p, err)
		}

		// The next of its sequence waits until it has returned.
		r.Must(errors.Join(customers.Book(ctx, leaver, "deaf", 0), customers.Book(ctx, stayer, "deaf", 0)))
		erase()
		r.counted(
			1,
		)(
			bus.Backlog().Count(ctx, async.BacklogQuery{Index: "customer", Key: stayer, State: async.StateQueued}),
		)
		release <- returned
		expectNothing()
	}

	r.Must(customers.Book(ctx, stayer, "calls", 0))
	erase()
	release <- nil
	expectNothing()

	for _, note := range []string{"gives up", "commits"} {
		_, err := async.Submit(ctx, bus, testjobs.CustomersPayCommand{Customer: leaver, Note: note})
		r.Must(err)
		erase()
		expectNothing()
	}
	r.AwaitDead(bus, 0)
}

func anErasedCommandCannotRunTwice(r *Rig) {
	ctx, runs := r.Context(), make(chan int, 10)
	bus := r.customerBus(async.Config{Workers: 1}, func(_ context.Context, _, _ string, n int) error {
		runs <- n
		return nil
	})
	r.onOutcomes(bus, func(string) error { return nil })
	r.Must(bus.Start(ctx))
	backend := r.Open(r)
	send := func() {
		r.Helper()
		r.Publish(backend, "paid", `{"customer": "leaver", "note": "", "n": 1}`, "async-command", "pay")
		r.Must(
			errors.Join(
				async.Send(ctx, bus, testjobs.CustomersBookCommand{Customer: leaver, N: 2}, async.Dedupe("ran")),
				async.Send(ctx, bus, testjobs.CustomersBookCommand{Customer: leaver, N: 3},
					async.Dedupe("waits"), async.After(time.Hour)),
			),
		)
	}
	send()
	// The third entry is the callback.
	r.History(bus, async.HistoryQuery{Index: "customer", Key: leaver}, 3)
	r.counted(3)(bus.Erase(ctx, "customer", leaver))
	r.ExpectErased(leaver)

	send()
	r.History(bus, async.HistoryQuery{ID: "paid"}, 1)
	r.expectNoRows(bus)
	if len(runs) != 2 {
		r.Errorf("%d methods have run, want 2", len(runs))
	}
}

// unindexedMail is that command, as a build whose mark has no index sends it.
type unindexedMail testjobs.CustomersMailCommand

func (unindexedMail) AsyncSpec() async.Spec[struct{}] { return async.Spec[struct{}]{Name: "mail"} }

func erasingReachesWhatNoWorkerHasRead(r *Rig) {
	ctx := r.Context()
	r.Must(r.CustomerWorker(async.Config{}, nil).Close())
	typed, untyped := r.customerBus(async.Config{}, nil), r.Bus(async.Config{})
	backend, ofLeaver := r.Open(r), async.BacklogQuery{Index: "customer", Key: leaver}
	for _, bus := range []*async.Bus{typed, untyped} {
		for _, customer := range []string{leaver, stayer} {
			r.Must(async.Send(ctx, bus, unindexedMail{Customer: customer}, async.After(time.Hour)))
			r.Must(
				bus.Schedule(ctx, customer[:1], async.TimerConfig{Cron: "@daily"}, unindexedMail{Customer: customer}),
			)
		}
		want := 1
		if !r.brokered() {
			r.Publish(backend, "", ` {"n": 1, "note": "", "Customer": "le\u0061ver"}`, "async-command", "mail")
			r.Publish(backend, "unfit", `{"customer": "leaver", "n": "one"}`, "async-command", "mail")
			r.Publish(backend, "other", `{"customer": "stayer", "note": "leave", "n": 1}`, "async-command", "mail")
			want = 3
		}
		r.counted(want)(bus.Backlog().Count(ctx, ofLeaver))
		r.counted(want)(bus.Erase(ctx, "customer", leaver))
		r.counted(0)(bus.Backlog().Count(ctx, ofLeaver))
		r.ExpectErased(leaver)
		r.ExpectErased(`u0061ver`)
	}

	// A worker indexes what it reads, however that ends.
	r.CustomerWorker(async.Config{HoldTimeout: time.Millisecond}, endByNumber)
	r.Publish(backend, "", `{"customer": "leaver", "note": "", "n": 1}`, "async-command", "mail")
	r.Publish(backend, "dies", `{"customer": "leaver", "note": "", "n": -2}`, "async-command", "mail")
	r.Publish(backend, "unfit", `{"customer": "leaver", "n": "one"}`, "async-command", "mail")
	r.History(untyped, async.HistoryQuery{Index: "customer", Key: leaver}, 3)
	r.counted(3)(untyped.Erase(ctx, "customer", leaver))
	r.ExpectErased(leaver)
}

// erasingRacesWithSendsAndEnds erases one customer after another, while their commands start, fail and end.
func erasingRacesWithSendsAndEnds(r *Rig) {
	const leavers, each = 8, 30
	ctx := r.Context()
	var stayed atomic.Int64
	work := func(ctx context.Context, customer, note string, n int) error {
		if customer == stayer {
			stayed.Add(1)
		}
		return endByNumber(ctx, customer, note, n)
	}
	var bus *async.Bus
	for range 2 {
		bus = r.customerBus(async.Config{Workers: 4}, work)
		r.onOutcomes(bus, func(string) error { return nil })
		r.Must(bus.Start(ctx))
	}
	var all sync.WaitGroup
	for i := range leavers {
		all.Go(func() {
			customer := fmt.Sprint(leaver, i)
			var racing sync.WaitGroup
			for n := range each {
				if n == each/2 {
					racing.Go(func() { r.expectNoError(bus.Erase(ctx, "customer", customer)) })
				}
				r.expectNoError(0, SendMixed(ctx, bus, customer, n))
				r.expectNoError(0, async.Send(ctx, bus, testjobs.CustomersBookCommand{Customer: stayer, Note: "room"}))
			}
			racing.Wait()
			r.expectNoError(bus.Erase(ctx, "customer", customer))
		})
	}
	all.Wait()
	r.expectNoRows(bus)
	r.ExpectErased(leaver)
	r.History(bus, async.HistoryQuery{Index: "customer", Key: stayer, State: async.StateSucceeded}, leavers*each)
	if n := stayed.Load(); n != leavers*each {
		r.Errorf("%d commands of the customer who stays have run, want %d", n, leavers*each)
	}
}

func (r *Rig) expectNoError(_ int, err error) {
	r.Helper()
	if err != nil {
		r.Error(err)
	}
}

// SendMixed sends the nth of a customer's commands, which are of each kind and end in each way.
// Those with an order share the sequence "room".
func SendMixed(ctx context.Context, bus *async.Bus, customer string, n int) (err error) {
	end := []int{0, failsOnce, alwaysFails, isRejected, 0}[n%5]
	switch n % 3 {
	case 0:
		err = async.Send(ctx, bus, testjobs.CustomersMailCommand{Customer: customer, Note: customer, N: end})
	case 1:
		err = async.Send(ctx, bus, testjobs.CustomersBookCommand{Customer: customer, Note: "room", N: end})
	default:
		_, err = async.Submit(ctx, bus, testjobs.CustomersPayCommand{Customer: customer, Note: customer, N: end})
	}
	return err
}

// RegisterCustomers has a worker process run the commands of [SendMixed], each with a callback.
func RegisterCustomers(bus *async.Bus) error {
	return errors.Join(
		testjobs.RegisterCustomers(bus, testjobs.Personal(endByNumber)),
		async.OnOutcome(
			bus,
			func(context.Context, testjobs.CustomersPayCommand, async.Status[string]) error { return nil },
		),
		async.OnOutcome(bus, func(context.Context, testjobs.CustomersMailCommand, async.Status[struct{}]) error {
			return nil
		}),
	)
}
