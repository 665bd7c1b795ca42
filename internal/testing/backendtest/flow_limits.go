package backendtest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

func limitsHoldAcrossProcessesAndQueues(r *Rig) {
	const commands = 90
	running, done := newGauge(), make(chan struct{}, commands)
	run := func(ctx context.Context, key string, n int) error {
		defer running.enter(key)()
		time.Sleep(2 * time.Millisecond)
		if info, _ := async.InfoFrom(ctx); n%7 == 0 && info.Attempt == 1 {
			return errors.New("again")
		}
		done <- struct{}{}
		return nil
	}
	r.FlowWorker(async.Config{}, run)
	r.FlowWorker(async.Config{Consume: []string{"heavy"}}, run)
	_, jobs := r.FlowProducer()
	r.SendAll(r.Context(), testjobs.Func(func(ctx context.Context, n int) error {
		if n%2 == 0 {
			return jobs.Limited(ctx, fmt.Sprint(n%3), n)
		}
		return jobs.LimitedHeavy(ctx, fmt.Sprint(n%3), n)
	}), 0, commands, 8)
	for range commands {
		Receive(r, done)
	}
	running.expectAtMost(r, 2)
}

// There are more of the busy key than one round takes in, and it may have all the workers but one.
func aBusyKeyStarvesNoOther(r *Rig) {
	const busy = 2000
	ctx, starts := r.Context(), r.NewStarts("busy0", "busy1")
	bus, jobs := r.FlowProducer()
	r.Must(errors.Join(jobs.Limited(ctx, "busy", 0), jobs.Limited(ctx, "busy", 1)))
	r.SendAll(ctx, testjobs.Func(func(ctx context.Context, n int) error { return jobs.Limited(ctx, "busy", n) }), 2,
		busy, 256)
	r.Must(jobs.Limited(ctx, "quiet", 1))
	r.FlowWorker(async.Config{Workers: 3}, starts.Run)
	starts.Expect("busy0 busy1 quiet1")
	r.Must(r.Producer().Do(ctx, 1))
	starts.Expect("plain1")
	ofKey := query{Command: "limited", Key: "busy", State: async.StateQueued}
	r.AwaitWaiting(bus, ofKey,
		`a place within the limit of the group pair, which is 2 at once for the key "busy"`, 1000)
	r.counted(busy - 2)(bus.Backlog().Cancel(ctx, ofKey))
	starts.End("busy0", nil)
	starts.End("busy1", nil)
	starts.ExpectNoMore(bus)
}

// The second command has passed the limit, and waits only for a worker, when that is lowered.
func aLowerLimitHoldsWhatIsReady(r *Rig) {
	starts := r.NewStarts("a1")
	bus, jobs := r.FlowProducer()
	r.Must(errors.Join(jobs.Limited(r.Context(), "a", 1), jobs.Limited(r.Context(), "a", 2)))
	first := r.FlowWorker(async.Config{Workers: 1}, starts.Run)
	starts.Expect("a1")
	go func() { _ = first.Close() }()
	r.Eventually("it takes no more", func() bool { return errors.Is(r.Ready(first), async.ErrClosed) })

	r.FlowWorker(async.Config{Limits: map[string]async.LimitConfig{"pair": {Limit: 1}}}, starts.Run)
	r.AwaitWaiting(bus, query{}, "which is 1 at once", 1)
	starts.End("a1", nil)
	starts.Expect("a2")
}

func newNumbersApplyToTheBacklog(r *Rig) {
	ctx, starts := r.Context(), r.NewStarts("a1", "a2", "a3", "a4")
	slow := r.FlowWorker(async.Config{
		Limits: map[string]async.LimitConfig{"pair": {Limit: 1}, "rated": {Rate: 1.0 / 3600}},
	}, starts.Run)
	bus, jobs := r.FlowProducer()
	for n := 1; n <= 4; n++ {
		r.Must(errors.Join(jobs.Limited(ctx, "a", n), jobs.Rated(ctx, "r", n)))
	}
	starts.Expect("a1 r1")
	r.AwaitWaiting(bus, query{}, "which is 1 at once", 3)
	r.AwaitWaiting(bus, query{}, `the rate of rated for the key "r"`, 3)
	// Its method goes on while it closes.
	go func() { _ = slow.Close() }()
	r.Eventually("it takes no more", func() bool { return errors.Is(r.Ready(slow), async.ErrClosed) })

	r.FlowWorker(async.Config{Limits: map[string]async.LimitConfig{"pair": {Limit: 3}}}, starts.Run)
	starts.Expect("a2 a3 r2 r3 r4")
	r.AwaitWaiting(bus, query{}, "which is 3 at once", 1)
	starts.End("a2", nil)
	starts.Expect("a4")
}

func aPausedQueueHoldsNoLimit(r *Rig) {
	ctx, starts := r.Context(), r.NewStarts()
	worker := r.FlowWorker(async.Config{}, starts.Run)
	r.Must(worker.PauseQueue(ctx, "heavy"))
	bus, jobs := r.FlowProducer()
	for n := 1; n <= 3; n++ {
		r.Must(jobs.LimitedHeavy(ctx, "a", n))
	}
	r.AwaitWaiting(bus, query{}, "its queue is paused", 3)
	r.Must(jobs.Limited(ctx, "a", 4))
	starts.Expect("a4")
	r.Must(worker.ResumeQueue(ctx, "heavy"))
	starts.Expect("a1 a2 a3")
	starts.ExpectNoMore(bus)
}

func ratesAreNeverOver(r *Rig) {
	const commands, burst, interval = 60, 10, 10 * time.Millisecond
	started := make(chan time.Time, commands)
	for range 2 {
		r.FlowWorker(async.Config{}, func(context.Context, string, int) error {
			started <- time.Now()
			return nil
		})
	}
	_, jobs := r.FlowProducer()
	began := time.Now()
	r.SendAll(r.Context(), testjobs.Func(func(ctx context.Context, n int) error { return jobs.Rated(ctx, "a", n) }), 0,
		commands, 8)
	var times []time.Time
	for range commands {
		times = append(times, Receive(r, started))
	}
	// A method may read the clock late, so the only stretches that it can prove anything of
	// are those from the first send.
	slices.SortFunc(times, time.Time.Compare)
	for i, at := range times {
		if at.Sub(began) < time.Duration(i+1-burst)*interval {
			r.Fatalf("%d started within %v", i+1, at.Sub(began))
		}
	}
}

func priorities(r *Rig) {
	ctx, starts := r.Context(), r.NewStarts("first0")
	r.FlowWorker(async.Config{Workers: 1}, starts.Run)
	bus, jobs := r.FlowProducer()
	r.Must(jobs.Low(ctx, "first", 0))
	starts.Expect("first0")
	high := async.With(ctx, async.Priority(async.PriorityHigh))
	normal := async.With(ctx, async.Priority(async.PriorityNormal))
	r.Must(errors.Join(jobs.Low(ctx, "low", 1), jobs.High(normal, "normal", 1), jobs.High(ctx, "high", 1),
		jobs.Low(high, "high", 2), testjobs.NewJobsProducer(bus).Do(high, 3)))
	letTheClockMove()
	r.Must(errors.Join(jobs.Same(ctx, "marker", 0), jobs.Same(ctx, "marker", 0)))
	// A duplicate has gone once a worker has seen all that came before it.
	r.Eventually("the worker has seen all", func() bool { return len(r.Backlog(bus, query{})) == 7 })
	starts.End("first0", nil)
	starts.Expect("high1", "high2", "plain3", "normal1", "marker0", "low1")
	starts.ExpectNoMore(bus)
}
