package asynctest_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/asynctest"
)

// timeline notes each try, with its time by the queue's clock.
type timeline struct {
	*asynctest.Queue
	t     *testing.T
	began time.Time
	tries []string
	jobs  testjobs.Jobs
	flow  testjobs.Flow
}

// newTimeline starts at midnight. A job with a number over 100 fails.
func newTimeline(t *testing.T) *timeline {
	cfg := async.Config{Backoff: func(int) time.Duration { return time.Minute }}
	l := &timeline{Queue: asynctest.New(t, cfg), t: t}
	l.jobs, l.flow = testjobs.NewJobsProducer(l.Bus), testjobs.NewFlowProducer(l.Bus)
	keyed := testjobs.Keyed(func(_ context.Context, key string, n int) error {
		if l.tries = append(l.tries, fmt.Sprintf("%s%d@%v", key, n, l.Now().Sub(l.began))); n > 100 {
			return errors.New("too large")
		}
		return nil
	})
	must(t, testjobs.RegisterFlow(l.Bus, keyed), testjobs.RegisterJobs(l.Bus,
		testjobs.Func(func(ctx context.Context, n int) error { return keyed(ctx, "", n) })))
	l.began = l.Now().Truncate(24 * time.Hour).Add(24 * time.Hour)
	l.advance(l.began.Sub(l.Now()), "")
	return l
}

func (l *timeline) expect(want string) {
	l.t.Helper()
	if got := strings.Join(l.tries, " "); got != want {
		l.t.Errorf("ran %q, want %q", got, want)
	}
	l.tries = nil
}

func (l *timeline) advance(d time.Duration, want string) {
	l.t.Helper()
	must(l.t, l.Advance(l.t.Context(), d))
	l.expect(want)
}

func TestAdvanceRunsOnlyWhatFallsDue(t *testing.T) {
	l, ctx := newTimeline(t), t.Context()
	must(t, l.jobs.Do(async.With(ctx, async.After(time.Hour)), 1), l.jobs.Do(ctx, 2), l.jobs.Thrice(ctx, 101))
	l.advance(0, "2@0s 101@0s")
	l.advance(2*time.Minute-time.Microsecond, "101@1m0s")
	err := l.Advance(ctx, time.Microsecond)
	if err == nil || !strings.Contains(err.Error(), "thrice is a dead letter") {
		t.Errorf("got %v", err)
	}
	l.advance(2*time.Hour, "101@2m0s 1@1h0m0s")
	if l.Now().Sub(l.began) != 122*time.Minute || l.Advance(ctx, -1) == nil {
		t.Errorf("the clock is at %v", l.Now().Sub(l.began))
	}
}

func TestAdvanceKeepsRatesAndDebounces(t *testing.T) {
	l, ctx := newTimeline(t), t.Context()
	for n := range 4 {
		must(t, l.flow.Both(ctx, "a", n))
	}
	must(t, l.flow.Debounced(ctx, "b", 1))
	l.advance(time.Second, "a0@0s a1@0s a2@1s")
	must(t, l.flow.Debounced(ctx, "b", 2))
	l.advance(29*time.Second, "a3@2s")
	l.advance(time.Second, "b2@31s")
}

func TestStepRunsOneTry(t *testing.T) {
	l, ctx := newTimeline(t), t.Context()
	id, err := l.Bus.Batch(ctx, testjobs.FlowOrderedCommand{Key: "then"}, func(ctx context.Context) error {
		return errors.Join(
			l.flow.Ordered(ctx, "a", 1),
			l.flow.Ordered(ctx, "a", 2),
			l.jobs.Do(async.With(ctx, async.After(time.Hour)), 3),
		)
	})
	must(t, err, l.Bus.Schedule(ctx, "never", async.TimerConfig{Every: time.Minute}, testjobs.JobsDoCommand{}))
	for i, want := range []string{"a1@0s", "a2@0s", "3@1h0m0s", "then0@1h0m0s", ""} {
		ran, err := l.Step(ctx)
		p, failure := l.Bus.BatchProgress(ctx, id)
		must(t, err, failure)
		if ran != (want != "") || p.Succeeded != min(i+1, 3) {
			t.Errorf("step %d gave %t, and %+v", i, ran, p)
		}
		l.expect(want)
	}
	if sent := asynctest.Sent[testjobs.FlowOrderedCommand](l.Queue); len(sent) != 3 || sent[0].Batch != id {
		t.Errorf("sent %+v", sent)
	}
}

func TestAdvanceSendsTheTicksOfMarks(t *testing.T) {
	q, ticks := asynctest.New(t, async.Config{}), 0
	must(t, testjobs.RegisterClock(q.Bus, testjobs.Func(func(ctx context.Context, _ int) error {
		if info, _ := async.InfoFrom(ctx); info.Tick.Equal(q.Now()) {
			ticks++
		}
		return nil
	})))
	must(t, q.Advance(t.Context(), time.Minute), q.Drain(t.Context()))
	if ticks != 60 {
		t.Errorf("%d ticks ran at their times", ticks)
	}
}

func TestSchedulesKeepTheRulesOfTimers(t *testing.T) {
	l, ctx := newTimeline(t), t.Context()
	set := func(when async.TimerConfig, n int) {
		must(t, l.Bus.Schedule(ctx, "one", when, testjobs.JobsThriceCommand{N: n}))
	}
	set(async.TimerConfig{Cron: "0 15 * * *", Zone: "Asia/Tokyo"}, 1)
	l.advance(31*time.Hour, "1@6h0m0s 1@30h0m0s")

	// Drain jumps over ticks, as downtime does. New arguments keep the progress, and new times make up for nothing.
	down := func(d time.Duration) {
		must(t, l.jobs.Do(async.With(ctx, async.After(d)), 0), l.Drain(ctx))
		l.tries = nil
	}
	down(72 * time.Hour)
	set(async.TimerConfig{Cron: "0  15 * * *", Zone: "Asia/Tokyo"}, 2)
	l.advance(0, "2@103h0m0s")
	down(72 * time.Hour)
	set(async.TimerConfig{Every: 50 * time.Second}, 101)
	l.advance(2*time.Minute, "101@175h0m50s 101@175h1m50s")
	page, err := l.Bus.Schedules(ctx, "")
	must(t, err)
	if page.Schedules[0].Skipped != 1 {
		t.Errorf("got %+v", page)
	}
	set(async.TimerConfig{Every: 50 * time.Second, Overlap: true}, 3)
	l.advance(30*time.Second, "3@175h2m30s")
}

func TestEndingOverlapWaitsForTheLastTick(t *testing.T) {
	q, ctx, started := asynctest.New(t, async.Config{}), t.Context(), 0
	must(t, testjobs.RegisterJobs(q.Bus, testjobs.Func(func(ctx context.Context, _ int) error {
		if info, _ := async.InfoFrom(ctx); q.Now().Equal(info.Tick) {
			started++
			return async.Snooze(150 * time.Second)
		}
		return nil
	})))
	set := func(overlap bool) error {
		return q.Bus.Schedule(ctx, "one", async.TimerConfig{Every: time.Minute, Overlap: overlap},
			testjobs.JobsDoCommand{})
	}
	must(t, set(true), q.Advance(ctx, 2*time.Minute), set(false), q.Advance(ctx, 12*time.Minute))
	if started != 2+4 {
		t.Errorf("%d ticks were sent", started)
	}
}

func TestWhatFollowsABatchIsNoDuplicate(t *testing.T) {
	l, ctx := newTimeline(t), t.Context()
	for n := range 2 {
		_, err := l.Bus.Batch(ctx, testjobs.FlowDebouncedCommand{Key: "a", N: n}, func(context.Context) error {
			return nil
		})
		must(t, err)
	}
	l.advance(time.Hour, "a0@0s a1@0s")
}
