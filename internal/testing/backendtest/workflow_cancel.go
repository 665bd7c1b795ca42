package backendtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

func aCancellationThatMeetsAChargeLeadsToTheRefund(r *Rig) {
	ctx, l := r.Context(), new(trail)
	charging := make(chan struct{}, 1)
	s := r.ShopWorker(async.Config{}, checkout(time.Hour), l.task(func(ctx context.Context, _ string, n int) error {
		switch n {
		case 1, 5:
			charging <- struct{}{}
			<-ctx.Done()
		case 2, 6:
			// The refund outlasts the workflow's stay with its worker.
			time.Sleep(200 * time.Millisecond)
		}
		if n == 5 {
			return ctx.Err()
		}
		return nil
	}))
	// The charge succeeds all the same, the second meets the wait, and the third charge gives up.
	for _, n := range []int{1, 3, 5} {
		ticket := r.Launch(s, fmt.Sprint("key", n), n)
		if n == 3 {
			r.awaitSteps(s, ticket, 2)
		} else {
			Receive(r, charging)
		}
		r.Must(ticket.Cancel(ctx))
		if n != 5 {
			r.Eventually("the refund has begun", func() bool { return l.has(fmt.Sprint("refund ", 2*n)) })
			r.counted(0)(s.Bus.Backlog().Cancel(ctx, query{ID: ticket.ID()}))
		}
		if _, err := ticket.Wait(ctx); !errors.Is(err, async.ErrCancelled) {
			r.Errorf("the workflow %d ended with %v", n, err)
		}
		if n == 3 {
			r.expectSteps(s, ticket.ID(), "call charge succeeded 6", "await packed cancelled", "call refund succeeded")
		}
	}
	r.expectTrail(s, l, "charge 1", "refund 2", "charge 3", "refund 6", "charge 5")
}

func theContextIsLiveUpToTheCancellation(r *Rig) {
	ctx, l := r.Context(), new(trail)
	release, running := make(chan struct{}), make(chan struct{}, 1)
	s := r.ShopWorker(async.Config{}, func(ctx context.Context, s *Shop, key string, n int) error {
		ticket, err := async.Submit(ctx, s.Bus, testjobs.TasksChargeCommand{Key: key, N: n})
		if err = cmp.Or(err, ctx.Err()); err != nil {
			r.Errorf("before the cancellation: %v", err)
			return err
		}
		if n == 1 {
			_, err = ticket.Wait(ctx)
		} else {
			_, err = async.Step(ctx, "long", func(ctx context.Context) (int, error) {
				running <- struct{}{}
				<-ctx.Done()
				return 0, ctx.Err()
			})
		}
		if !errors.Is(err, async.ErrCancelled) || !errors.Is(context.Cause(ctx), async.ErrCancelled) ||
			!errors.Is(s.Notify(ctx, key, 0), context.Canceled) {
			r.Errorf("after the cancellation: %v, %v", err, context.Cause(ctx))
		}
		// What was submitted runs on, and a compensation is tried again.
		ctx = context.WithoutCancel(ctx)
		_, waitErr := ticket.Wait(ctx)
		_, undoErr := async.Step(ctx, "undo", func(ctx context.Context) (int, error) {
			if !l.has(fmt.Sprint("undo ", n)) {
				l.add("undo", n)
				return 0, errors.New("not yet")
			}
			l.add("undone", n)
			return 0, ctx.Err()
		})
		return errors.Join(err, waitErr, undoErr)
	}, l.task(func(context.Context, string, int) error {
		<-release
		return nil
	}))
	waiting, stepping := r.Launch(s, "a", 1), r.Launch(s, "b", 2)
	r.awaitSteps(s, waiting, 1)
	Receive(r, running)
	r.Must(errors.Join(waiting.Cancel(ctx), stepping.Cancel(ctx)))
	r.Eventually("both wait again", func() bool {
		n, err := s.Bus.Backlog().Count(ctx, query{State: async.StateWaiting})
		r.Must(err)
		return n == 2
	})
	close(release)
	r.awaitState(waiting, async.StateCancelled)
	r.awaitState(stepping, async.StateCancelled)
	r.expectTrail(s, l, "charge 1", "undo 1", "undone 1", "charge 2", "undo 2", "undone 2")
}

func workflowsUnderFlowControl(r *Rig) {
	ctx, l := r.Context(), new(trail)
	s := r.ShopWorker(async.Config{}, func(ctx context.Context, s *Shop, key string, n int) error {
		err := l.step(ctx, fmt.Sprint("begin ", key, n))
		if key == "ordered" {
			r.expectText(s.Turn(ctx, key, n), "wait for ever")
			err = cmp.Or(err, s.Turn(ctx, "other", n))
		}
		// Each wait would cost a start of the rate.
		for range 3 {
			err = cmp.Or(err, async.Sleep(ctx, "nap", 5*time.Millisecond))
		}
		_, awaitErr := AwaitPacked(ctx, fmt.Sprint(key, n), time.Hour)
		return cmp.Or(err, awaitErr)
	}, l.task(nil))
	plans := testjobs.NewPlansProducer(s.Bus)
	awaitWaiting := func(n int) {
		r.AwaitWaiting(s.Bus, query{State: async.StateWaiting}, "the signal", n)
	}
	r.Must(errors.Join(plans.Ordered(ctx, "ordered", 1), plans.Ordered(ctx, "ordered", 2),
		plans.Limited(ctx, "limited", 1), plans.Limited(ctx, "limited", 2), plans.Unique(ctx, "unique", 1)))
	awaitWaiting(4)
	r.counted(0)(async.Withdraw(ctx, s.Bus, testjobs.PlansUniqueCommand{Key: "unique"}))
	r.Must(plans.Unique(ctx, "unique", 2))
	awaitWaiting(5)
	if l.has("begin ordered2") {
		r.Error("a workflow that waits has lost its turn")
	}
	want := []string{"turn 1", "turn 2"}
	for _, key := range []string{"ordered1", "ordered2", "limited1", "limited2", "unique1", "unique2"} {
		r.Must(s.Packed(ctx, key, "box"))
		want = append(want, "begin "+key)
	}
	r.expectTrail(s, l, want...)
}

func aCallThatNeedsAnAncestorsTurnFails(r *Rig) {
	s := r.ShopWorker(async.Config{}, func(ctx context.Context, s *Shop, key string, n int) error {
		child := testjobs.PlansRunCommand{Key: key, N: 1}
		switch {
		case n == 1:
			return s.Turn(ctx, key, n)
		case key == "called":
			_, err := async.Call(ctx, s.Bus, child)
			return err
		}
		ticket, err := async.Submit(ctx, s.Bus, child)
		if err == nil {
			_, err = ticket.Wait(ctx)
		}
		return err
	}, new(trail).task(nil))
	for _, key := range []string{"called", "submitted"} {
		ticket, err := async.Submit(r.Context(), s.Bus, testjobs.PlansOrderedCommand{Key: key})
		r.Must(err)
		_, err = ticket.Wait(r.Context())
		r.expectText(errors.Join(err, s.Bus.DeadLetters().Replay(r.Context(), ticket.ID())), "wait for ever")
		_, err = ticket.Wait(r.Context())
		r.expectText(err, "wait for ever")
	}
}
