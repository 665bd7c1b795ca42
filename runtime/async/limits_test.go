package async_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// gauge remembers the most calls that were inside it at once.
type gauge struct {
	mu        sync.Mutex
	now, most int
}

func (g *gauge) work(d time.Duration) {
	add := func(n int) {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.now += n
		g.most = max(g.most, g.now)
	}
	add(1)
	time.Sleep(d)
	add(-1)
}

func callHeavy(ctx context.Context, bus *async.Bus, n int, opts ...async.Option) error {
	_, err := async.Call(ctx, bus, testjobs.JobsHeavyCommand{N: n}, opts...)
	return err
}

func TestANestedCallWaitsOutAPause(t *testing.T) {
	inMemory(t, func(r *rig) {
		var bus *async.Bus
		errs := make(chan error, 2)
		record, tries := backendtest.Record(nil)
		bus = r.Worker(async.Config{}, func(ctx context.Context, n int) error {
			if n < 0 {
				return record(ctx, n)
			}
			ctx, cancel := context.WithTimeout(ctx, time.Duration(n)*time.Second)
			defer cancel()
			errs <- callHeavy(ctx, bus, -n)
			return nil
		})
		r.Must(errors.Join(
			bus.PauseQueue(r.Context(), "heavy"),
			r.Producer().Do(r.Context(), 5),
			r.Producer().Do(r.Context(), 60),
		))
		err := <-errs
		if !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, async.ErrMayRun) ||
			!strings.Contains(err.Error(), "heavy is paused") || len(tries) > 0 {
			r.Errorf("got %v, and %d tries", err, len(tries))
		}
		r.Must(bus.ResumeQueue(r.Context(), "heavy"))
		r.Must(<-errs)
		if len(tries) != 1 || (<-tries).N != -60 {
			r.Error("the call that outlasted the pause has not run")
		}
	})
}

func TestNestedCallsShareTheirQueuesLimitsWithItsDeliveries(t *testing.T) {
	const calls = 20
	for name, tt := range map[string]struct {
		limits async.QueueConfig
		most   int
		takes  time.Duration
	}{
		"workers": {async.QueueConfig{Workers: 2}, 2, calls * time.Second},
		"rate":    {async.QueueConfig{Workers: 40, Rate: 0.5}, 1, (2*calls-1)*2*time.Second + time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			inMemory(t, func(r *rig) {
				var bus *async.Bus
				var heavy gauge
				var done sync.WaitGroup
				done.Add(2 * calls)
				bus = r.Worker(async.Config{Workers: calls, Queues: map[string]async.QueueConfig{"heavy": tt.limits}},
					func(ctx context.Context, n int) error {
						if n > 0 {
							return callHeavy(ctx, bus, 0)
						}
						defer done.Done()
						heavy.work(time.Second)
						return nil
					})
				start, jobs := time.Now(), r.Producer()
				for range calls {
					r.Must(errors.Join(jobs.Do(r.Context(), 1), jobs.Heavy(r.Context(), 0)))
				}
				done.Wait()
				if heavy.most != tt.most || time.Since(start) != tt.takes {
					r.Errorf("%d ran at once, and all took %v", heavy.most, time.Since(start))
				}
			})
		})
	}
}

func TestANestedCallPassesTheBacklogOfASlowRate(t *testing.T) {
	inMemory(t, func(r *rig) {
		var bus *async.Bus
		errs := make(chan error, 1)
		bus = r.Worker(async.Config{Queues: map[string]async.QueueConfig{"heavy": {Rate: 0.2}}},
			func(ctx context.Context, n int) error {
				if n > 0 {
					errs <- callHeavy(ctx, bus, 0)
				}
				return nil
			})
		for range 200 {
			r.Must(r.Producer().Heavy(r.Context(), 0))
		}
		synctest.Wait()
		r.Must(r.Producer().Do(r.Context(), 1))
		r.Must(<-errs)
	})
}

// unmoved and moved are one command, before and after it changed its queue.
type (
	unmoved struct{}
	moved   struct{}
)

func (unmoved) AsyncSpec() async.Spec[struct{}] { return async.Spec[struct{}]{Name: "pay"} }
func (moved) AsyncSpec() async.Spec[struct{}] {
	return async.Spec[struct{}]{Name: "pay", Queue: "new", WasQueues: []string{"main"}}
}

func startTold[C async.Command[struct{}]](r *rig, told *atomic.Int32) *async.Bus {
	bus := r.Bus(async.Config{Workers: 4})
	r.Must(errors.Join(async.Register(bus, told, async.Handle(func(context.Context, C) error { return nil })),
		async.OnOutcome(bus, func(context.Context, C, async.Status[struct{}]) error {
			time.Sleep(time.Second)
			told.Add(1)
			return nil
		}), bus.Start(r.Context())))
	return bus
}

func TestCallbacksThatWaitOutlastAChangeOfQueue(t *testing.T) {
	inMemory(t, func(r *rig) {
		var told atomic.Int32
		before := startTold[unmoved](r, &told)
		for range 200 {
			r.Must(async.Send(r.Context(), before, unmoved{}))
		}
		time.Sleep(2500 * time.Millisecond)
		r.Must(before.Close())
		startTold[moved](r, &told)
		time.Sleep(time.Hour)
		if told.Load() != 200 {
			r.Errorf("%d callbacks", told.Load())
		}
	})
}

// Each command calls both queues, at once and to a depth of three, while each queue has one worker and a backlog.
func TestNestedCallsCannotDeadlock(t *testing.T) {
	for _, opts := range [][]async.Option{nil, {async.Dedupe("shared")}} {
		inMemory(t, func(r *rig) {
			var bus *async.Bus
			gauges := map[string]*gauge{"do": {}, "heavy": {}}
			const sent = 6
			errs := make(chan error, 2*sent)
			bus = r.Worker(async.Config{Workers: 1}, func(ctx context.Context, depth int) error {
				info, _ := async.InfoFrom(ctx)
				defer gauges[info.Command].work(time.Millisecond)
				gauges[info.Command].work(time.Millisecond)
				if depth == 0 {
					return nil
				}
				var both sync.WaitGroup
				var onMain, onHeavy error
				leafOpts := map[bool][]async.Option{true: opts}[depth == 1]
				both.Go(func() { _, onMain = async.Call(ctx, bus, testjobs.JobsDoCommand{N: depth - 1}, leafOpts...) })
				both.Go(func() { onHeavy = callHeavy(ctx, bus, depth-1, leafOpts...) })
				both.Wait()
				if depth == 3 {
					errs <- errors.Join(onMain, onHeavy)
				}
				return errors.Join(onMain, onHeavy)
			})
			start, jobs := time.Now(), r.Producer()
			for range sent {
				r.Must(errors.Join(jobs.Do(r.Context(), 3), jobs.Heavy(r.Context(), 3)))
			}
			for range 2 * sent {
				r.Must(<-errs)
			}
			r.Must(bus.Close())
			if time.Since(start) > time.Second || gauges["do"].most != 1 || gauges["heavy"].most != 1 {
				r.Errorf("it took %v, with %d and %d at once",
					time.Since(start), gauges["do"].most, gauges["heavy"].most)
			}
		})
	}
}

// mainOnly is a backend that was set up without the topic of callbacks.
type mainOnly struct{ async.Backend }

func (b mainOnly) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	if strings.HasSuffix(topic, ".callbacks") {
		return nil, errors.New("no such topic")
	}
	return b.Backend.Subscribe(ctx, topic)
}

func TestCallbacksGoFirst(t *testing.T) {
	const backlog = 100
	// lags returns, for each callback, how many later commands had started before it.
	lags := func(r *rig, backend async.Backend) (lags []int) {
		jobs := r.Producer()
		for n := range backlog {
			r.Must(jobs.Do(r.Context(), n))
		}
		through := over(r, backend)
		through.Queue = r.Queue
		bus := through.Bus(async.Config{Workers: 1})
		var started atomic.Int32
		var running gauge
		told := make(chan int, backlog)
		r.Must(errors.Join(
			testjobs.RegisterJobs(bus, testjobs.Func(func(context.Context, int) error {
				started.Add(1)
				running.work(time.Second)
				return nil
			})),
			async.OnOutcome(bus, func(_ context.Context, cmd testjobs.JobsDoCommand, _ async.Status[struct{}]) error {
				told <- int(started.Load()) - cmd.N - 1
				running.work(time.Second)
				return nil
			}),
			bus.Start(r.Context())))
		for range backlog {
			lags = append(lags, <-told)
		}
		r.Must(bus.Close())
		if running.most != 1 {
			r.Errorf("%d ran at once on one worker", running.most)
		}
		return lags
	}
	inMemory(t, func(r *rig) {
		if got := lags(r, r.Open(r)); slices.Max(got) > 1 {
			r.Errorf("on a store: %v", got)
		}
	})
	inMemory(t, func(r *rig) {
		if got := lags(r, async.FromWatermill(r.Open(r), r.Open(r))); slices.Max(got) > 1 {
			r.Errorf("on a Watermill pair: %v", got)
		}
	})
	inMemory(t, func(r *rig) {
		bus := over(r, mainOnly{r.Open(r)}).Bus(async.Config{})
		r.Must(testjobs.RegisterJobs(bus, testjobs.Func(succeed)))
		r.Must(async.OnOutcome(bus, func(context.Context, testjobs.JobsDoCommand, async.Status[struct{}]) error {
			return nil
		}))
		expectError(t, bus.Start(r.Context()), ".outcome.callbacks: no such topic")
	})
}

func TestCloseLeavesWaitingCallbacksToTheNextWorker(t *testing.T) {
	inMemory(t, func(r *rig) {
		var told atomic.Int32
		start := func(backend async.Backend) *async.Bus {
			through := over(r, backend)
			through.Queue = r.Queue
			bus := through.Bus(async.Config{
				Queues: map[string]async.QueueConfig{async.MainQueue: {Rate: 0.1, Burst: 3}},
			})
			r.Must(errors.Join(testjobs.RegisterJobs(bus, testjobs.Func(func(context.Context, int) error {
				time.Sleep(time.Second)
				return nil
			})), async.OnOutcome(bus, func(context.Context, testjobs.JobsDoCommand, async.Status[struct{}]) error {
				told.Add(1)
				return nil
			}), bus.Start(r.Context())))
			return bus
		}
		bus := start(r.Open(r))
		for n := range 3 {
			r.Must(r.Producer().Do(r.Context(), n))
		}
		time.Sleep(2 * time.Second)
		if shown := r.Overview(bus).Queues[0]; shown.Waiting.N != 3 || told.Load() != 0 {
			r.Errorf("%v are shown, and %d have run", shown.Waiting, told.Load())
		}
		r.Must(bus.Close())
		start(r.Open(r))
		synctest.Wait()
		if told.Load() != 3 {
			r.Errorf("%d of 3 callbacks ran", told.Load())
		}
	})
}
