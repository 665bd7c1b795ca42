package backendtest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

func aWorkflowThatDivergesRunsNothing(r *Rig) {
	ctx, l := r.Context(), new(trail)
	build := func(amount int) Plan {
		return func(ctx context.Context, s *Shop, key string, _ int) error {
			return checkout(time.Hour)(ctx, s, key, amount)
		}
	}
	s := r.ShopWorker(async.Config{}, build(1), l.task(nil))
	ticket := r.Launch(s, "a", 0)
	r.awaitSteps(s, ticket, 2)
	s, ticket = r.redeploy(s, ticket, build(2), l.task(nil))
	r.Must(s.Packed(ctx, "a", "box"))
	r.expectText(r.awaitState(ticket, async.StateDead).Err, `"charge"`, "the argument n")
	letter, err := s.Bus.DeadLetters().Get(ctx, ticket.ID())
	if err != nil || letter.Reason != async.DeadDiverged || len(l.all()) != 1 {
		r.Errorf("the letter is %+v, %v, after %q", letter, err, l.all())
	}
	r.Must(s.Bus.DeadLetters().Replay(ctx, ticket.ID()))
	r.awaitState(ticket, async.StateSucceeded)
	r.expectTrail(s, l, "charge 1", "notify 3")
}

// awaitSteps waits until a workflow has so many, and has been put aside.
func (r *Rig) awaitSteps(s *Shop, ticket *async.Ticket[int], n int) {
	r.Helper()
	r.Eventually(fmt.Sprint("the workflow has ", n, " steps"), func() bool {
		steps, err := s.Bus.Steps(r.Context(), ticket.ID())
		r.Must(err)
		return len(steps) == n
	})
	r.awaitState(ticket, async.StateWaiting)
}

// EarlierNotify is the command notify, as a build from before its renaming has it.
type EarlierNotify testjobs.TasksNotifyCommand

// AsyncSpec has the earlier name.
func (EarlierNotify) AsyncSpec() async.Spec[struct{}] { return async.Spec[struct{}]{Name: "tell"} }

// builds returns an old and a new build of one workflow, which awaits three signals. The new one has a step more and
// a step less, has renamed a command, and makes a second charge before the first. did is told of each function.
func builds(did func(key, name string)) (old, next Plan) {
	step := func(ctx context.Context, key, name string) error {
		_, err := async.Step(ctx, name, func(context.Context) (bool, error) {
			did(key, name)
			return true, nil
		})
		return err
	}
	rest := func(ctx context.Context, s *Shop, key string, notify func(n int) error) error {
		_, err := s.Charge(ctx, key, 1)
		for n := range 3 {
			_, awaitErr := AwaitPacked(ctx, key, time.Hour)
			err = errors.Join(err, awaitErr, notify(n))
		}
		return err
	}
	old = func(ctx context.Context, s *Shop, key string, _ int) error {
		return errors.Join(step(ctx, key, "removed"), rest(ctx, s, key, func(n int) error {
			return async.Send(ctx, s.Bus, EarlierNotify{Key: key, N: n})
		}))
	}
	next = func(ctx context.Context, s *Shop, key string, _ int) error {
		_, err := s.Charge(async.With(ctx, async.Named("deposit")), key, 2)
		return errors.Join(err, step(ctx, key, "added"), rest(ctx, s, key, func(n int) error {
			return s.Notify(ctx, key, n)
		}))
	}
	return old, next
}

func buildsRunAWorkflowByTurns(r *Rig) {
	l := new(trail)
	old, next := builds(func(_, name string) { l.add(name) })
	s := r.ShopWorker(async.Config{}, old, l.task(nil))
	ticket := r.Launch(s, "a", 0)
	r.awaitSteps(s, ticket, 3)
	for turn, build := range []Plan{next, old, next} {
		s, ticket = r.redeploy(s, ticket, build, l.task(nil))
		r.Must(s.Packed(r.Context(), "a", "box"))
		if turn < 2 {
			r.awaitSteps(s, ticket, 7+2*turn)
		}
	}
	r.awaitState(ticket, async.StateSucceeded)
	r.expectTrail(s, l, "removed", "added", "charge 1", "charge 2", "notify 0", "notify 1", "notify 2")
}

func aBatchIsToldOneThing(r *Rig) {
	l := new(trail)
	build := func(member async.Command[struct{}]) Plan {
		return func(ctx context.Context, s *Shop, _ string, _ int) error {
			then := testjobs.TasksNotifyCommand{N: 1}
			_, err := s.Bus.Batch(ctx, then, func(context.Context) error {
				l.add("adding")
				return errors.New("no members")
			})
			r.expectText(err, "no members")
			_, err = s.Bus.Batch(ctx, then, func(ctx context.Context) error { return async.Send(ctx, s.Bus, member) })
			_, awaitErr := AwaitPacked(ctx, "a", time.Hour)
			return errors.Join(err, awaitErr)
		}
	}
	s := r.ShopWorker(async.Config{}, build(testjobs.TasksNotifyCommand{}), l.task(nil))
	ticket := r.Launch(s, "a", 0)
	r.awaitSteps(s, ticket, 3)
	r.Eventually("the batch has ended", func() bool { return l.has("notify 1") })
	s, ticket = r.redeploy(s, ticket, build(testjobs.TasksRefundCommand{}), l.task(nil))
	r.Must(s.Packed(r.Context(), "a", "box"))
	r.expectText(r.awaitState(ticket, async.StateDead).Err, "other commands")
	r.Must(s.Bus.DeadLetters().Replay(r.Context(), ticket.ID()))
	r.expectTrail(s, l, "adding", "notify 0", "notify 1")
}
