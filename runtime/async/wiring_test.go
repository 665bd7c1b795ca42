package async_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/memory"
)

func TestNewRefuses(t *testing.T) {
	for want, cfg := range map[string]async.Config{
		"Config.Queue: a queue name is required": {},
		"has a space":                            {Queue: "a b"},
		"kept for dead letters":                  {Queue: "a.dead"},
		"Config.Workers is negative":             {Queue: "q", Workers: -1},
		"a Burst but no Rate": {
			Queue:  "q",
			Queues: map[string]async.QueueConfig{"heavy": {Burst: 2}},
		},
		"Middleware has a nil":   {Queue: "q", Middleware: []message.HandlerMiddleware{nil}},
		"lower-case":             {Queue: "q", ContextValues: []async.ContextValue{{Name: "Tenant"}}},
		"needs both Get and Set": {Queue: "q", ContextValues: []async.ContextValue{{Name: "tenant"}}},
	} {
		_, err := async.New(memory.New(), cfg)
		expectError(t, err, want)
	}
	for _, backend := range []async.Backend{nil, (*memory.Backend)(nil), async.FromWatermill(nil, nil)} {
		_, err := async.New(backend, async.Config{Queue: "q"})
		expectError(t, err, "is nil")
	}
}

func TestRegisterRefuses(t *testing.T) {
	inMemory(t, func(r *rig) {
		bus, impl := r.Bus(async.Config{}), testjobs.Func(succeed)
		expectError(r, testjobs.RegisterJobs(bus, nil), "is nil")
		expectError(r, testjobs.RegisterJobs(bus, (*testjobs.Func)(nil)), "is nil")
		expectError(r, testjobs.RegisterJobs(nil, impl), "the bus is nil")
		expectError(r, testjobs.RegisterJobs(bus, testjobs.NewJobsProducer(bus)), "is a producer")
		expectError(r, testjobs.RegisterJobs(bus.To("other"), impl), "only sends")
		r.Must(testjobs.RegisterJobs(bus, impl))
		expectError(r, testjobs.RegisterJobs(bus, impl), "do is already registered")
		r.Must(bus.Start(r.Context()))
		expectError(r, async.Register(bus, impl), "has started")
		expectError(r, bus.Start(r.Context()), "already started")
	})
}

func TestStartRefusesUnknownQueues(t *testing.T) {
	inMemory(t, func(r *rig) {
		for _, cfg := range []async.Config{
			{Consume: []string{"haevy"}},
			{Queues: map[string]async.QueueConfig{"haevy": {}}},
		} {
			bus := r.Bus(cfg)
			r.Must(testjobs.RegisterJobs(bus, testjobs.Func(succeed)))
			expectError(r, bus.Start(r.Context()), `"haevy"`, `"heavy"`)
		}
	})
}

func TestAProcessChoosesItsQueues(t *testing.T) {
	inMemory(t, func(r *rig) {
		idle := r.Bus(async.Config{})
		r.Must(idle.Start(r.Context()))
		jobs := testjobs.NewJobsProducer(idle)
		r.Must(errors.Join(jobs.Do(r.Context(), 1), jobs.Heavy(r.Context(), 2)))
		for _, pair := range [][2]string{{"heavy", "heavy"}, {async.MainQueue, "do"}} {
			record, tries := backendtest.Record(nil)
			r.Worker(async.Config{Consume: pair[:1]}, record)
			synctest.Wait()
			if len(tries) != 1 || (<-tries).Command != pair[1] {
				r.Errorf("the worker of %s ran something else", pair[0])
			}
		}
	})
}

func TestRateLimit(t *testing.T) {
	inMemory(t, func(r *rig) {
		record, tries := backendtest.Record(nil)
		bus := r.Worker(async.Config{Queues: map[string]async.QueueConfig{"heavy": {Rate: 2, Burst: 3}}}, record)
		jobs := r.Producer()
		for n := range 20 {
			r.Must(errors.Join(jobs.Heavy(r.Context(), n), jobs.Do(r.Context(), n)))
		}
		time.Sleep(2*time.Second + time.Millisecond)
		start := time.Now()
		r.Must(bus.Close())
		if len(tries) != 20+3+4 || time.Since(start) > 0 {
			r.Errorf("%d tries, and Close took %v", len(tries), time.Since(start))
		}
		r.Worker(async.Config{}, record)
		synctest.Wait()
		if len(tries) != 40 {
			r.Errorf("%d tries in all", len(tries))
		}
	})
}

func TestToSendsToAnotherService(t *testing.T) {
	inMemory(t, func(r *rig) {
		record, tries := backendtest.Record(nil)
		r.Worker(async.Config{}, record)
		own := backendtest.NewRig(r, r.Open).Worker(async.Config{}, fail)
		other := own.To(r.Queue)
		r.Must(other.Close())
		jobs := testjobs.NewJobsProducer(other)
		r.Must(errors.Join(jobs.Do(r.Context(), 1), jobs.Heavy(r.Context(), 2)))
		if got, err := jobs.Ask(r.Context(), 3); got != 6 || err != nil {
			r.Errorf("got %d, %v", got, err)
		}
		synctest.Wait()
		if len(tries) != 3 {
			r.Errorf("%d tries", len(tries))
		}
		expectError(r, testjobs.NewJobsProducer(own.To("")).Do(r.Context(), 1), "a queue name is required")
		r.Must(own.Close())
		if err := jobs.Do(r.Context(), 1); !errors.Is(err, async.ErrClosed) {
			r.Errorf("after Close: %v", err)
		}
	})
}

func TestRun(t *testing.T) {
	inMemory(t, func(r *rig) {
		run := func(ctx context.Context) <-chan error {
			bus, done := r.Bus(async.Config{}), make(chan error)
			r.Must(testjobs.RegisterJobs(bus, testjobs.Func(func(ctx context.Context, _ int) error {
				time.Sleep(time.Second)
				return errors.Join(ctx.Err(), testjobs.NewJobsProducer(bus.To("elsewhere")).Do(ctx, 0))
			})))
			go func() { done <- bus.Run(ctx) }()
			synctest.Wait()
			return done
		}
		ctx, cancel := context.WithCancel(r.Context())
		r.Must(r.Producer().Do(ctx, 1))
		done := run(ctx)
		cancel()
		r.Must(<-done)
		r.Must(<-run(ctx))
		elsewhere, err := r.Open(r).Subscribe(r.Context(), "elsewhere")
		r.Must(err)
		backendtest.Receive(r, elsewhere)

		done = run(r.Context())
		r.Must(r.Open(r).Close())
		expectError(r, <-done, "the backend ended the subscription")
	})
}

func TestStartsContextBoundsOnlyTheStart(t *testing.T) {
	inMemory(t, func(r *rig) {
		bus := r.Bus(async.Config{})
		record, tries := backendtest.Record(func(ctx context.Context, _ int) error { return ctx.Err() })
		r.Must(testjobs.RegisterJobs(bus, record))
		ctx, cancel := context.WithCancel(r.Context())
		r.Must(bus.Start(ctx))
		cancel()
		r.Must(r.Producer().Do(r.Context(), 1))
		time.Sleep(time.Minute)
		if len(tries) != 1 {
			r.Errorf("%d tries", len(tries))
		}
	})
}

func TestAMethodThatIgnoresItsContextKeepsItsMessage(t *testing.T) {
	inMemory(t, func(r *rig) {
		record, tries := backendtest.Record(func(context.Context, int) error {
			time.Sleep(time.Hour)
			return nil
		})
		bus := r.Worker(async.Config{}, record)
		r.Must(r.Producer().Thrice(r.Context(), 1))
		start := (<-tries).At
		expectError(r, bus.Close(), "still running after 25s", "thrice")
		if took := time.Since(start); took < 25*time.Second || took > 30*time.Second {
			r.Errorf("Close took %v", took)
		}
		next := r.Worker(async.Config{}, record)
		time.Sleep(2 * time.Hour)
		if len(tries) > 0 || len(deadLetters(r, next)) > 0 {
			r.Error("a late nil was not a success")
		}
	})
}
