package backendtest

import (
	"context"
	"errors"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// redeploy closes a shop, and returns one with another build, and the ticket there.
func (r *Rig) redeploy(
	s *Shop, ticket *async.Ticket[int], plan Plan, task testjobs.Script,
) (*Shop, *async.Ticket[int]) {
	r.Helper()
	r.Must(s.Bus.Close())
	s = r.ShopWorker(async.Config{}, plan, task)
	return s, r.again(s, ticket)
}

func aFailedCompensationIsADeadLetter(r *Rig) {
	ctx := r.Context()
	s := r.ShopWorker(async.Config{}, func(ctx context.Context, s *Shop, key string, n int) error {
		_, err := AwaitPacked(ctx, key, time.Hour)
		ctx = context.WithoutCancel(ctx)
		if n%2 == 1 {
			err = testjobs.ErrDeclined
		}
		if n < 2 {
			return errors.Join(err, s.Refund(async.With(ctx, async.Dedupe("taken")), key, n))
		}
		_, undoErr := async.Step(ctx, "undo", func(context.Context) (int, error) { return 0, errors.New("no undo") })
		return errors.Join(err, undoErr, s.Notify(ctx, key, n))
	}, new(trail).task(nil))
	r.Must(s.Refund(async.With(ctx, async.Dedupe("taken")), "other", 0))
	for n, want := range []string{"other arguments", "other arguments", "no undo", "no undo"} {
		ticket := r.Launch(s, "a", n)
		r.awaitSteps(s, ticket, 1)
		r.Must(ticket.Cancel(ctx))
		r.expectText(r.awaitState(ticket, async.StateDead).Err, want)
	}
}

func aReplayMakesEachOfSeveralFailedCallsAgain(r *Rig) {
	l := new(trail)
	s := r.ShopWorker(async.Config{}, func(ctx context.Context, s *Shop, key string, _ int) error {
		return errors.Join(s.Refund(async.With(ctx, async.Dedupe(key)), key, 1), s.Refund(ctx, key, 2))
	}, func(_ context.Context, _ string, n int) error {
		if !l.has("mended") {
			return async.Permanent(errors.New("the bank is down"))
		}
		l.add("refunded", n)
		return nil
	})
	ticket := r.Launch(s, "a", 0)
	r.awaitState(ticket, async.StateDead)
	l.add("mended")
	r.Must(s.Bus.DeadLetters().Replay(r.Context(), ticket.ID()))
	r.expectTrail(s, l, "mended", "refunded 1", "refunded 2")
}

// A command that is cancelled frees its key. Another workflow takes that before the replay, or comes after it.
func aCallThatIsMadeAgainKeepsToItsDedupeKey(r *Rig) {
	ctx, l := r.Context(), new(trail)
	s := r.ShopWorker(async.Config{}, func(ctx context.Context, s *Shop, key string, _ int) error {
		_, err := s.Charge(async.With(ctx, async.Dedupe(key)), key, 1)
		return err
	}, func(_ context.Context, key string, _ int) error {
		if !l.has("mended " + key) {
			return async.Snooze(time.Hour)
		}
		l.add("charged", key)
		return nil
	})
	for _, key := range []string{"before", "after"} {
		ticket := r.Launch(s, key, 0)
		r.AwaitWaiting(s.Bus, query{Command: "charge"}, "time", 1)
		r.counted(1)(s.Bus.Backlog().Cancel(ctx, query{Command: "charge"}))
		r.awaitState(ticket, async.StateDead)
		l.add("mended", key)
		if key == "before" {
			r.awaitState(r.Launch(s, key, 0), async.StateSucceeded)
		}
		r.Must(s.Bus.DeadLetters().Replay(ctx, ticket.ID()))
		r.awaitState(ticket, async.StateSucceeded)
		r.awaitState(r.Launch(s, key, 0), async.StateSucceeded)
	}
	r.expectTrail(s, l, "mended before", "charged before", "mended after", "charged after")
}

func oneCancellationEndsAWorkflowAndItsCall(r *Rig) {
	s := r.ShopWorker(async.Config{}, checkout(time.Hour), func(context.Context, string, int) error {
		return async.Snooze(time.Hour)
	})
	ticket := r.Launch(s, "a", 1)
	r.awaitSteps(s, ticket, 1)
	r.Must(s.Bus.PauseQueue(r.Context(), "*"))
	r.counted(1)(s.Bus.Backlog().Cancel(r.Context(), query{Command: "charge"}))
	r.Eventually("the call has ended", func() bool {
		steps, err := s.Bus.Steps(r.Context(), ticket.ID())
		return err == nil && steps[0].State == async.StateCancelled
	})
	r.Must(errors.Join(ticket.Cancel(r.Context()), s.Bus.ResumeQueue(r.Context(), "*")))
	r.awaitState(ticket, async.StateCancelled)
}

func aCancellationPassesTheStepsThatWereAdded(r *Rig) {
	l := new(trail)
	task := l.task(func(context.Context, string, int) error {
		time.Sleep(time.Second)
		return nil
	})
	old := func(ctx context.Context, s *Shop, key string, n int) error {
		_, err := s.Charge(ctx, key, n)
		if err != nil {
			return err
		}
		_, err = AwaitPacked(ctx, key, time.Hour)
		ctx = context.WithoutCancel(ctx)
		return errors.Join(err, async.Sleep(ctx, "settle", time.Minute), s.Refund(ctx, key, n))
	}
	s := r.ShopWorker(async.Config{}, old, task)
	before, after := r.Launch(s, "before", 1), r.Launch(s, "after", 2)
	r.awaitSteps(s, after, 2)
	r.awaitSteps(s, before, 2)
	r.Must(before.Cancel(r.Context()))
	r.awaitSteps(s, before, 3)
	s, after = r.redeploy(s, after, func(ctx context.Context, s *Shop, key string, n int) error {
		if err := errors.Join(s.Turn(ctx, key, n), l.step(ctx, "audit")); err != nil {
			return err
		}
		return old(ctx, s, key, n)
	}, task)
	r.Must(after.Cancel(r.Context()))
	time.Sleep(time.Hour)
	r.expectTrail(s, l, "charge 1", "turn 1", "audit", "refund 1", "charge 2", "turn 2", "audit", "refund 2")
}

func aCancellationThatMeetsAnAddedWaitLeavesADeadLetter(r *Rig) {
	l := new(trail)
	s := r.ShopWorker(async.Config{}, checkout(time.Hour), l.task(nil))
	ticket := r.Launch(s, "a", 1)
	r.awaitSteps(s, ticket, 2)
	s, ticket = r.redeploy(s, ticket, func(ctx context.Context, s *Shop, key string, n int) error {
		if err := async.Sleep(ctx, "added", time.Hour); err != nil {
			return err
		}
		return checkout(time.Hour)(ctx, s, key, n)
	}, l.task(nil))
	r.Must(ticket.Cancel(r.Context()))
	r.expectText(r.awaitState(ticket, async.StateDead).Err, `"charge"`, "has not undone")
	r.Must(s.Bus.DeadLetters().Replay(r.Context(), ticket.ID()))
	r.awaitState(ticket, async.StateCancelled)
}

func aWorkflowWhoseLastStepsWereRemovedCanBeCancelled(r *Rig) {
	task := func(context.Context, string, int) error {
		time.Sleep(time.Second)
		return nil
	}
	s := r.ShopWorker(async.Config{}, func(ctx context.Context, s *Shop, key string, n int) error {
		return errors.Join(s.Notify(ctx, key, n), async.Sleep(ctx, "removed", time.Minute))
	}, task)
	ticket := r.Launch(s, "a", 1)
	r.awaitSteps(s, ticket, 2)
	_, ticket = r.redeploy(s, ticket, func(ctx context.Context, s *Shop, key string, _ int) (err error) {
		for n := int64(1); err == nil; n++ {
			_, err = s.Charge(ctx, key, 1)
			err = errors.Join(err, async.SetProgress(ctx, async.Progress{Done: n}))
		}
		return err
	}, task)
	time.Sleep(2 * time.Minute)
	r.Must(ticket.Cancel(r.Context()))
	if status := r.awaitState(ticket, async.StateCancelled); status.Progress.Done < 50 {
		r.Errorf("its progress is %+v", status.Progress)
	}
}
