package backendtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// checkout charges, awaits the warehouse, and refunds unless that answers.
func checkout(timeout time.Duration) Plan {
	return func(ctx context.Context, s *Shop, key string, n int) error {
		charge, err := s.Charge(ctx, key, n)
		if err != nil {
			return err
		}
		parcel, err := AwaitPacked(ctx, key, timeout)
		if err != nil {
			return errors.Join(err, s.Refund(context.WithoutCancel(ctx), key, charge))
		}
		return s.Notify(ctx, key, len(parcel))
	}
}

func aWorkflowGoesOnInAnotherProcess(r *Rig) {
	ctx, l := r.Context(), new(trail)
	plan := func(ctx context.Context, s *Shop, key string, n int) error {
		err := errors.Join(l.step(ctx, "look"), async.Sleep(ctx, "nap", 30*time.Millisecond), l.step(ctx, "look"))
		return cmp.Or(err, checkout(time.Hour)(ctx, s, key, n))
	}
	first := r.ShopWorker(async.Config{}, plan, l.task(nil))
	ticket := r.Launch(first, "a", 7)
	var entry async.BacklogEntry
	r.Eventually("it awaits the signal", func() bool {
		page, err := first.Bus.Backlog().List(ctx, query{State: async.StateWaiting})
		r.Must(err)
		if len(page.Entries) > 0 {
			entry = page.Entries[0]
		}
		return strings.Contains(entry.WaitsFor, `the signal packed with the key "a"`)
	})
	if due := time.Until(entry.DueAt); due < 50*time.Minute || due > time.Hour+time.Second {
		r.Errorf("it is due in %v", due)
	}
	r.counted(0)(first.Bus.Backlog().RunAt(ctx, query{ID: ticket.ID()}, time.Now()))
	r.counted(0)(first.Bus.Backlog().Count(ctx, query{State: async.StateQueued}))
	r.Must(first.Bus.Close())

	second := r.ShopWorker(async.Config{}, plan, l.task(nil))
	r.Must(second.Packed(ctx, "a", "box"))
	if status := r.awaitState(r.again(second, ticket), async.StateSucceeded); status.Result != 14 {
		r.Errorf("it returned %d", status.Result)
	}
	r.expectTrail(second, l, "look", "look", "charge 7", "notify 3")
	steps := r.expectSteps(second, ticket.ID(), "step look succeeded true", "sleep nap succeeded",
		"step look succeeded true", "call charge succeeded 14", `await packed succeeded {"key":"a","parcel":"box"}`,
		"send notify succeeded")
	if len(steps) > 2 && steps[2].StartedAt.Sub(steps[1].StartedAt) < 30*time.Millisecond {
		r.Errorf("it woke early: %+v", steps)
	}
	r.History(second.Bus, async.HistoryQuery{Parent: ticket.ID()}, 2)
}

// again returns the ticket of a workflow on another bus.
func (r *Rig) again(s *Shop, of *async.Ticket[int]) *async.Ticket[int] {
	r.Helper()
	ticket, err := async.Track[testjobs.PlansRunCommand](r.Context(), s.Bus, of.ID())
	r.Must(err)
	return ticket
}

// The calls take longer than a workflow stays with its worker, of which there is one.
func callsWaitWithNoWorker(r *Rig) {
	l := new(trail)
	slow := l.task(func(context.Context, string, int) error {
		time.Sleep(120 * time.Millisecond)
		return nil
	})
	s := r.ShopWorker(async.Config{Workers: 1}, func(ctx context.Context, s *Shop, key string, n int) error {
		defer func() { _ = s.Notify(ctx, key, 100+n) }()
		var tickets []*async.Ticket[int]
		for i := range n {
			ticket, err := async.Submit(ctx, s.Bus, testjobs.TasksChargeCommand{Key: key, N: i})
			if err != nil {
				return err
			}
			tickets = append(tickets, ticket)
		}
		sum := 0
		for _, ticket := range tickets {
			charged, err := ticket.Wait(ctx)
			if sum += charged; err != nil {
				return err
			}
		}
		if n > 0 {
			inner, err := testjobs.NewPlansProducer(s.Bus).Run(ctx, key, 0)
			return errors.Join(err, s.Turn(ctx, key, inner), s.Refund(ctx, key, sum))
		}
		return nil
	}, slow)
	result, err := testjobs.NewPlansProducer(s.Bus).Run(r.Context(), "a", 3)
	if err != nil || result != 6 {
		r.Errorf("it returned %d, %v", result, err)
	}
	r.expectTrail(s, l, "charge 0", "charge 1", "charge 2", "notify 100", "turn 0", "refund 6", "notify 103")
}

func manyCommandsAreOneStep(r *Rig) {
	l := new(trail)
	notice := func(n int) testjobs.TasksNotifyCommand { return testjobs.TasksNotifyCommand{N: n} }
	s := r.ShopWorker(async.Config{}, func(ctx context.Context, s *Shop, key string, _ int) error {
		err := async.SendAll(ctx, s.Bus, []testjobs.TasksNotifyCommand{notice(1), notice(2)})
		_, full := s.Bus.Batch(ctx, notice(5), func(ctx context.Context) error {
			return errors.Join(
				s.Notify(ctx, key, 3), async.SendAll(ctx, s.Bus, []testjobs.TasksNotifyCommand{notice(4)}),
			)
		})
		_, empty := s.Bus.Batch(ctx, notice(6), func(context.Context) error { return nil })
		once := async.With(ctx, async.Dedupe("once"))
		err = errors.Join(err, full, empty, s.Notify(once, key, 7), s.Notify(once, key, 7))
		if reused := s.Notify(once, key, 8); !errors.Is(reused, async.ErrKeyReused) {
			r.Errorf("a key that is reused gave %v", reused)
		}
		for range 2 {
			if charged, err := s.Charge(once, key, 9); err != nil || charged != 18 {
				r.Errorf("a call with a key gave %d, %v", charged, err)
			}
		}
		return cmp.Or(err, async.Sleep(ctx, "nap", time.Millisecond))
	}, l.task(nil))
	r.awaitState(r.Launch(s, "a", 0), async.StateSucceeded)
	r.expectTrail(s, l, "notify 1", "notify 2", "notify 3", "notify 4", "notify 5", "notify 6", "notify 7", "charge 9")
}

func aStepsErrorIsToldAgainOnceAStepFollows(r *Rig) {
	l := new(trail)
	fail := func(ctx context.Context, name string, err error) error {
		_, err = async.Step(ctx, name, func(context.Context) (int, error) {
			l.add(name)
			return 1, err
		})
		return err
	}
	s := r.ShopWorker(async.Config{}, func(ctx context.Context, _ *Shop, _ string, _ int) error {
		err := fail(ctx, "listed", fmt.Errorf("no: %w", &testjobs.LimitError{Limit: 5}))
		if limit, ok := errors.AsType[*testjobs.LimitError](err); !ok || limit.Limit != 5 {
			r.Errorf("it was told %v", err)
		}
		return errors.Join(async.Sleep(ctx, "nap", time.Millisecond), fail(ctx, "last", errors.New("broken")))
	}, l.task(nil))
	ticket := r.Launch(s, "a", 0)
	r.expectText(r.awaitState(ticket, async.StateDead).Err, "broken")
	r.expectTrail(s, l, "listed", "last", "last", "last")
	r.expectSteps(s, ticket.ID(), "step listed rejected no: over the limit of 5", "sleep nap succeeded")
}

func attemptsCountFromTheLastStep(r *Rig) {
	l := new(trail)
	s := r.ShopWorker(async.Config{}, func(ctx context.Context, _ *Shop, _ string, n int) error {
		for range n {
			if _, err := async.Step(ctx, "flaky", func(context.Context) (int, error) {
				l.add("try")
				if len(l.all())%2 == 1 {
					return 0, errors.New("not yet")
				}
				return 1, nil
			}); err != nil {
				return err
			}
		}
		return nil
	}, l.task(nil))
	r.awaitState(r.Launch(s, "a", 5), async.StateSucceeded)
}

func aFailedCallIsADeadLetterThatAReplayMakesAgain(r *Rig) {
	ctx, l := r.Context(), new(trail)
	ids := make(chan string, 100)
	task := l.task(func(ctx context.Context, _ string, n int) error {
		if info, _ := async.InfoFrom(ctx); info.Command == "refund" {
			ids <- info.ID
		}
		if n == 1 || n > 2 && !l.has("mended") {
			return errors.New("the bank is down")
		}
		return nil
	})
	s := r.ShopWorker(async.Config{}, func(ctx context.Context, s *Shop, key string, _ int) error {
		// A send follows this failure, so it stands.
		_, _ = s.Charge(ctx, key, 1)
		ticket, err := async.Submit(ctx, s.Bus, testjobs.TasksChargeCommand{Key: key, N: 4})
		if err != nil {
			return err
		}
		refunded := s.Refund(ctx, key, 3)
		_, err = ticket.Wait(ctx)
		return errors.Join(testjobs.ErrDeclined, refunded, err)
	}, task)
	ticket := r.Launch(s, "a", 0)
	status := r.awaitState(ticket, async.StateDead)
	r.expectText(status.Err, "the bank is down")
	// Only what was submitted has a dead letter of its own.
	r.AwaitDead(s.Bus, 2)

	l.add("mended")
	r.Must(s.Bus.DeadLetters().Replay(ctx, ticket.ID()))
	r.awaitState(ticket, async.StateRejected)
	r.AwaitDead(s.Bus, 0)
	r.expectTrail(s, l, slices.Concat(slices.Repeat([]string{"charge 1"}, 3), []string{"mended"},
		slices.Repeat([]string{"charge 4", "refund 3"}, 4))...)
	for first := Receive(r, ids); len(ids) > 0; {
		if id := <-ids; id != first {
			r.Errorf("the refund had the tracking numbers %s and %s", first, id)
		}
	}
}

func aCallerGivesUpAndTheWorkflowGoesOn(r *Rig) {
	l := new(trail)
	s := r.ShopWorker(async.Config{Inline: []string{"*"}}, checkout(time.Hour), l.task(nil))
	ctx, cancel := context.WithTimeout(r.Context(), time.Second)
	defer cancel()
	_, err := testjobs.NewPlansProducer(s.Bus).Run(ctx, "a", 1)
	if !errors.Is(err, async.ErrMayRun) {
		r.Errorf("its caller got %v", err)
	}
	r.Must(s.Packed(r.Context(), "a", "box"))
	r.expectTrail(s, l, "charge 1", "notify 3")
}
