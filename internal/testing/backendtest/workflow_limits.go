package backendtest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

func stepsNeedAWorkflow(r *Rig) {
	check := func(ctx context.Context) {
		_, stepErr := async.Step(ctx, "look", func(context.Context) (int, error) { return 0, nil })
		_, awaitErr := AwaitPacked(ctx, "a", time.Hour)
		for _, err := range []error{stepErr, awaitErr, async.Sleep(ctx, "nap", time.Hour)} {
			r.expectText(err, "mark the method workflow")
		}
	}
	check(r.Context())
	r.expectText(async.SetProgress(r.Context(), async.Progress{}), "not that of a command's method")
	s := r.ShopWorker(async.Config{}, func(ctx context.Context, s *Shop, key string, n int) error {
		_, err := async.Step(ctx, "outer", func(ctx context.Context) (int, error) {
			check(ctx)
			return s.Charge(ctx, key, n)
		})
		return err
	}, func(ctx context.Context, _ string, _ int) error {
		check(ctx)
		r.expectText(async.SetProgress(ctx, async.Progress{Cursor: strings.Repeat("x", 4097)}), "limit of 4096")
		return nil
	})
	r.awaitState(r.Launch(s, "a", 0), async.StateSucceeded)
}

func badStepsAreRefused(r *Rig) {
	s := r.ShopWorker(async.Config{MaxPayload: 1000}, func(ctx context.Context, s *Shop, key string, n int) error {
		for _, timeout := range []time.Duration{0, -time.Second} {
			_, err := AwaitPacked(ctx, key, timeout)
			r.expectText(err, "must be positive")
		}
		_, err := AwaitPacked(ctx, "", time.Hour)
		r.expectText(err, "the key is empty")
		_, err = async.Await[testjobs.TasksNotifyCommand](ctx, key, time.Hour)
		r.expectText(err, "no signal=")
		r.expectText(async.Sleep(ctx, "", time.Hour), "1 to 200 bytes")
		r.expectText(s.Notify(ctx, strings.Repeat("x", 1000), n), "MaxPayload")
		_, err = async.Step(
			ctx, "large", func(context.Context) (string, error) { return strings.Repeat("x", 1000), nil },
		)
		r.expectText(err, `"large"`, "limit of 1000")
		return err
	}, new(trail).task(nil))
	ticket := r.Launch(s, "a", 0)
	if status := r.awaitState(ticket, async.StateDead); status.Attempts != 1 {
		r.Errorf("it was tried %d times", status.Attempts)
	}
	r.expectSteps(s, ticket.ID())
}

func aWorkflowHasAtMostTenThousandSteps(r *Rig) {
	made := 0
	s := r.ShopWorker(async.Config{}, func(ctx context.Context, _ *Shop, _ string, _ int) error {
		for made = 0; ; made++ {
			if err := async.Sleep(ctx, "none", 0); err != nil {
				return err
			}
		}
	}, new(trail).task(nil))
	r.expectText(r.awaitState(r.Launch(s, "a", 0), async.StateDead).Err, "10000 steps")
	if made != 10_000 {
		r.Errorf("it has made %d", made)
	}
}

func whatIsNotRecordedPointsToStep(r *Rig) {
	s := r.ShopWorker(async.Config{}, func(ctx context.Context, s *Shop, key string, n int) error {
		_, countErr := s.Bus.Backlog().Count(ctx, query{})
		_, historyErr := s.Bus.History().List(ctx, async.HistoryQuery{})
		_, eraseErr := s.Bus.Erase(ctx, "key", "b")
		_, withdrawErr := async.Withdraw(ctx, s.Bus, testjobs.PlansUniqueCommand{Key: key})
		_, foreignErr := testjobs.NewTasksProducer(s.Bus.To("other")).Charge(ctx, key, n)
		ticket, err := async.Submit(ctx, s.Bus, testjobs.TasksChargeCommand{})
		if err != nil {
			return err
		}
		_, statusErr := ticket.Status(ctx)
		_, busyErr := async.Step(ctx, "busy", func(context.Context) (int, error) { return 0, s.Notify(ctx, key, n) })
		for _, err := range []error{
			countErr, historyErr, eraseErr, withdrawErr, foreignErr, statusErr, busyErr, ticket.Cancel(ctx),
			s.Bus.Unschedule(ctx, "a"), s.Bus.PauseQueue(ctx, "main"), s.Bus.DeadLetters().Replay(ctx, "a"),
		} {
			r.expectText(err, "async.Step")
		}
		return nil
	}, new(trail).task(nil))
	r.awaitState(r.Launch(s, "a", 0), async.StateSucceeded)
}

func aWorkflowThatIsPutAsideRunsOnlyItsDeferredFunctions(r *Rig) {
	l := new(trail)
	s := r.ShopWorker(async.Config{}, func(ctx context.Context, s *Shop, key string, n int) error {
		defer func() {
			err := s.Notify(context.WithoutCancel(ctx), key, n)
			l.add("deferred", errors.Is(err, async.ErrSuspended), recover())
			if progressErr := async.SetProgress(ctx, async.Progress{Done: 1}); (progressErr == nil) != (err == nil) {
				r.Errorf("its progress gave %v", progressErr)
			}
		}()
		_, err := AwaitPacked(ctx, key, time.Hour)
		l.add("woken")
		return err
	}, l.task(nil))
	ticket := r.Launch(s, "a", 1)
	r.awaitState(ticket, async.StateWaiting)
	r.Must(s.Packed(r.Context(), "a", "box"))
	r.awaitState(ticket, async.StateSucceeded)
	r.expectTrail(s, l, "deferred true <nil>", "woken", "deferred false <nil>", "notify 1")
}

// The mark has timeout=1m.
func theTimeoutBoundsTheRunningBetweenTwoWaits(r *Rig) {
	l := new(trail)
	s := r.ShopWorker(async.Config{}, func(ctx context.Context, _ *Shop, key string, n int) error {
		for range 5 {
			if _, err := async.Step(ctx, "slow", func(ctx context.Context) (int, error) {
				select {
				case <-time.After(time.Duration(n) * time.Second):
					l.add(key)
				case <-ctx.Done():
				}
				return 0, ctx.Err()
			}); err != nil {
				r.Errorf("it was told %v", err)
			}
		}
		return nil
	}, l.task(nil))
	slow, stuck := r.Launch(s, "slow", 40), r.Launch(s, "stuck", 100)
	time.Sleep(time.Hour)
	r.awaitState(slow, async.StateSucceeded)
	r.expectText(r.awaitState(stuck, async.StateDead).Err, "timed out after 1m0s")
	r.expectTrail(s, l, slices.Repeat([]string{"slow"}, 5)...)
}

func aMiddlewaresDeadlineSpendsAnAttempt(r *Rig) {
	cfg := async.Config{Middleware: []message.HandlerMiddleware{func(next message.HandlerFunc) message.HandlerFunc {
		return func(msg *message.Message) ([]*message.Message, error) {
			ctx, cancel := context.WithTimeout(msg.Context(), time.Second)
			defer cancel()
			msg.SetContext(ctx)
			return next(msg)
		}
	}}}
	l := new(trail)
	s := r.ShopWorker(cfg, func(ctx context.Context, _ *Shop, _ string, _ int) error {
		_, err := async.Step(ctx, "stuck", func(ctx context.Context) (int, error) {
			l.add("stuck")
			<-ctx.Done()
			return 0, ctx.Err()
		})
		return err
	}, l.task(nil))
	r.expectText(r.awaitState(r.Launch(s, "a", 0), async.StateDead).Err, "deadline")
	r.expectTrail(s, l, "stuck", "stuck", "stuck")
}

func signalsExpireAndStepsGoWithTheHistory(r *Rig) {
	ctx := r.Context()
	s := r.ShopWorker(async.Config{}, checkout(time.Second), new(trail).task(nil))
	signal, err := async.Submit(ctx, s.Bus, testjobs.EventsPackedCommand{Key: "nobody"})
	r.Must(err)
	ticket := r.Launch(s, "a", 1)
	r.Must(s.Packed(ctx, "a", "box"))
	time.Sleep(time.Minute)
	r.expectSteps(s, ticket.ID(), "call charge succeeded 2", `await packed succeeded {"key":"a","parcel":"box"}`,
		"send notify succeeded")
	r.Must(s.Bus.Close())
	time.Sleep(30*24*time.Hour - 2*time.Minute)

	s = r.ShopWorker(async.Config{}, checkout(time.Second), new(trail).task(nil))
	r.AwaitWaiting(s.Bus, query{Command: "packed"}, "a workflow that awaits it", 1)
	signal, err = async.Track[testjobs.EventsPackedCommand](ctx, s.Bus, signal.ID())
	r.Must(err)
	time.Sleep(2 * time.Minute)
	if _, err := signal.Wait(ctx); !errors.Is(err, async.ErrExpired) {
		r.Errorf("the signal has ended with %v", err)
	}
	r.AwaitDead(s.Bus, 0)
	if _, err := s.Bus.Steps(ctx, ticket.ID()); !errors.Is(err, async.ErrNotFound) {
		r.Errorf("the steps gave %v", err)
	}
}
