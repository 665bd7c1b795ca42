package backendtest

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// runs logs each as its tenant and its elements, and then returns what fn does, or nil without one.
func (l *trail) runs(fn testjobs.Gathered) testjobs.Gathered {
	return func(ctx context.Context, tenant string, docs ...int) error {
		l.add(tenant, docs)
		if fn == nil {
			return nil
		}
		return fn(ctx, tenant, docs...)
	}
}

// bulkBus returns one that has yet to start.
func (r *Rig) bulkBus(cfg async.Config, fn testjobs.Gathered) (*async.Bus, testjobs.Bulk) {
	r.Helper()
	bus := r.Bus(cfg)
	r.Must(testjobs.RegisterBulk(bus, fn))
	return bus, testjobs.NewBulkProducer(bus)
}

func (r *Rig) expectRuns(bus *async.Bus, l *trail, want ...string) {
	r.Helper()
	r.expectTrail(&Shop{Bus: bus}, l, want...)
}

// indexAll sends the numbers up to 500, one in each call.
func (r *Rig) indexAll(bus *async.Bus) {
	r.Helper()
	calls := make([]testjobs.BulkIndexCommand, 500)
	for i := range calls {
		calls[i].Docs = []int{i}
	}
	r.Must(async.SendAll(r.Context(), bus, calls))
}

func aRunStartsWhenItIsFull(r *Rig) {
	ctx, l := r.Context(), new(trail)
	bus, bulk := r.bulkBus(async.Config{}, l.runs(nil))
	r.Must(bus.Start(ctx))
	other := testjobs.NewBulkProducer(r.Bus(async.Config{}))
	r.Must(errors.Join(bulk.Patient(ctx, "a", 1), other.Patient(ctx, "a", 2, 3), bulk.Patient(ctx, "b", 9)))
	r.AwaitWaiting(bus, query{}, "more calls", 3)
	r.Must(other.Patient(ctx, "a", 4))
	r.Eventually("it has run", func() bool { return l.has("a [1 2 3 4]") })

	// No call is split, and one with too many runs alone.
	r.Must(
		errors.Join(bulk.Patient(ctx, "b", 1, 2), bulk.Patient(ctx, "b", 1, 2), bulk.Patient(ctx, "c", 1, 2, 3, 4, 5)),
	)
	r.Eventually("two more have run", func() bool { return len(l.all()) == 3 })
	r.AwaitWaiting(bus, query{}, "more calls", 1)
	r.counted(1)(bus.Backlog().RunAt(ctx, query{Queue: "*"}, time.Now()))
	r.Eventually("that has run", func() bool { return len(l.all()) == 4 })

	r.Must(async.SendAll(ctx, bus, slices.Repeat([]testjobs.BulkPatientCommand{{Tenant: "d", Docs: []int{0}}}, 13)))
	r.Eventually("three more have run", func() bool { return len(l.all()) == 7 })
	r.Eventually("they have ended", func() bool { return len(r.Backlog(bus, query{})) == 1 })
	r.AwaitWaiting(bus, query{}, "more calls", 1)
	r.counted(1)(bus.Backlog().Cancel(ctx, query{Queue: "*"}))
	r.expectRuns(bus, l, "a [1 2 3 4]", "b [9 1 2]", "c [1 2 3 4 5]", "b [1 2]",
		"d [0 0 0 0]", "d [0 0 0 0]", "d [0 0 0 0]")
}

func aRunStartsWhenItsFirstCallHasWaited(r *Rig) {
	ctx, l := r.Context(), new(trail)
	infos := make(chan async.Info, 10)
	cfg := shoppers()
	cfg.ContextValues = append(cfg.ContextValues, async.ContextValue{
		Name: "request", Incidental: true, Get: func(context.Context) (string, bool) { return rand.Text(), true },
		Set: func(ctx context.Context, _ string) context.Context { return ctx },
	})
	bus, bulk := r.bulkBus(cfg, func(ctx context.Context, tenant string, docs ...int) error {
		l.add(tenant, ctx.Value(shopperKey{}), docs)
		if info, _ := async.InfoFrom(ctx); len(docs) == 3 {
			infos <- info
		}
		return nil
	})
	began := time.Now()
	first, err := async.Submit(ctx, bus, testjobs.BulkFewCommand{Tenant: "a", Docs: []int{1}})
	r.Must(err)
	second, err := async.Submit(ctx, bus, testjobs.BulkFewCommand{Tenant: "a", Docs: []int{2, 3}})
	r.Must(errors.Join(
		err, bulk.Few(ctx, "b", 4), bulk.Few(withShopper(ctx, "ann"), "a", 5), bulk.Few(withShopper(ctx, "ann"), "a"),
		bulk.Few(async.With(ctx, async.After(time.Hour)), "a", 6), bus.Start(ctx),
	))
	info := Receive(r, infos)
	if time.Since(began) < 300*time.Millisecond || info.ID != "" || info.SentAt.Sub(began).Abs() > time.Second ||
		!slices.Equal(info.IDs, []string{first.ID(), second.ID()}) {
		r.Errorf("after %v it ran with %+v", time.Since(began), info)
	}
	_, err = second.Wait(ctx)
	r.Must(err)
	r.Eventually("the others have run", func() bool { return len(r.Backlog(bus, query{})) == 1 })
	r.counted(1)(bus.Backlog().Cancel(ctx, query{Queue: "*"}))
	r.expectRuns(bus, l, "a <nil> [1 2 3]", "b <nil> [4]", "a ann [5]")
}

func callsOfAnotherLanguageAreGathered(r *Rig) {
	l := new(trail)
	bus, _ := r.bulkBus(async.Config{}, l.runs(nil))
	for _, payload := range []string{
		`{"tenant":"a","docs":[1]}`, `{ "docs": [1, 1], "tenant": "a" }`, `{"tenant":"a","docs":[1]}`,
	} {
		r.Publish(r.Open(r), "", payload, "async-command", "patient")
	}
	r.Must(bus.Start(r.Context()))
	r.expectRuns(bus, l, "a [1 1 1 1]")
}

func aRunIsBoundedInBytes(r *Rig) {
	l := new(trail)
	bus, bulk := r.bulkBus(async.Config{}, func(_ context.Context, _ string, lengths ...int) error {
		l.add(len(lengths))
		return nil
	})
	for range 10 {
		r.Must(bulk.Texts(r.Context(), []string{strings.Repeat("x", 900<<10)}))
	}
	r.Must(bus.Start(r.Context()))
	r.expectRuns(bus, l, "4", "4", "2")
}

func oneBadElementEndsAlone(r *Rig) {
	for state, failure := range map[async.State]error{
		async.StateRejected: testjobs.ErrDeclined, async.StateDead: async.Permanent(errors.New("bad")),
	} {
		own, l := *r, new(trail)
		own.Queue += string(state)
		bus, _ := own.bulkBus(async.Config{}, l.runs(func(_ context.Context, _ string, docs ...int) error {
			if slices.Contains(docs, 333) {
				return failure
			}
			return nil
		}))
		own.indexAll(bus)
		r.Must(bus.Start(r.Context()))
		r.expectNoRows(bus)
		if state == async.StateDead {
			r.AwaitDead(bus, 1)
		} else {
			r.History(bus, async.HistoryQuery{State: state}, 1)
		}
		r.counted(499)(bus.History().Count(r.Context(), async.HistoryQuery{State: async.StateSucceeded}))
		page, err := bus.History().List(r.Context(), async.HistoryQuery{})
		r.Must(err)
		if len(l.all()) > 20 ||
			slices.ContainsFunc(page.Entries, func(e async.HistoryEntry) bool { return e.Attempts != 1 }) {
			r.Errorf("it took %d runs, or has spent attempts", len(l.all()))
		}
	}
}

func anOutageCostsFewRuns(r *Rig) {
	l := new(trail)
	bus, _ := r.bulkBus(async.Config{}, func(ctx context.Context, _ string, docs ...int) error {
		info, _ := async.InfoFrom(ctx)
		l.add(info.Attempt, len(docs))
		if info.Attempt < 3 {
			return errors.New("down")
		}
		return nil
	})
	r.indexAll(bus)
	r.Must(bus.Start(r.Context()))
	r.expectRuns(
		bus, l, "1 500", "1 250", "1 250", "1 125", "1 125", "2 500", "2 250", "2 250", "2 125", "2 125", "3 500",
	)
}

func manyBadElementsTakeNoGoodOneWithThem(r *Rig) {
	l := new(trail)
	bus, _ := r.bulkBus(async.Config{}, l.runs(func(_ context.Context, _ string, docs ...int) error {
		if slices.ContainsFunc(docs, func(n int) bool { return n%10 == 0 || l.has("down") }) {
			return errors.New("bad")
		}
		return nil
	}))
	r.indexAll(bus)
	r.Must(bus.Start(r.Context()))
	r.expectNoRows(bus)
	r.AwaitDead(bus, 50)

	l.add("down")
	before := len(l.all())
	r.indexAll(bus)
	r.AwaitDead(bus, 550)
	if runs := len(l.all()) - before; runs > 5+5+23 {
		r.Errorf("an outage that lasts has cost %d runs", runs)
	}
}

func aClusterOfBadElementsIsNoOutage(r *Rig) {
	for state, failure := range map[string]error{"rejected": testjobs.ErrDeclined, "dead": errors.New("bad")} {
		own := *r
		own.Queue += state
		bus, _ := own.bulkBus(async.Config{}, func(_ context.Context, _ string, docs ...int) error {
			if slices.ContainsFunc(docs, func(n int) bool { return n > 200 }) {
				return failure
			}
			return nil
		})
		own.indexAll(bus)
		r.Must(bus.Start(r.Context()))
		r.expectNoRows(bus)
		r.counted(201)(bus.History().Count(r.Context(), async.HistoryQuery{State: async.StateSucceeded}))
		if state == "dead" {
			r.AwaitDead(bus, 299)
		} else {
			r.counted(299)(bus.History().Count(r.Context(), async.HistoryQuery{State: async.StateRejected}))
		}
	}
}

func aDrainGivesNoCallAnothersError(r *Rig) {
	ctx, l := r.Context(), new(trail)
	first, bulk := r.bulkBus(async.Config{DrainTimeout: time.Millisecond},
		l.runs(func(ctx context.Context, _ string, _ ...int) error {
			<-ctx.Done()
			return testjobs.ErrDeclined
		}))
	r.Must(errors.Join(bulk.Few(ctx, "a", 1), bulk.Few(ctx, "a", 2), first.Start(ctx)))
	r.Eventually("it runs", func() bool { return l.has("a [1 2]") })
	_ = first.Close()
	second, _ := r.bulkBus(async.Config{}, func(_ context.Context, _ string, docs ...int) error {
		for _, n := range docs {
			l.add(n)
		}
		return nil
	})
	r.Must(second.Start(ctx))
	r.expectRuns(second, l, "a [1 2]", "1", "2")
}

func eachCallKeepsItsOwnRetryAfter(r *Rig) {
	ctx, l := r.Context(), new(trail)
	bus, bulk := r.bulkBus(async.Config{}, func(ctx context.Context, _ string, docs ...int) error {
		if info, _ := async.InfoFrom(ctx); info.Attempt == 1 {
			return async.RetryAfter(errors.New("busy"), time.Duration(docs[0])*2*time.Second)
		}
		l.add(docs)
		return nil
	})
	r.Must(errors.Join(bulk.Few(ctx, "a", 1), bulk.Few(ctx, "a", 2), bus.Start(ctx)))
	r.expectRuns(bus, l, "[1]", "[2]")
}

func aSnoozeAppliesToAllOfARun(r *Rig) {
	ctx, l := r.Context(), new(trail)
	bus, bulk := r.bulkBus(async.Config{}, func(ctx context.Context, _ string, docs ...int) error {
		info, _ := async.InfoFrom(ctx)
		r.expectText(async.SetProgress(ctx, async.Progress{}), "gather=")
		l.add(info.Attempt, docs)
		if len(l.all()) == 1 {
			return async.Snooze(time.Minute)
		}
		return nil
	})
	r.Must(errors.Join(bulk.Few(ctx, "a", 1), bulk.Few(ctx, "a", 2), bus.Start(ctx)))
	r.expectRuns(bus, l, "1 [1 2]", "1 [1 2]")
}

// The mark has limit=1 rate=1/s.
func aLimitAndARateCountRuns(r *Rig) {
	ctx, l, began := r.Context(), new(trail), time.Now()
	var starts []time.Time
	bus, bulk := r.bulkBus(async.Config{}, l.runs(func(_ context.Context, _ string, docs ...int) error {
		starts = append(starts, time.Now())
		if slices.Contains(docs, 0) {
			return async.Permanent(errors.New("bad"))
		}
		return nil
	}))
	for n := range 12 {
		r.Must(bulk.Metered(ctx, "a", n))
	}
	r.Must(bus.Start(ctx))
	r.expectRuns(bus, l, "a [0 1 2 3]", "a [0 1]", "a [2 3]", "a [0]", "a [1]", "a [4 5 6 7]", "a [8 9 10 11]")
	for i := 1; i < len(starts); i++ {
		if starts[i].Sub(starts[i-1]) < time.Second || starts[i].Sub(began) > 8*time.Second {
			r.Errorf("they started at %v", starts)
		}
	}
}

// Each run sends a command for each element, which stands for its writes.
func aRunIsOneTransaction(r *Rig) {
	ctx, l := r.Context(), new(trail)
	var bus *async.Bus
	bus, _ = r.bulkBus(async.Config{}, func(ctx context.Context, _ string, docs ...int) error {
		for _, n := range docs {
			if err := async.Send(ctx, bus, testjobs.JobsDoCommand{N: n}); err != nil {
				return err
			}
		}
		if slices.Contains(docs, 2) {
			return testjobs.ErrDeclined
		}
		return nil
	})
	var tickets []*async.Ticket[struct{}]
	for n := range 4 {
		ticket, err := async.Submit(ctx, bus, testjobs.BulkBookedCommand{Docs: []int{n}})
		r.Must(err)
		tickets = append(tickets, ticket)
	}
	r.Must(errors.Join(testjobs.RegisterJobs(bus, testjobs.Func(func(_ context.Context, n int) error {
		l.add("wrote", n)
		return nil
	})), async.OnOutcome(bus, func(_ context.Context, cmd testjobs.BulkBookedCommand, s async.Status[struct{}]) error {
		l.add(cmd.Docs, s.State)
		return nil
	}), bus.Start(ctx)))
	for n, ticket := range tickets {
		if _, err := ticket.Wait(ctx); errors.Is(err, testjobs.ErrDeclined) != (n == 2) {
			r.Errorf("the call %d gave %v", n, err)
		}
	}
	r.expectRuns(
		bus, l, "wrote 0", "wrote 1", "wrote 3", "[0] succeeded", "[1] succeeded", "[2] rejected", "[3] succeeded",
	)
}

func aCallThatHasEndedJoinsNoRun(r *Rig) {
	ctx, l := r.Context(), new(trail)
	bus, bulk := r.bulkBus(async.Config{}, l.runs(nil))
	cancelled, err := async.Submit(ctx, bus, testjobs.BulkFewCommand{Tenant: "a", Docs: []int{1}})
	r.Must(err)
	brief := async.With(ctx, async.Expires(301*time.Millisecond))
	r.Must(errors.Join(bulk.Few(brief, "a", 2), bulk.Few(ctx, "a", 3), bulk.Few(brief, "a", 4), bulk.Few(ctx, "a", 5),
		cancelled.Cancel(ctx)))
	r.expectText(bulk.Few(async.With(ctx, async.Expires(300*time.Millisecond)), "a", 6), "gather=")
	time.Sleep(310 * time.Millisecond)
	r.Must(bus.Start(ctx))
	r.expectRuns(bus, l, "a [3 5]")
}
