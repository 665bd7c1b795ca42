package async_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/memory"
)

// start is one try of a keyed command, at a time since the recording began.
type start struct {
	key string
	n   int
	at  time.Duration
}

// recording returns a method that notes each start and then calls fn, which may be nil, and what it has noted so far.
func recording(fn testjobs.Keyed) (testjobs.Keyed, func() []start) {
	var mu sync.Mutex
	var starts []start
	began := time.Now()
	record := func(ctx context.Context, key string, n int) error {
		mu.Lock()
		starts = append(starts, start{key, n, time.Since(began)})
		mu.Unlock()
		if fn == nil {
			return nil
		}
		return fn(ctx, key, n)
	}
	return record, func() []start {
		synctest.Wait()
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(starts)
	}
}

func lasting(d time.Duration) testjobs.Keyed {
	return func(context.Context, string, int) error {
		time.Sleep(d)
		return nil
	}
}

func ofKey(starts []start, key string) []start {
	return slices.DeleteFunc(slices.Clone(starts), func(s start) bool { return s.key != key })
}

func TestDebounce(t *testing.T) {
	inMemory(t, func(r *rig) {
		record, starts := recording(nil)
		// The first worker does not have the command, as in a deploy.
		old := r.Worker(async.Config{}, succeed)
		_, jobs := r.FlowProducer()
		for n := range 20 {
			r.Must(jobs.Debounced(r.Context(), "busy", n))
			if n < 2 {
				r.Must(jobs.Debounced(r.Context(), "twice", n))
			}
			time.Sleep(20*time.Second + time.Millisecond)
			if n == 1 {
				r.Must(old.Close())
				r.FlowWorker(async.Config{}, record)
			}
		}
		time.Sleep(time.Hour)
		got := starts()
		for i := range got {
			got[i].at = got[i].at.Truncate(time.Second)
		}
		// The busy key runs ten waits after its first send, and then one wait after its last.
		want := []start{
			{"twice", 1, 50 * time.Second},
			{"busy", 14, 300 * time.Second},
			{"busy", 19, 410 * time.Second},
		}
		if !slices.Equal(got, want) {
			r.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestARateIsKeptAndReached(t *testing.T) {
	for _, limits := range []async.LimitConfig{{Rate: 100, Burst: 10}, {Rate: 10, Burst: 1}, {Rate: 1, Burst: 5}} {
		inMemory(t, func(r *rig) {
			record, starts := recording(nil)
			for range 3 {
				r.FlowWorker(async.Config{Limits: map[string]async.LimitConfig{"rated": limits}}, record)
			}
			_, jobs := r.FlowProducer()
			const commands = 200
			for n := range commands {
				r.Must(errors.Join(jobs.Rated(r.Context(), "a", n), jobs.Rated(r.Context(), "b", n)))
			}
			time.Sleep(time.Hour)
			got := ofKey(starts(), "a")
			for i, first := range got {
				for j, last := range got[i:] {
					if float64(j+1) > float64(limits.Burst)+limits.Rate*(last.at-first.at).Seconds() {
						r.Fatalf("%+v: %d started in %v", limits, j+1, last.at-first.at)
					}
				}
			}
			if len(got) != commands || got[commands-1].at.Seconds() > commands/limits.Rate/0.95 ||
				got[limits.Burst-1].at > 100*time.Millisecond {
				r.Errorf("%+v: %d started, the last after %v, and its burst after %v",
					limits, len(got), got[len(got)-1].at, got[limits.Burst-1].at)
			}
		})
	}
}

func TestARateInAQueueThatHasOneToo(t *testing.T) {
	inMemory(t, func(r *rig) {
		record, starts := recording(nil)
		_, jobs := r.FlowProducer()
		for n := range 30 {
			r.Must(jobs.Rated(r.Context(), fmt.Sprint(n), n))
		}
		r.FlowWorker(async.Config{Queues: map[string]async.QueueConfig{"main": {Rate: 5}}}, record)
		time.Sleep(time.Hour)
		if got := starts(); len(got) != 30 || got[29].at < 29*time.Second/5 || got[29].at > 7*time.Second {
			r.Errorf("they started at %v", got)
		}
	})
}

func TestWaitingForARateTakesNoPlaceOfALimit(t *testing.T) {
	inMemory(t, func(r *rig) {
		record, starts := recording(nil)
		_, jobs := r.FlowProducer()
		for n := range 100 {
			r.Must(jobs.Both(r.Context(), fmt.Sprint(n%5), n))
		}
		r.FlowWorker(async.Config{}, record)
		time.Sleep(2500 * time.Millisecond)
		r.Must(jobs.Both(r.Context(), "quiet", 0))
		time.Sleep(time.Hour)
		got := starts()
		if len(got) != 101 || ofKey(got, "quiet")[0].at > 2600*time.Millisecond || got[100].at > 19*time.Second {
			r.Errorf("they started at %v", got)
		}
	})
}

func TestEachLevelGetsOneStartInSixteen(t *testing.T) {
	for name, send := range map[string]func(*async.Bus, context.Context, string, int) error{
		"at the workers": func(bus *async.Bus, ctx context.Context, key string, n int) error {
			if key == "plain" {
				return testjobs.NewJobsProducer(bus).Do(ctx, n)
			}
			return testjobs.NewFlowProducer(bus).High(ctx, key, n)
		},
		"at a limit": func(bus *async.Bus, ctx context.Context, key string, _ int) error {
			return async.Send(ctx, bus, testjobs.FlowLimitedCommand{Key: "a", N: len(key)})
		},
	} {
		inMemory(t, func(r *rig) {
			record, starts := recording(lasting(3 * time.Second))
			bus := r.Bus(async.Config{})
			for n := range 100 {
				for key, level := range map[string]async.PriorityLevel{
					"low":   async.PriorityLow,
					"plain": async.PriorityNormal,
					"high":  async.PriorityHigh,
				} {
					r.Must(send(bus, async.With(r.Context(), async.Priority(level)), key, n))
				}
			}
			r.FlowWorker(async.Config{Workers: 1}, record)
			time.Sleep(time.Hour)
			// The lengths of the names tell the levels apart.
			var levels []int
			for _, s := range starts() {
				levels = append(levels, map[bool]int{true: s.n, false: len(s.key)}[s.key == "a"])
			}
			for i := range 80 {
				stretch := levels[i : i+16]
				high := len(slices.DeleteFunc(slices.Clone(stretch), func(l int) bool { return l != 4 }))
				if i > 1 && high < 12 || !slices.Contains(stretch, 3) || !slices.Contains(stretch, 5) {
					r.Fatalf("%s: from start %d on, the levels are %v", name, i, stretch)
				}
			}
			// After the high ones, the normal ones go before the low.
			if last := levels[len(levels)-50:]; len(levels) != 300 || slices.Contains(last, 5) {
				r.Errorf("%s: %d started, and the last were %v", name, len(levels), last)
			}
		})
	}
}

func TestALowCommandGetsItsPlaceOfALimitBehindSlowOnes(t *testing.T) {
	inMemory(t, func(r *rig) {
		record, starts := recording(lasting(7 * time.Second))
		bus, jobs := r.FlowProducer()
		for n := range 200 {
			r.Must(errors.Join(testjobs.NewJobsProducer(bus).Do(r.Context(), n),
				jobs.Limited(async.With(r.Context(), async.Priority(async.PriorityHigh)), "a", 1),
				jobs.Limited(async.With(r.Context(), async.Priority(async.PriorityLow)), "a", 0)))
		}
		r.FlowWorker(async.Config{Workers: 2, Limits: map[string]async.LimitConfig{"pair": {Limit: 1}}}, record)
		time.Sleep(3 * time.Hour)
		first := ofKey(starts(), "a")[:64]
		if len(slices.DeleteFunc(first, func(s start) bool { return s.n == 1 })) < 4 {
			r.Error("of the key's first 64 starts, fewer than 4 were low")
		}
	})
}

func TestBusyKeysTakeTurnsWithAQuietOne(t *testing.T) {
	inMemory(t, func(r *rig) {
		record, starts := recording(lasting(time.Second))
		_, jobs := r.FlowProducer()
		for n := range 900 {
			r.Must(errors.Join(
				jobs.Limited(r.Context(), fmt.Sprint(n%3), n),
				jobs.Ordered(r.Context(), fmt.Sprint(n%3), n),
			))
		}
		r.Must(errors.Join(jobs.Limited(r.Context(), "quiet", 0), jobs.Ordered(r.Context(), "quiet", 0)))
		r.FlowWorker(async.Config{Workers: 2}, record)
		time.Sleep(time.Hour)
		if quiet := ofKey(starts(), "quiet"); len(quiet) != 2 || quiet[1].at > 6*time.Second {
			r.Errorf("the quiet key started at %v", quiet)
		}
	})
}

// Those are left where they were sent until a worker is free.
// One that has a priority is seen at once, and passes none of its sequence.
func TestABacklogOfManySequences(t *testing.T) {
	inMemory(t, func(r *rig) {
		const keys, commands = 500, 5000
		record, starts := recording(lasting(time.Millisecond))
		_, jobs := r.FlowProducer()
		for n := range commands {
			r.Must(jobs.Ordered(r.Context(), fmt.Sprint(n%keys), n))
		}
		r.FlowWorker(async.Config{Workers: 4}, record)
		time.Sleep(400 * time.Millisecond)
		r.Must(errors.Join(
			jobs.High(r.Context(), "high", 0),
			jobs.Ordered(async.With(r.Context(), async.Priority(async.PriorityHigh)), "7", commands),
		))
		time.Sleep(time.Minute)
		got := starts()
		for k := range keys {
			own := ofKey(got, fmt.Sprint(k))
			if len(own) < commands/keys || !slices.IsSortedFunc(own, func(a, b start) int { return a.n - b.n }) {
				r.Fatalf("a sequence ran as %v", own)
			}
		}
		if high := ofKey(got, "high"); high[0].at > 410*time.Millisecond {
			r.Errorf("the high one started at %v", high)
		}
	})
}

func TestASequenceGoesOnInAnotherBusAfterClose(t *testing.T) {
	inMemory(t, func(r *rig) {
		record, starts := recording(lasting(3 * time.Second))
		old := r.FlowWorker(async.Config{}, record)
		_, jobs := r.FlowProducer()
		r.Must(errors.Join(jobs.Ordered(r.Context(), "a", 1), jobs.Ordered(r.Context(), "a", 2)))
		synctest.Wait()
		r.FlowWorker(async.Config{}, record)
		r.Must(old.Close())
		time.Sleep(time.Minute)
		if got := starts(); len(got) != 2 || got[1].at.Truncate(time.Second) != 3*time.Second {
			r.Errorf("they started at %v", got)
		}
	})
}

// nesting starts a worker whose commands with the key "caller", or with none, make a call and tell of its error.
func nesting(
	r *rig, cfg async.Config, others testjobs.Keyed, call func(context.Context, testjobs.Flow) (int, error),
) (*async.Bus, <-chan error) {
	bus, errs := r.Bus(cfg), make(chan error, 100)
	run := func(ctx context.Context, key string, n int) error {
		if !strings.HasPrefix(key, "caller") {
			return others(ctx, key, n)
		}
		time.Sleep(time.Millisecond)
		_, err := call(ctx, testjobs.NewFlowProducer(bus))
		errs <- err
		return nil
	}
	r.Must(errors.Join(testjobs.RegisterFlow(bus, testjobs.Keyed(run)),
		testjobs.RegisterJobs(bus, testjobs.Func(func(ctx context.Context, n int) error {
			return run(ctx, "caller", n)
		})), bus.Start(r.Context())))
	return bus, errs
}

func TestNestedCallersLeaveRoomForWhatTheyWaitFor(t *testing.T) {
	inMemory(t, func(r *rig) {
		_, jobs := r.FlowProducer()
		for n := range 20 {
			r.Must(jobs.Ordered(r.Context(), fmt.Sprint("caller", n), 0))
		}
		r.Must(errors.Join(jobs.Ordered(r.Context(), "x", 1), r.Producer().Do(r.Context(), 0)))
		record, starts := recording(lasting(time.Second))
		_, errs := nesting(r, async.Config{Workers: 2}, record,
			func(ctx context.Context, jobs testjobs.Flow) (int, error) { return jobs.OrderedAsk(ctx, "x", 2) })
		time.Sleep(10 * time.Second)
		// The end of the last call has to wake this one.
		r.Must(jobs.Ordered(r.Context(), "x", 3))
		for range 21 {
			r.Must(<-errs)
		}
		time.Sleep(time.Minute)
		if got := starts(); len(got) != 23 || got[0].n != 1 || got[22].n != 3 {
			r.Errorf("they started as %v", got)
		}
	})
}

func TestANestedCallUnderAPauseHoldsNoLimit(t *testing.T) {
	inMemory(t, func(r *rig) {
		record, starts := recording(nil)
		bus, errs := nesting(r, async.Config{}, record, func(ctx context.Context, jobs testjobs.Flow) (int, error) {
			return jobs.LimitedAsk(ctx, "a", 0)
		})
		jobs := testjobs.NewFlowProducer(bus)
		r.Must(errors.Join(
			bus.PauseQueue(r.Context(), "main"),
			jobs.LimitedHeavy(r.Context(), "caller", 0),
			jobs.LimitedHeavy(r.Context(), "caller", 0),
		))
		time.Sleep(time.Second)
		r.Must(jobs.LimitedHeavy(r.Context(), "a", 1))
		time.Sleep(time.Minute)
		if got := starts(); len(got) != 1 || got[0].n != 1 {
			r.Errorf("under the pause, they started as %v", got)
		}
		r.Must(errors.Join(bus.ResumeQueue(r.Context(), "main"), <-errs, <-errs))
	})
}

func TestANestedCallThatGivesUpLeavesItsSequence(t *testing.T) {
	inMemory(t, func(r *rig) {
		record, starts := recording(lasting(time.Minute))
		bus, errs := nesting(r, async.Config{}, record, func(ctx context.Context, jobs testjobs.Flow) (int, error) {
			ctx, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			return jobs.OrderedAsk(ctx, "a", 2)
		})
		jobs := testjobs.NewFlowProducer(bus)
		r.Must(errors.Join(jobs.Ordered(r.Context(), "a", 1), jobs.Ordered(r.Context(), "caller", 0)))
		if err := <-errs; !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, async.ErrMayRun) {
			r.Errorf("the call gave %v", err)
		}
		r.Must(jobs.Ordered(r.Context(), "a", 3))
		time.Sleep(time.Hour)
		if got := starts(); len(got) != 2 || got[1].n != 3 || got[1].at > 61*time.Second {
			r.Errorf("they started as %v", got)
		}
	})
}

func TestTheCapacityCountsOnlyUnfinishedCommandsOfTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := memory.New(memory.WithCapacity(3))
		t.Cleanup(func() { _ = backend.Close() })
		r := over(t, backend)
		r.FlowWorker(async.Config{Consume: []string{"main"}}, func(context.Context, string, int) error {
			return async.Permanent(errBroken)
		})
		_, jobs := r.FlowProducer()
		for n := range 3 {
			r.Must(jobs.LimitedHeavy(r.Context(), fmt.Sprint(n), n))
		}
		expectError(t, jobs.LimitedHeavy(r.Context(), "more", 0), "the queue is full")
		for n := range 10 {
			r.Must(jobs.Limited(r.Context(), "a", n))
		}
	})
}

func TestFlowControlIsNeverInline(t *testing.T) {
	inMemory(t, func(r *rig) {
		record, starts := recording(nil)
		bus := r.Bus(async.Config{Inline: []string{"*"}})
		r.Must(errors.Join(testjobs.RegisterFlow(bus, record), testjobs.RegisterJobs(bus, testjobs.Func(fail))))
		high := async.With(r.Context(), async.Priority(async.PriorityHigh))
		r.Must(errors.Join(
			testjobs.NewFlowProducer(bus).Ordered(r.Context(), "a", 1),
			testjobs.NewJobsProducer(bus).Do(high, 1),
		))
		if waiting := r.Backlog(bus, async.BacklogQuery{}); len(starts()) > 0 || len(waiting) != 2 {
			r.Errorf("the backlog has %v", waiting)
		}
	})
}

func TestThroughABrokerTheWorkerGivesACommandItsGates(t *testing.T) {
	onGoChannel(t, func(r *rig) {
		store := memory.New()
		r.Cleanup(func() { _ = store.Close() })
		record, starts := recording(nil)
		r.FlowWorker(async.Config{Store: store}, record)
		other, err := async.New(r.Open(r), async.Config{Queue: "other"})
		r.Must(err)
		r.Cleanup(func() { _ = other.Close() })
		jobs := testjobs.NewFlowProducer(other.To(r.Queue))
		expectError(r, jobs.Ordered(r.Context(), "a", 1), "its mark has order, which a broker does not keep")
		_, err = async.Withdraw(r.Context(), r.Bus(async.Config{Store: store}).To("other"),
			testjobs.FlowDebouncedCommand{})
		expectError(r, err, "withdraw it there")
		for n := range 2 {
			r.Must(jobs.Debounced(r.Context(), "a", n))
			time.Sleep(time.Second)
		}
		time.Sleep(time.Hour)
		if got := starts(); len(got) != 1 || got[0].n != 1 || got[0].at.Truncate(time.Second) != 31*time.Second {
			r.Errorf("they started as %v", got)
		}
	})
}
