package backendtest

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// codeBus logs each try and each callback, and has yet to start.
func (r *Rig) codeBus(l *trail, fn testjobs.Func) *async.Bus {
	r.Helper()
	bus := r.Bus(async.Config{})
	r.Must(errors.Join(testjobs.RegisterCodes(bus, testjobs.Func(func(ctx context.Context, n int) error {
		l.add("try", n)
		return fn(ctx, n)
	})), async.OnOutcome(bus, func(_ context.Context, cmd testjobs.CodesCodeCommand, s async.Status[struct{}]) error {
		l.add(cmd.N, s.State, errors.Is(s.Err, async.ErrExpired))
		return nil
	})))
	return bus
}

func aCommandThatIsLateExpires(r *Rig) {
	ctx, l, began := r.Context(), new(trail), time.Now()
	var sent time.Time
	bus := r.codeBus(l, func(ctx context.Context, _ int) error {
		if info, _ := async.InfoFrom(ctx); info.SentAt.Before(began) || info.SentAt.After(sent) {
			r.Errorf("it was sent at %v", info.SentAt)
		}
		return nil
	})
	codes := testjobs.NewCodesProducer(bus)
	r.expectText(codes.Code(async.With(ctx, async.Expires(0)), 0), "positive")
	r.Must(errors.Join(codes.Code(async.With(ctx, async.Expires(time.Millisecond)), 1), codes.Code(ctx, 2)))
	sent = time.Now()
	time.Sleep(20 * time.Millisecond)
	r.Must(bus.Start(ctx))
	r.Eventually("both are told", func() bool { return l.has("1 expired true") && l.has("2 succeeded false") })
	if l.has("try 1") {
		r.Error("it has run")
	}
}

// The mark has expires=5m, and its second retry would come after 11 minutes.
func expiryCountsFromFallingDue(r *Rig) {
	ctx, l := r.Context(), new(trail)
	bus := r.codeBus(l, func(_ context.Context, n int) error {
		return []error{nil, errors.New("broken"), async.Snooze(2 * time.Minute)}[n%3]
	})
	codes := testjobs.NewCodesProducer(bus)
	late, err := async.Submit(ctx, bus, testjobs.CodesCodeCommand{N: 0}, async.Dedupe("key"))
	r.Must(errors.Join(err, codes.Code(async.With(ctx, async.After(time.Hour)), 3)))
	batch := r.Batch(ctx, bus, func(ctx context.Context) error { return codes.Code(ctx, 6) })
	r.Publish(r.Open(r), "", `{"n": 9}`, "async-command", "code", "async-sent", time.Now().Format(time.RFC3339))
	time.Sleep(5 * time.Minute)
	r.Must(errors.Join(codes.Code(ctx, 1), codes.Code(ctx, 2), testjobs.RegisterJobs(bus, testjobs.Func(
		func(context.Context, int) error { return nil })), bus.Start(ctx)))
	if _, err := late.Wait(ctx); !errors.Is(err, async.ErrExpired) {
		r.Errorf("its ticket gave %v", err)
	}
	time.Sleep(time.Minute)
	r.Must(codes.Code(async.With(ctx, async.Dedupe("key")), 0))
	time.Sleep(time.Hour)
	r.expectRuns(bus, l, "0 expired true", "try 0", "0 succeeded false", "try 3", "3 succeeded false", "6 expired true",
		"9 expired true", "try 1", "try 1", "1 expired true", "try 2", "try 2", "try 2", "2 expired true")
	if p, err := bus.BatchProgress(ctx, batch); err != nil || p != (async.BatchProgress{Total: 1, Expired: 1}) {
		r.Errorf("its batch has %+v, %v", p, err)
	}
	r.History(bus, async.HistoryQuery{ID: late.ID(), State: async.StateExpired}, 1)
	r.AwaitDead(bus, 0)
}

func whatIsHeldUpExpiresToo(r *Rig) {
	ctx, starts := r.Context(), r.NewStarts("a0")
	bus := r.FlowWorker(async.Config{}, starts.Run)
	jobs := testjobs.NewFlowProducer(bus)
	r.Must(jobs.Ordered(ctx, "a", 0))
	starts.Expect("a0")
	blocked, err := async.Submit(ctx, bus, testjobs.FlowOrderedCommand{Key: "a", N: 1}, async.Expires(time.Millisecond))
	r.Must(errors.Join(err, jobs.Ordered(ctx, "a", 2), bus.PauseQueue(ctx, "*")))
	cancelled, err := async.Submit(ctx, bus, testjobs.FlowOrderedCommand{Key: "a", N: 3}, async.Expires(time.Hour))
	r.Must(errors.Join(err, cancelled.Cancel(ctx)))
	if _, err := blocked.Wait(ctx); !errors.Is(err, async.ErrExpired) {
		r.Errorf("its ticket gave %v", err)
	}
	r.History(bus, async.HistoryQuery{State: async.StateExpired}, 1)
	r.History(bus, async.HistoryQuery{State: async.StateCancelled}, 1)
	r.Must(bus.ResumeQueue(ctx, "*"))
	starts.End("a0", nil)
	starts.Expect("a2")
	starts.ExpectNoMore(bus)
}

func expiredCommandsSpendNoRate(r *Rig) {
	ctx, starts := r.Context(), r.NewStarts()
	sender, jobs := r.FlowProducer()
	stale := slices.Repeat([]testjobs.FlowBothCommand{{Key: "a"}}, 3000)
	r.Must(async.SendAll(ctx, sender, stale, async.Expires(time.Minute)))
	time.Sleep(time.Minute)
	r.Must(jobs.Both(ctx, "a", 1))
	began := time.Now()
	bus := r.FlowWorker(async.Config{}, starts.Run)
	starts.Expect("a1")
	if took := time.Since(began); took > 2*time.Second {
		r.Errorf("the fresh one has waited for %v", took)
	}
	starts.ExpectNoMore(bus)
}

func aWorkflowExpiresOnlyBeforeItsFirstStep(r *Rig) {
	ctx, l := r.Context(), new(trail)
	s := r.ShopWorker(async.Config{}, checkout(time.Hour), l.task(nil))
	brief := async.With(ctx, async.Expires(time.Minute))
	r.Must(
		errors.Join(
			async.Send(brief, s.Bus, testjobs.PlansOrderedCommand{Key: "a", N: 1}), s.Packed(brief, "b", "old"),
		),
	)
	time.Sleep(2 * time.Minute)
	r.Must(errors.Join(s.Packed(ctx, "a", "box"), s.Packed(ctx, "b", "newer")))
	r.Launch(s, "b", 2)
	r.expectTrail(s, l, "charge 1", "notify 3", "charge 2", "notify 5")
}
