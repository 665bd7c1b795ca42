package backendtest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

var errBroken = async.Permanent(errors.New("broken"))

// Each key's commands go through retries, snoozes, tickets, transactions and priorities, on two workers.
func sequencesKeepTheirOrder(r *Rig) {
	const keys, each = 6, 15
	var mu sync.Mutex
	ran, snoozed, running, done := map[string][]int{}, map[string]bool{}, newGauge(), make(chan struct{}, keys*each)
	run := func(ctx context.Context, key string, n int) error {
		defer running.enter(key)()
		info, _ := async.InfoFrom(ctx)
		mu.Lock()
		defer mu.Unlock()
		switch ran[key] = append(ran[key], n); {
		case n%5 == 1 && info.Attempt == 1:
			return errors.New("again")
		case n%5 == 2 && !snoozed[info.ID]:
			snoozed[info.ID] = true
			return async.Snooze(5 * time.Millisecond)
		}
		done <- struct{}{}
		return nil
	}
	r.FlowWorker(async.Config{}, run)
	r.FlowWorker(async.Config{Workers: 2}, run)
	bus, jobs := r.FlowProducer()
	var callers sync.WaitGroup
	for k := range keys {
		callers.Go(func() {
			for n := range each {
				ctx, key := async.With(r.Context(), async.Priority(async.PriorityLevel(n%3-1))), fmt.Sprint("key ", k)
				var err error
				switch n % 4 {
				case 0:
					_, err = async.Submit(ctx, bus, testjobs.FlowOrderedCommand{Key: key, N: n})
				case 1:
					err = jobs.OrderedTx(ctx, key, n)
				default:
					err = jobs.Ordered(ctx, key, n)
				}
				if err != nil {
					r.Error(err)
				}
			}
		})
	}
	callers.Wait()
	for range keys * each {
		Receive(r, done)
	}
	running.expectAtMost(r, 1)
	mu.Lock()
	defer mu.Unlock()
	for key, order := range ran {
		if !slices.IsSorted(order) || len(slices.Compact(slices.Clone(order))) != each {
			r.Errorf("%s ran %v", key, order)
		}
	}
}

func aDeadLetterHoldsItsSequence(r *Rig) {
	ctx, starts := r.Context(), r.NewStarts("a1", "a2")
	worker := r.FlowWorker(async.Config{}, starts.Run)
	bus, jobs := r.FlowProducer()
	var ids []string
	for n := 1; n <= 3; n++ {
		ticket, err := async.Submit(ctx, bus, testjobs.FlowOrderedCommand{Key: "a", N: n})
		r.Must(err)
		ids = append(ids, ticket.ID())
	}
	starts.Expect("a1")
	ofKey := query{Command: "ordered", Key: "a"}
	r.AwaitWaiting(bus, ofKey, "an earlier command of its sequence, ordered "+ids[0], 2)
	starts.End("a1", errBroken)
	r.AwaitWaiting(bus, ofKey, "the dead letter that holds its sequence, ordered "+ids[0], 2)
	r.Must(jobs.Ordered(ctx, "b", 1))
	starts.Expect("b1")
	r.counted(2)(bus.Backlog().Count(ctx, ofKey))
	r.counted(0)(bus.Backlog().Count(ctx, query{Command: "ordered", Key: "c"}))
	if f := r.Overview(worker).Queues[0].Flow; f == nil || f.Held.N != 1 || f.Order.N != 2 || f.Limit.N != 0 {
		r.Errorf("the overview has %+v", f)
	}

	r.Must(bus.DeadLetters().Replay(ctx, ids[0]))
	starts.Expect("a1", "a2")
	starts.End("a2", errBroken)
	r.AwaitWaiting(bus, ofKey, "the dead letter that holds its sequence, ordered "+ids[1], 1)
	r.Must(bus.DeadLetters().Delete(ctx, ids[1]))
	starts.Expect("a3")
	starts.ExpectNoMore(bus)
}

func noOtherEndHolds(r *Rig) {
	ctx, starts := r.Context(), r.NewStarts("a1", "a2", "a3", "a4", "a6", "a7")
	r.FlowWorker(async.Config{}, starts.Run)
	bus, jobs := r.FlowProducer()
	submit := func(n int) *async.Ticket[struct{}] {
		ticket, err := async.Submit(ctx, bus, testjobs.FlowOrderedCommand{Key: "a", N: n})
		r.Must(err)
		return ticket
	}
	r.Must(errors.Join(jobs.Skipping(ctx, "a", 1), jobs.Ordered(ctx, "a", 2)))
	running, retrying, waiting := submit(3), submit(4), submit(5)
	starts.Expect("a1")
	starts.End("a1", errBroken)
	starts.Expect("a2")
	starts.End("a2", testjobs.ErrDeclined)
	starts.Expect("a3")
	r.Must(errors.Join(waiting.Cancel(ctx), running.Cancel(ctx)))
	starts.Expect("a4")
	starts.End("a4", async.RetryAfter(errors.New("later"), time.Hour))
	r.AwaitWaiting(bus, query{ID: retrying.ID()}, "its next try", 1)

	answered := make(chan error)
	go func() {
		_, err := async.Call(ctx, bus, testjobs.FlowOrderedAskCommand{Key: "a", N: 6})
		answered <- err
	}()
	r.AwaitWaiting(bus, query{Command: "ordered.ask"}, retrying.ID(), 1)
	r.Must(errors.Join(jobs.Ordered(ctx, "a", 7), jobs.Ordered(ctx, "a", 8), retrying.Cancel(ctx)))
	starts.Expect("a6")
	starts.End("a6", errBroken)
	if err := Receive(r, answered); err == nil || !strings.Contains(err.Error(), "broken") {
		r.Errorf("the call gave %v", err)
	}
	// The one that was skipped has lost its place.
	starts.Expect("a7")
	letTheClockMove()
	r.counted(1)(bus.DeadLetters().ReplayCommand(ctx, "skipping"))
	starts.End("a7", nil)
	starts.Expect("a8", "a1")
	starts.ExpectNoMore(bus)
	for _, ticket := range []*async.Ticket[struct{}]{running, retrying, waiting} {
		if _, err := ticket.Wait(ctx); !errors.Is(err, async.ErrCancelled) {
			r.Errorf("a cancelled one gave %v", err)
		}
	}
}

func aDelayedCommandJoinsWhenItIsDue(r *Rig) {
	ctx, starts := r.Context(), r.NewStarts("a3")
	bus, jobs := r.FlowProducer()
	r.Must(errors.Join(
		jobs.Skipping(async.With(ctx, async.After(time.Hour)), "a", 1),
		jobs.Ordered(ctx, "a", 2),
		jobs.Ordered(ctx, "a", 3),
		jobs.Ordered(ctx, "a", 4),
	))
	r.FlowWorker(async.Config{}, starts.Run)
	starts.Expect("a2", "a3")
	letTheClockMove()
	r.counted(1)(bus.Backlog().RunAt(ctx, query{Command: "skipping"}, time.Now()))
	starts.End("a3", nil)
	starts.Expect("a4", "a1")

	// Those with one due time keep the order in which they were sent.
	due := time.Now().Add(500 * time.Millisecond)
	var names []string
	for n := range 10 {
		r.Must(jobs.Ordered(async.With(ctx, async.At(due)), "b", n))
		names = append(names, fmt.Sprint("b", n))
	}
	if time.Now().After(due) {
		// On a slow machine, the last were not delayed at all.
		names = []string{strings.Join(names, " ")}
	}
	starts.Expect(names...)
	starts.ExpectNoMore(bus)
}

func aMessageWithoutKeysJoins(r *Rig) {
	ctx, starts := r.Context(), r.NewStarts("a1")
	r.FlowWorker(async.Config{}, starts.Run)
	bus, jobs := r.FlowProducer()
	r.Must(jobs.Ordered(ctx, "a", 1))
	starts.Expect("a1")
	backend := r.Open(r)
	r.Publish(backend, "foreign", `{"key":"a","n":2}`, "async-command", "ordered")
	r.AwaitWaiting(bus, query{Command: "ordered", Key: "a"}, "an earlier command", 1)
	r.Publish(backend, "", `{"key":"a","n":3}`, "async-command", "ordered", "async-flow",
		"forged order/\x00 limit/../x", "async-row", "1")
	r.AwaitWaiting(bus, query{Command: "ordered", Key: "a"}, "an earlier command", 2)
	r.Publish(backend, "bad", `{"key":`, "async-command", "ordered")
	r.AwaitDead(bus, 1)
	starts.End("a1", nil)
	starts.Expect("a2", "a3")
	starts.ExpectNoMore(bus)
}

// This is the backlog of a command whose mark has just been given order.
func aBacklogWithoutKeysKeepsItsOrder(r *Rig) {
	backend, starts := r.Open(r), r.NewStarts()
	for n := range 30 {
		r.Publish(backend, fmt.Sprint(n), fmt.Sprintf(`{"key":"a","n":%d}`, n), "async-command", "ordered")
	}
	cfg := async.Config{}
	if !declares(backend, "Depth") {
		// Its subscriptions compete, and deliver in no order.
		cfg.Workers = 1
	}
	bus := r.FlowWorker(cfg, starts.Run)
	for n := range 30 {
		starts.Expect(fmt.Sprint("a", n))
	}
	starts.ExpectNoMore(bus)
}

func nestedCallsWaitTheirTurn(r *Rig) {
	ctx, starts, answers := r.Context(), r.NewStarts("b1"), make(chan error, 1)
	var worker *async.Bus
	ready := make(chan struct{})
	worker = r.FlowWorker(async.Config{Workers: 2}, func(ctx context.Context, key string, n int) error {
		<-ready
		var got int
		var err error
		switch jobs := testjobs.NewFlowProducer(worker); fmt.Sprint(key, n) {
		case "a1":
			if got, err = jobs.OrderedAsk(ctx, "b", 2); got != 4 && err == nil {
				err = fmt.Errorf("got %d", got)
			}
		case "a2":
			_, err = jobs.OrderedAsk(ctx, "c", 1)
		case "c1":
			_, err = jobs.OrderedAsk(ctx, "a", 9)
			return err
		case "d1":
			_, err = jobs.LimitedAsk(ctx, "d", 2)
		case "d2":
			_, err = jobs.LimitedAsk(ctx, "d", 3)
			return err
		default:
			return starts.Run(ctx, key, n)
		}
		answers <- err
		return nil
	})
	close(ready)
	bus, jobs := r.FlowProducer()
	r.Must(jobs.Ordered(ctx, "b", 1))
	starts.Expect("b1")
	r.Must(jobs.Ordered(ctx, "a", 1))
	r.AwaitWaiting(bus, query{Command: "ordered.ask"}, "an earlier command", 1)
	// While it waits, its worker is free.
	r.Must(errors.Join(jobs.Ordered(ctx, "b", 3), jobs.Ordered(ctx, "e", 1)))
	starts.Expect("e1")
	starts.End("b1", nil)
	starts.Expect("b2", "b3")
	r.Must(Receive(r, answers))

	r.Must(jobs.Ordered(ctx, "a", 2))
	err := Receive(r, answers)
	if err == nil || !strings.Contains(err.Error(), "its caller ordered is running in the same sequence") {
		r.Errorf("a call into its caller's caller's sequence gave %v", err)
	}
	r.Must(jobs.Limited(ctx, "d", 1))
	if err := Receive(r, answers); err == nil || !strings.Contains(err.Error(), "has the last place of its limit") {
		r.Errorf("a third call under a limit of two gave %v", err)
	}
	starts.ExpectNoMore(bus)
}
