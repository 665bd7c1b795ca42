package backendtest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// These rules are about what changes a key's numbers or its commands while they wait.

func setLimitReachesEachProcessAndPersists(r *Rig) {
	ctx, starts := r.Context(), r.NewStarts("a1", "a2", "a3", "a4", "b1", "b2", "b3", "b4")
	configured := async.Config{Limits: map[string]async.LimitConfig{"pair": {Limit: 4}}}
	first := r.FlowWorker(configured, starts.Run)
	bus, jobs := r.FlowProducer()
	r.Eventually("the worker has announced its marks", func() bool {
		return bus.SetLimit(ctx, "pair", "", async.LimitConfig{Limit: 1}) == nil
	})
	r.Must(errors.Join(bus.SetLimit(ctx, "pair", "b", async.LimitConfig{Limit: 2}), first.Close()))

	r.FlowWorker(configured, starts.Run)
	for n := 1; n <= 4; n++ {
		r.Must(errors.Join(jobs.Limited(ctx, "a", n), jobs.Limited(ctx, "b", n)))
	}
	starts.Expect("a1 b1 b2")
	r.AwaitWaiting(bus, query{Command: "limited", Key: "a"}, "which is 1 at once", 3)
	r.Must(bus.SetLimit(ctx, "pair", "a", async.LimitConfig{Limit: 3}))
	starts.Expect("a2 a3")

	// Without its own number a key has that of all keys, and without that the configuration's.
	r.Must(bus.SetLimit(ctx, "pair", "b", async.LimitConfig{}))
	r.AwaitWaiting(bus, query{Command: "limited", Key: "b"}, "which is 1 at once", 2)
	r.Must(bus.SetLimit(ctx, "pair", "", async.LimitConfig{}))
	starts.Expect("b3 b4")
	r.AwaitWaiting(bus, query{}, "which is 3 at once", 1)
}

func snoozeAllHoldsBackAKey(r *Rig) {
	ctx, starts := r.Context(), r.NewStarts("a0", "b0")
	bus, jobs := r.FlowProducer()
	r.FlowWorker(async.Config{}, starts.Run)
	r.Must(errors.Join(jobs.Limited(ctx, "a", 0), jobs.Limited(ctx, "b", 0)))
	starts.Expect("a0 b0")
	starts.End("a0", async.SnoozeAll(time.Hour))
	r.AwaitWaiting(bus, query{}, "its next try", 1)
	r.Must(errors.Join(jobs.Limited(ctx, "a", 1), jobs.LimitedHeavy(ctx, "a", 2), jobs.Limited(ctx, "b", 1)))
	starts.Expect("b1")
	starts.End("b0", async.SnoozeAll(100*time.Millisecond))
	starts.Expect("b0")
	r.AwaitWaiting(bus, query{}, "within the limit", 2)
	r.Eventually("the other key is through", func() bool { return len(r.Backlog(bus, query{})) == 3 })
	r.counted(3)(bus.Backlog().Cancel(ctx, query{Queue: "*"}))
	starts.ExpectNoMore(bus)
}

func cancellingASequenceStartsNoneOfIt(r *Rig) {
	// These are more than one transaction cancels.
	const commands = 2500
	ctx, starts := r.Context(), r.NewStarts("a0")
	bus, _ := r.FlowProducer()
	r.FlowWorker(async.Config{}, starts.Run)
	cmds := make([]testjobs.FlowOrderedCommand, commands)
	for n := range cmds {
		cmds[n] = testjobs.FlowOrderedCommand{Key: "a", N: n}
	}
	r.Must(async.SendAll(ctx, bus, cmds))
	starts.Expect("a0")
	starts.End("a0", async.RetryAfter(errors.New("later"), time.Hour))
	r.AwaitWaiting(bus, query{State: async.StateRetrying}, "its next try", 1)
	r.counted(commands)(bus.Backlog().Cancel(ctx, query{Command: "ordered"}))
	starts.ExpectNoMore(bus)
}

func aRepeatReplacesNoNewerDuplicate(r *Rig) {
	ctx, starts := r.Context(), r.NewStarts("first0")
	bus, jobs := r.FlowProducer()
	r.FlowWorker(async.Config{Workers: 1}, starts.Run)
	r.Must(jobs.High(ctx, "first", 0))
	starts.Expect("first0")
	edit := func(n int) {
		r.Must(jobs.Newest(async.With(ctx, async.Dedupe(fmt.Sprint("edit", n))), "a", n))
		r.Eventually("one waits", func() bool { return len(r.Backlog(bus, query{State: async.StateQueued})) == 1 })
	}
	edit(1)
	edit(2)
	edit(1)
	starts.End("first0", nil)
	starts.Expect("a2")
	starts.ExpectNoMore(bus)
}

func aDuplicateTakesNothingFromTheOlder(r *Rig) {
	ctx, starts := r.Context(), r.NewStarts("first0")
	bus, jobs := r.FlowProducer()
	r.FlowWorker(async.Config{Workers: 1}, starts.Run)
	r.Must(jobs.High(ctx, "first", 0))
	starts.Expect("first0")
	r.Must(errors.Join(
		jobs.Newest(ctx, "due", 1),
		jobs.Newest(async.With(ctx, async.After(24*time.Hour)), "due", 2),
		jobs.Newest(async.With(ctx, async.Priority(async.PriorityHigh)), "urgent", 1),
		jobs.Newest(async.With(ctx, async.Priority(async.PriorityLow)), "urgent", 2),
	))
	r.Eventually("one is replaced", func() bool { return len(r.Backlog(bus, query{State: async.StateQueued})) == 3 })
	starts.End("first0", nil)
	starts.Expect("urgent2", "due1")
	r.AwaitWaiting(bus, query{}, "its due time", 1)
}

// The newest comes after the first has waited for ten times the mark's wait.
func anOverdueDebouncePassesNobody(r *Rig) {
	ctx, starts := r.Context(), r.NewStarts("a1")
	bus, jobs := r.FlowProducer()
	r.FlowWorker(async.Config{}, starts.Run)
	r.Must(jobs.Ordered(ctx, "a", 1))
	starts.Expect("a1")
	r.Must(jobs.OrderedDebounced(ctx, "a", 2))
	time.Sleep(600 * time.Millisecond)
	r.Must(errors.Join(jobs.Ordered(ctx, "a", 3), jobs.OrderedDebounced(ctx, "a", 4)))
	r.Eventually("the older one is replaced", func() bool { return len(r.Backlog(bus, query{})) == 3 })
	starts.End("a1", nil)
	starts.Expect("a3", "a4")
}

func aCallThatWaitsCanSnoozeAll(r *Rig) {
	starts := r.NewStarts("a0")
	bus, jobs := r.FlowProducer()
	r.FlowWorker(async.Config{}, starts.Run)
	starts.End("a0", async.SnoozeAll(time.Hour))
	ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
	defer cancel()
	if _, err := jobs.LimitedAsk(ctx, "a", 0); err == nil {
		r.Error("a call that cannot wait for its next try has succeeded")
	}
	r.Eventually("the call is settled", func() bool { return len(r.Backlog(bus, query{})) == 0 })
	r.Must(errors.Join(jobs.Limited(ctx, "a", 1), jobs.Limited(ctx, "b", 1)))
	starts.Expect("a0", "b1")
	r.Eventually("the other key is through", func() bool { return len(r.Backlog(bus, query{Command: "limited"})) == 1 })
	r.counted(1)(bus.Backlog().Cancel(ctx, query{Command: "limited"}))
	starts.ExpectNoMore(bus)
}
