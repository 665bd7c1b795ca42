package async_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

func TestBadBacklogQueriesChangeNothing(t *testing.T) {
	inMemory(t, func(r *rig) {
		ctx, bus := r.Context(), r.Bus(async.Config{})
		r.Must(async.Send(ctx, bus, testjobs.JobsHeavyCommand{}))
		for q, want := range map[async.BacklogQuery]string{
			{State: "pending"}:       `there is no state "pending"`,
			{State: async.StateDead}: "is final",
			{Queue: "haevy"}:         "did you mean heavy?",
			{Cursor: "next"}:         "ursor",
			{Limit: 1001}:            "imit",
		} {
			_, listErr := bus.Backlog().List(ctx, q)
			_, countErr := bus.Backlog().Count(ctx, q)
			_, cancelErr := bus.Backlog().Cancel(ctx, q)
			_, runErr := bus.Backlog().RunAt(ctx, q, time.Now())
			for _, err := range []error{listErr, countErr, cancelErr, runErr} {
				expectError(t, err, want)
			}
		}
		_, err := bus.Backlog().Cancel(ctx, async.BacklogQuery{})
		expectError(t, err, "no filter")
		_, err = bus.Backlog().RunAt(ctx, async.BacklogQuery{Command: "heavy"}, time.Now().AddDate(11, 0, 0))
		expectError(t, err, "ten years")
		if entries := r.Backlog(bus, async.BacklogQuery{}); len(entries) != 1 || entries[0].DueAt.After(time.Now()) {
			t.Errorf("the backlog is %+v", entries)
		}
	})
}

func TestTheBacklogNeedsAStore(t *testing.T) {
	onGoChannel(t, func(r *rig) {
		bus := r.Worker(async.Config{}, succeed)
		_, err := bus.Backlog().List(r.Context(), async.BacklogQuery{})
		expectError(t, err, "Config.Store")
		_, err = bus.Workers(r.Context())
		expectError(t, err, "Config.Store")
	})
}

func TestAQueryByCommandFindsItsEarlierNames(t *testing.T) {
	inMemory(t, func(r *rig) {
		bus := r.Bus(async.Config{})
		r.Must(testjobs.RegisterJobs(bus, testjobs.Func(succeed)))
		r.Publish(r.Open(r), "old", `{"n":1}`, "async-command", "did", "async-ctx-tenant", "acme")
		entries := r.Backlog(bus, async.BacklogQuery{Command: "do"})
		if len(entries) != 1 || entries[0].ContextValues["tenant"] != "acme" {
			t.Errorf("the backlog is %+v", entries)
		}
	})
}

func TestCancellingReachesACommandThatWaitsInAWorker(t *testing.T) {
	inMemory(t, func(r *rig) {
		record, tries := backendtest.Record(nil)
		ctx := r.Context()
		bus := r.Worker(async.Config{Queues: map[string]async.QueueConfig{"main": {Rate: 0.001}, "heavy": {}}}, record)
		r.Must(async.Send(ctx, bus, testjobs.JobsDoCommand{}))
		backendtest.Receive(t, tries)
		ticket, err := async.Submit(ctx, bus, testjobs.JobsDoCommand{})
		r.Must(err)
		synctest.Wait()
		e := r.Backlog(bus, async.BacklogQuery{ID: ticket.ID()})[0]
		if e.Attempts != 0 || !strings.Contains(e.WaitsFor, "rate limit") {
			t.Errorf("it is listed as %+v", e)
		}
		began := time.Now()
		r.Must(ticket.Cancel(ctx))
		if _, err := ticket.Wait(ctx); !errors.Is(err, async.ErrCancelled) || time.Since(began) > 0 || len(tries) > 0 {
			t.Errorf("got %v after %v, and %d tries", err, time.Since(began), len(tries))
		}
	})
}

func TestACallerIsToldOfACancellationDuringAPause(t *testing.T) {
	inMemory(t, func(r *rig) {
		ctx, bus := r.Context(), r.Worker(async.Config{}, succeed)
		r.Must(bus.PauseQueue(ctx, "*"))
		time.AfterFunc(time.Second, func() {
			if n, err := bus.Backlog().Cancel(ctx, async.BacklogQuery{Command: "ask"}); n != 1 || err != nil {
				t.Errorf("cancelled %d, %v", n, err)
			}
		})
		if _, err := async.Call(ctx, bus, testjobs.JobsAskCommand{}); !errors.Is(err, async.ErrCancelled) {
			t.Errorf("got %v", err)
		}
	})
}

func TestCancellingASnoozedTickFreesItsTimer(t *testing.T) {
	inMemory(t, func(r *rig) {
		record, tries := backendtest.Record(func(context.Context, int) error { return async.Snooze(time.Hour) })
		bus := r.Ticker(async.Config{}, record)
		first := backendtest.Receive(t, tries)
		synctest.Wait()
		_, err := bus.Backlog().Cancel(r.Context(), async.BacklogQuery{Command: "tick"})
		r.Must(err)
		if next := backendtest.Receive(t, tries); next.Tick.Sub(first.Tick) != time.Second {
			t.Errorf("the next tick came after %v", next.Tick.Sub(first.Tick))
		}
	})
}

func TestASnoozeIsAFailureWhereNoQueueCanWait(t *testing.T) {
	inMemory(t, func(r *rig) {
		var bus *async.Bus
		record, tries := backendtest.Record(func(ctx context.Context, n int) error {
			if n == 0 {
				return async.Send(ctx, bus, testjobs.JobsDoCommand{N: 1})
			}
			return async.Snooze(time.Hour)
		})
		bus = r.Worker(async.Config{Inline: []string{"do"}}, record)
		_, err := async.Call(r.Context(), bus, testjobs.JobsAskCommand{N: 1})
		expectError(t, err, "snoozed for 1h")
		// The snooze of an inline command is not its caller's.
		r.Must(async.Send(r.Context(), bus, testjobs.JobsThriceCommand{}))
		time.Sleep(time.Minute)
		if letter := onlyDeadLetter(r, bus); letter.Attempts != 3 || len(tries) != 7 {
			t.Errorf("after %d tries: %+v", len(tries), letter)
		}
	})
}

func TestAQueueWithNoWorkerIsAProblem(t *testing.T) {
	inMemory(t, func(r *rig) {
		logger, lines := backendtest.LogLines()
		ctx, bus := r.Context(), r.Bus(async.Config{Logger: logger})
		expect := func(after time.Duration, queues ...string) {
			t.Helper()
			time.Sleep(after)
			synctest.Wait()
			problems := r.Overview(bus).Problems
			if !slices.EqualFunc(problems, queues, func(problem, queue string) bool {
				return strings.Contains(problem, "the queue "+queue+" has commands")
			}) {
				t.Errorf("the problems are %q, want those of %q", problems, queues)
			}
		}
		worker := r.Worker(async.Config{}, succeed)
		r.Must(async.Send(ctx, bus.To("biling"), testjobs.JobsDoCommand{}))
		r.Must(async.Send(ctx, bus, testjobs.JobsDoCommand{}, async.After(time.Hour)))
		expect(59 * time.Second)
		if len(lines) > 0 {
			t.Errorf("it logged %s", <-lines)
		}
		expect(10*time.Second, "main of the service biling")
		if len(lines) != 1 || !strings.Contains(<-lines, "no worker") {
			t.Errorf("%d lines are left", len(lines))
		}
		if n, err := bus.To("biling").Backlog().Cancel(ctx, async.BacklogQuery{Queue: "*"}); n != 1 || err != nil {
			t.Errorf("cancelled %d, %v", n, err)
		}
		r.Must(errors.Join(worker.Close(), async.Send(ctx, bus, testjobs.JobsDoCommand{})))
		expect(59 * time.Second)
		expect(2*time.Second, async.MainQueue)
		r.Worker(async.Config{}, succeed)
		expect(0)
	})
}

func TestAKeyOfACommandThatHasNoneIsAnError(t *testing.T) {
	inMemory(t, func(r *rig) {
		ctx, worker, sender := r.Context(), r.Bus(async.Config{}), r.Bus(async.Config{})
		expectRefusals := func(bus *async.Bus) {
			t.Helper()
			for _, name := range []string{"do", "high", "same"} {
				q := async.BacklogQuery{Command: name, Key: "a"}
				_, cancelled := bus.Backlog().Cancel(ctx, q)
				_, moved := bus.Backlog().RunAt(ctx, q, time.Now())
				_, counted := bus.Backlog().Count(ctx, q)
				_, listed := bus.Backlog().List(ctx, q)
				for _, err := range []error{cancelled, moved, counted, listed} {
					expectError(t, err, "the mark of "+name+" names no key")
				}
			}
			_, err := bus.Backlog().Cancel(ctx, async.BacklogQuery{Command: "ordered", Key: "a"})
			r.Must(err)
		}
		flow := testjobs.NewFlowProducer(sender)
		r.Must(errors.Join(
			testjobs.NewJobsProducer(sender).Do(ctx, 1),
			flow.High(ctx, "a", 1),
			flow.Same(ctx, "a", 1),
			flow.Ordered(ctx, "a", 1),
		))
		expectRefusals(sender)
		r.Must(testjobs.RegisterJobs(worker, testjobs.Func(succeed)))
		r.Must(testjobs.RegisterFlow(worker, testjobs.Keyed(func(context.Context, string, int) error { return nil })))
		r.Must(worker.Start(ctx))
		expectRefusals(r.Bus(async.Config{}))
	})
}

func TestADelayedCommandHidesNoQueueWithoutWorkers(t *testing.T) {
	inMemory(t, func(r *rig) {
		ctx, bus := r.Context(), r.Bus(async.Config{})
		r.Must(r.Worker(async.Config{}, succeed).Close())
		r.Must(async.Send(ctx, bus, testjobs.FlowOrderedCommand{Key: "a"}, async.After(10*time.Minute)))
		r.Must(async.Send(ctx, bus, testjobs.JobsDoCommand{}, async.After(10*time.Minute)))
		r.Must(async.Send(ctx, bus, testjobs.FlowOrderedCommand{Key: "b"}))
		time.Sleep(61 * time.Second)
		problems := r.Overview(bus).Problems
		if len(problems) != 1 || !strings.Contains(problems[0], "no worker for a minute") {
			t.Errorf("the problems are %q", problems)
		}
	})
}
