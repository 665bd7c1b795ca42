package asynctest_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/asynctest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func TestSent(t *testing.T) {
	q := asynctest.New(t, async.Config{ContextValues: []async.ContextValue{{
		Name: "tenant",
		Get:  func(context.Context) (string, bool) { return "acme", true },
		Set:  func(ctx context.Context, _ string) context.Context { return ctx },
	}}})
	ctx, jobs := t.Context(), testjobs.NewJobsProducer(q.Bus)
	must(t, jobs.Heavy(ctx, 1), jobs.Do(ctx, 2), jobs.Heavy(async.With(ctx, async.After(time.Hour)), 3))
	sent := asynctest.Sent[testjobs.JobsHeavyCommand](q)
	if len(sent) != 2 || sent[0].Command.N != 1 || sent[0].Delay != 0 || sent[0].Queue != "heavy" ||
		sent[0].Service != "test" ||
		sent[1].Command.N != 3 || sent[1].Delay != time.Hour || sent[1].ContextValues["tenant"] != "acme" {
		t.Errorf("got %+v", sent)
	}
	if err := q.Drain(ctx); err == nil || !strings.Contains(err.Error(), "heavy was sent, but nothing is registered") {
		t.Errorf("got %v", err)
	}
}

func TestDrain(t *testing.T) {
	q := asynctest.New(t, async.Config{Queues: map[string]async.QueueConfig{"heavy": {Rate: 1e-9}}})
	ctx, jobs := t.Context(), testjobs.NewJobsProducer(q.Bus)
	var ran []int
	must(t, testjobs.RegisterJobs(q.Bus, testjobs.Func(func(ctx context.Context, n int) error {
		ran = append(ran, n)
		switch n {
		case 1:
			return jobs.Heavy(ctx, 2)
		case 9:
			return errors.New("out of paper")
		}
		return nil
	})))
	must(t, jobs.Heavy(async.With(ctx, async.After(24*time.Hour)), 3), jobs.Do(ctx, 1),
		testjobs.NewJobsProducer(q.Bus.To("other")).Do(ctx, 7))
	if got, err := jobs.Ask(ctx, 5); got != 10 || err != nil {
		t.Errorf("got %d, %v", got, err)
	}
	must(t, q.Drain(ctx))
	if !slices.Equal(ran, []int{5, 1, 2, 3}) {
		t.Errorf("ran %v", ran)
	}

	ran = nil
	must(t, jobs.Do(ctx, 9))
	err := q.Drain(ctx)
	if len(ran) != 20 || err == nil || !strings.Contains(err.Error(), "do is a dead letter: out of paper") {
		t.Errorf("%d tries, and %v", len(ran), err)
	}
	must(t, q.Drain(ctx))
	if len(asynctest.Sent[testjobs.JobsDoCommand](q)) != 3 {
		t.Error("retries count as sends")
	}
}

func TestTheQueueIsAStore(t *testing.T) {
	q, ctx := asynctest.New(t, async.Config{}), t.Context()
	jobs, ran := testjobs.NewJobsProducer(q.Bus), 0
	fn := testjobs.Func(func(ctx context.Context, n int) error {
		ran++
		if n == 21 {
			return errors.Join(jobs.Do(ctx, 3), testjobs.ErrDeclined)
		}
		return nil
	})
	keyed := async.With(ctx, async.Dedupe("order 1"))
	ticket, err := async.Submit(ctx, q.Bus, testjobs.AtomicAskCommand{N: 21})
	err = errors.Join(
		err,
		jobs.Do(keyed, 1),
		jobs.Do(keyed, 1),
		testjobs.RegisterJobs(q.Bus, fn),
		testjobs.RegisterAtomic(q.Bus, fn),
		q.Drain(ctx),
	)
	if err != nil {
		t.Fatal(err)
	}
	if sent := asynctest.Sent[testjobs.JobsDoCommand](q); len(sent) != 1 || sent[0].Dedupe != "order 1" || ran != 2 {
		t.Errorf("%d ran, and sent %+v", ran, sent)
	}
	if _, err := ticket.Wait(ctx); !errors.Is(err, testjobs.ErrDeclined) {
		t.Errorf("the ticket gave %v", err)
	}
}

func TestTimersTickOnlyWhenFired(t *testing.T) {
	q, ticks := asynctest.New(t, async.Config{}), 0
	fn := testjobs.Func(func(context.Context, int) error {
		ticks++
		return nil
	})
	err := errors.Join(testjobs.RegisterClock(q.Bus, fn), q.Drain(t.Context()))
	for range 3 {
		err = errors.Join(err, q.Bus.FireTimer(t.Context(), "tick"), q.Drain(t.Context()))
	}
	if err != nil || ticks != 3 {
		t.Errorf("%d ticks, %v", ticks, err)
	}
}

func TestACallThatWaitsCanBeCancelled(t *testing.T) {
	q := asynctest.New(t, async.Config{})
	if err := testjobs.RegisterJobs(q.Bus, testjobs.Func(func(ctx context.Context, _ int) error {
		info, _ := async.InfoFrom(ctx)
		_, err := q.Bus.Backlog().Cancel(t.Context(), async.BacklogQuery{ID: info.ID})
		return errors.Join(err, ctx.Err())
	})); err != nil {
		t.Fatal(err)
	}
	if _, err := async.Call(t.Context(), q.Bus, testjobs.JobsAskCommand{}); !errors.Is(err, async.ErrCancelled) {
		t.Errorf("got %v", err)
	}
}

func TestDrainKeepsToFlowControl(t *testing.T) {
	q, ctx := asynctest.New(t, async.Config{Workers: 1}), t.Context()
	jobs := testjobs.NewFlowProducer(q.Bus)
	var ran []string
	run := func(ctx context.Context, key string, n int) (err error) {
		ran = append(ran, fmt.Sprint(key, n))
		switch info, _ := async.InfoFrom(ctx); {
		case key == "a" && n == 1 && info.Attempt == 1:
			return async.RetryAfter(errors.New("later"), time.Hour)
		case key == "caller":
			_, err = jobs.OrderedAsk(ctx, "a", 3)
		case key == "held":
			err = async.Permanent(errors.New("broken"))
		}
		return err
	}
	drain := func(want string, sends ...error) error {
		t.Helper()
		if err := errors.Join(sends...); err != nil {
			t.Fatal(err)
		}
		err := q.Drain(ctx)
		if got := strings.Join(ran, " "); got != want {
			t.Errorf("ran %s, want %s", got, want)
		}
		ran = nil
		return err
	}
	err := errors.Join(
		testjobs.RegisterFlow(q.Bus, testjobs.Keyed(run)),
		testjobs.RegisterJobs(q.Bus, testjobs.Func(func(ctx context.Context, n int) error {
			return run(ctx, "plain", n)
		})),
	)
	err = errors.Join(err, drain("high0 plain0 low0 d2", jobs.Debounced(ctx, "d", 1), jobs.Debounced(ctx, "d", 2),
		jobs.Low(ctx, "low", 0), testjobs.NewJobsProducer(q.Bus).Do(ctx, 0), jobs.High(ctx, "high", 0)))
	err = errors.Join(
		err,
		drain("a1 caller0 a1 a2 a3", jobs.Ordered(ctx, "a", 1), jobs.Ordered(ctx, "a", 2),
			jobs.Ordered(ctx, "caller", 0)),
	)
	sent := asynctest.Sent[testjobs.FlowDebouncedCommand](q)
	if err != nil || len(sent) != 2 || sent[0].Delay != 30*time.Second || sent[0].Queue != async.MainQueue {
		t.Errorf("sent %+v: %v", sent, err)
	}

	// A call that waits needs no Drain, and comes after its sequence.
	err = jobs.Ordered(ctx, "b", 1)
	got, failure := jobs.OrderedAsk(ctx, "b", 2)
	err = drain("b1 b2 held1", err, failure, jobs.Ordered(ctx, "held", 1), jobs.Ordered(ctx, "held", 2))
	if got != 4 || err == nil || !strings.Contains(err.Error(), "ordered is a dead letter: broken") {
		t.Errorf("got %d, and %v", got, err)
	}
}

// The clock runs during Drain, so some of these fall due just after it has looked for them.
func TestDrainRunsWhatFallsDueMeanwhile(t *testing.T) {
	q, ctx := asynctest.New(t, async.Config{}), t.Context()
	jobs, ran := testjobs.NewFlowProducer(q.Bus), 0
	err := testjobs.RegisterFlow(q.Bus, testjobs.Keyed(func(context.Context, string, int) error { ran++; return nil }))
	if err != nil {
		t.Fatal(err)
	}
	for n := range 1000 {
		soon := async.With(ctx, async.After(time.Duration(n+1)*time.Microsecond))
		if err := errors.Join(jobs.Ordered(soon, "a", n), q.Drain(ctx)); err != nil || ran != n+1 {
			t.Fatalf("%d of %d have run: %v", ran, n+1, err)
		}
	}
}

func TestACommandThatAlwaysSnoozesEndsTheRun(t *testing.T) {
	for name, test := range map[string]struct {
		wait time.Duration
		run  func(*asynctest.Queue) error
	}{
		"Drain":   {time.Minute, func(q *asynctest.Queue) error { return q.Drain(t.Context()) }},
		"Advance": {0, func(q *asynctest.Queue) error { return q.Advance(t.Context(), time.Hour) }},
	} {
		q := asynctest.New(t, async.Config{})
		snooze := testjobs.Func(func(context.Context, int) error { return async.Snooze(test.wait) })
		must(t, testjobs.RegisterJobs(q.Bus, snooze), testjobs.NewJobsProducer(q.Bus).Heavy(t.Context(), 1))
		id := asynctest.Sent[testjobs.JobsHeavyCommand](q)[0].ID
		if err := test.run(q); !strings.Contains(fmt.Sprint(err), "heavy "+id+" has snoozed") {
			t.Errorf("%s gave %v", name, err)
		}
	}
}
