package backendtest

import (
	"context"
	"errors"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// letTheClockMove puts the duplicates that are sent next behind all that was sent so far. The place that the newest
// takes is a time, at which it comes first, and the coarsest of the stores' clocks, SQLite's, counts milliseconds.
func letTheClockMove() { time.Sleep(2 * time.Millisecond) }

func onlyTheNewestDuplicateRuns(r *Rig) {
	ctx, starts := r.Context(), r.NewStarts("first0")
	bus, jobs := r.FlowProducer()
	// Before any worker is there, the newest takes the oldest one's place. In a sequence it keeps its own.
	oldest, err := async.Submit(ctx, bus, testjobs.FlowNewestCommand{Key: "a", N: 1})
	r.Must(errors.Join(err, jobs.Newest(ctx, "b", 1), jobs.Newest(ctx, "a", 2)))
	letTheClockMove()
	r.Must(errors.Join(jobs.Same(ctx, "c", 1), jobs.Same(ctx, "c", 2), jobs.Same(ctx, "c", 1)))
	r.Must(errors.Join(jobs.OrderedNewest(ctx, "d", 1), jobs.Ordered(ctx, "d", 2), jobs.OrderedNewest(ctx, "d", 3)))
	worker := r.FlowWorker(async.Config{Workers: 1}, starts.Run)
	starts.Expect("a2", "b1", "c1", "c2", "d2", "d3")
	if _, err := oldest.Wait(ctx); !errors.Is(err, async.ErrCancelled) {
		r.Errorf("the superseded one gave %v", err)
	}

	// The same holds while the worker is busy.
	r.Must(testjobs.NewFlowProducer(worker).High(ctx, "first", 0))
	starts.Expect("first0")
	r.Must(errors.Join(jobs.Newest(ctx, "a", 3), jobs.Newest(ctx, "b", 2), jobs.Newest(ctx, "a", 4)))
	r.Eventually("one is superseded", func() bool { return len(r.Backlog(bus, query{State: async.StateQueued})) == 2 })
	starts.End("first0", nil)
	starts.Expect("a4", "b2")
	starts.ExpectNoMore(bus)
}

func noSendIsLostToADuplicateThatHasStarted(r *Rig) {
	ctx, starts := r.Context(), r.NewStarts("a1", "b1")
	r.FlowWorker(async.Config{}, starts.Run)
	bus, jobs := r.FlowProducer()
	r.Must(errors.Join(jobs.Newest(ctx, "a", 1), jobs.Newest(ctx, "b", 1)))
	starts.Expect("a1 b1")
	r.Must(jobs.Newest(ctx, "a", 2))
	starts.Expect("a2")
	// Its retry would undo what the newer one has done.
	starts.End("a1", errors.New("again"))

	starts.End("b1", async.RetryAfter(errors.New("later"), time.Hour))
	r.AwaitWaiting(bus, query{Command: "newest", Key: "b"}, "its next try", 1)
	r.Must(jobs.Newest(ctx, "b", 2))
	starts.Expect("b2")
	starts.ExpectNoMore(bus)
}

func cancellingTheSurvivorRevivesNone(r *Rig) {
	ctx, starts := r.Context(), r.NewStarts()
	bus, jobs := r.FlowProducer()
	r.Must(jobs.Newest(ctx, "a", 1))
	survivor, err := async.Submit(ctx, bus, testjobs.FlowNewestCommand{Key: "a", N: 2})
	r.Must(err)
	older, err := async.Submit(ctx, bus, testjobs.FlowNewestCommand{Key: "b", N: 1})
	r.Must(errors.Join(err, survivor.Cancel(ctx), older.Cancel(ctx), jobs.Newest(ctx, "b", 2)))
	r.FlowWorker(async.Config{}, starts.Run)
	starts.Expect("b2")
	starts.ExpectNoMore(bus)
}

type tenantKey struct{}

func withdrawing(r *Rig) {
	value := func(name string, incidental bool) async.ContextValue {
		return async.ContextValue{
			Name: name, Incidental: incidental, Set: func(ctx context.Context, _ string) context.Context { return ctx },
			Get: func(ctx context.Context) (string, bool) {
				v, ok := ctx.Value(tenantKey{}).(map[string]string)[name]
				return v, ok
			},
		}
	}
	as := func(tenant, request string) context.Context {
		return context.WithValue(r.Context(), tenantKey{}, map[string]string{"tenant": tenant, "request": request})
	}
	bus := r.Bus(async.Config{ContextValues: []async.ContextValue{value("tenant", false), value("request", true)}})
	starts := r.NewStarts("run1")
	jobs := testjobs.NewFlowProducer(bus)
	r.Must(errors.Join(
		jobs.Debounced(as("x", "1"), "a", 1),
		jobs.Debounced(as("y", "2"), "a", 2),
		jobs.Debounced(as("x", "3"), "b", 3),
	))
	r.counted(1)(async.Withdraw(as("x", "4"), bus, testjobs.FlowDebouncedCommand{Key: "a"}))

	r.FlowWorker(async.Config{}, starts.Run)
	r.Must(errors.Join(jobs.Debounced(as("x", "5"), "b", 4), jobs.Newest(as("x", "6"), "run", 1)))
	starts.Expect("run1")
	r.AwaitWaiting(bus, query{}, "it is debounced", 2)
	r.counted(1)(async.Withdraw(as("x", "7"), bus, testjobs.FlowDebouncedCommand{Key: "b"}))
	r.counted(0)(async.Withdraw(as("x", "8"), bus, testjobs.FlowNewestCommand{Key: "run"}))
	r.counted(1)(bus.Backlog().RunAt(r.Context(), query{Command: "debounced"}, time.Now()))
	starts.Expect("a2")
	starts.End("run1", nil)
	starts.ExpectNoMore(bus)
}
