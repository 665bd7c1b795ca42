package backendtest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// Schedules returns all of them.
func (r *Rig) Schedules(bus *async.Bus) (all []async.ScheduleInfo) {
	r.Helper()
	for cursor := ""; ; {
		page, err := bus.Schedules(r.Context(), cursor)
		r.Must(err)
		if all, cursor = append(all, page.Schedules...), page.Next; cursor == "" {
			return all
		}
	}
}

func schedulesTickOnce(r *Rig) {
	const schedules, every = 5, 200 * time.Millisecond
	record, tries := Record(func(ctx context.Context, _ int) error {
		if info, _ := async.InfoFrom(ctx); info.Attempt == 1 {
			return errors.New("not yet")
		}
		return nil
	})
	var bus *async.Bus
	for range 3 {
		bus = r.Worker(async.Config{}, record)
		for n := range schedules {
			r.Must(bus.Schedule(r.Context(), fmt.Sprint("tenant/", n), async.TimerConfig{Every: every, Instances: 2},
				testjobs.JobsThriceCommand{N: n}))
		}
	}
	type tick struct {
		n, instance, attempt int
		at                   time.Time
	}
	seen, ended := map[tick]bool{}, map[int]int{}
	for done := 0; done < schedules; {
		try := Receive(r, tries)
		this := tick{try.N, try.Instance, try.Attempt, try.Tick}
		if seen[this] || try.At.Before(try.Tick) || !try.Tick.Equal(try.Tick.Truncate(every)) || try.MaxAttempts != 3 ||
			try.Instances != 2 {
			r.Fatalf("ran %+v", try)
		}
		if seen[this] = true; try.Attempt == 2 {
			ended[try.N]++
			if ended[try.N] == 6 {
				done++
			}
		}
	}
	for n := range schedules + 1 {
		r.Must(bus.Unschedule(r.Context(), fmt.Sprint("tenant/", n)))
	}
	r.Eventually("the last ticks have run", func() bool { return len(r.Backlog(bus, query{})) == 0 })
	if left := r.Schedules(bus); len(left) > 0 {
		r.Errorf("%+v are left", left)
	}
}

func schedulesObeyControls(r *Rig) {
	ctx, operator, starts := r.Context(), r.Bus(async.Config{}), r.NewStarts("a1")
	set := func(every time.Duration, n int) {
		r.Must(operator.Schedule(ctx, "one", async.TimerConfig{Every: every},
			testjobs.FlowLimitedCommand{Key: "a", N: n}))
	}
	set(50*time.Millisecond, 1)
	r.FlowWorker(async.Config{}, starts.Run)
	starts.Expect("a1")
	r.Eventually("ticks are skipped", func() bool { return r.Schedules(operator)[0].Skipped > 1 })
	if err := operator.FireTimer(ctx, "one"); !errors.Is(err, async.ErrTimerBusy) {
		r.Errorf("beside a tick that runs: %v", err)
	}
	r.Must(operator.StopTimer(ctx, "*"))
	starts.End("a1", nil)
	starts.ExpectNoMore(operator)

	// A service sets its schedules at each start.
	set(60*time.Millisecond, 2)
	if s := r.Schedules(operator)[0]; !s.Stopped || !s.NextTick.IsZero() || s.LastTick.IsZero() {
		r.Errorf("it is %+v", s)
	}
	r.Must(operator.FireTimer(ctx, "*"))
	starts.Expect("a2")
	starts.ExpectNoMore(operator)
	r.Must(operator.StartTimer(ctx, "one"))
	starts.Expect("a2", "a2")
	r.Must(operator.Unschedule(ctx, "one"))
	r.expectRefusal(operator.StopTimer(ctx, "one"), "there is no timer")
}

func schedulesAreListed(r *Rig) {
	ctx, bus := r.Context(), r.Worker(async.Config{}, func(context.Context, int) error { return nil })
	when := async.TimerConfig{Cron: "0 6 1 1 *", Zone: "Asia/Tokyo", Instances: 1}
	names := []string{"a/b", "a b", "a.b", "a", "a0", "ü%2F'"}
	for n := range 100 {
		names = append(names, fmt.Sprint("tenant ", n))
	}
	for n, name := range names {
		r.Must(bus.Schedule(ctx, name, when, testjobs.JobsDoCommand{N: n}))
	}
	r.Must(bus.FireTimer(ctx, "a"))
	r.Eventually("the tick has run", func() bool { return len(r.Backlog(bus, query{})) == 0 })
	all := r.Schedules(bus)
	for _, s := range all {
		if s.When != when || s.Command != "do" || string(s.Payload) != fmt.Sprintf(`{"n":%d}`,
			slices.Index(names, s.Name)) || s.NextTick.Hour() != 21 || s.Problem != "" {
			r.Errorf("got %+v", s)
		}
	}
	r.counted(len(names))(len(all), nil)
	_, err := bus.Schedules(ctx, "%zz")
	r.expectRefusal(err, "cursor")

	problems := func() string { return strings.Join(r.Overview(bus).Problems, "\n") }
	r.Must(bus.Schedule(ctx, "a", when, testjobs.FlowHighCommand{}))
	got := problems()
	if !strings.Contains(got, `the schedule "a"`) || !slices.ContainsFunc(r.Schedules(bus),
		func(s async.ScheduleInfo) bool { return s.Name == "a" && strings.Contains(s.Problem, `"high"`) }) {
		r.Errorf("the problems are %q", got)
	}
	r.Must(bus.Unschedule(ctx, "a"))
	if problems() != "" {
		r.Errorf("the problems are %q", problems())
	}
}

func aScheduleJoinsATransaction(r *Rig) {
	ctx, bus, yearly := r.Context(), r.Bus(async.Config{}), async.TimerConfig{Cron: "@yearly"}
	r.Must(bus.Schedule(ctx, "old", yearly, testjobs.JobsDoCommand{}))
	for _, step := range []struct {
		verdict error
		left    string
	}{{testjobs.ErrDeclined, "old"}, {nil, "new"}} {
		r.inMethodTx(func(ctx context.Context, bus *async.Bus) error {
			return errors.Join(
				bus.Unschedule(ctx, "old"),
				bus.Schedule(ctx, "new", yearly, testjobs.JobsDoCommand{}),
				bus.Schedule(ctx, "new", yearly, testjobs.JobsThriceCommand{}),
				step.verdict,
			)
		})
		if all := r.Schedules(bus); len(all) != 1 || all[0].Name != step.left {
			r.Errorf("after %v there are %+v", step.verdict, all)
		}
	}
}
