package async_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// unstarted returns a bus on which only inline calls run.
func unstarted(r *rig, cfg async.Config, fn testjobs.Func) (*async.Bus, testjobs.Jobs) {
	bus := r.Bus(cfg)
	r.Must(errors.Join(testjobs.RegisterJobs(bus, fn), testjobs.RegisterAtomic(bus, fn)))
	return bus, testjobs.NewJobsProducer(bus)
}

func TestAnInlineCallRunsOnceAndReturnsTheMethodsError(t *testing.T) {
	inMemory(t, func(r *rig) {
		type key struct{}
		wrapped := 0
		fn, tries := backendtest.Record(func(ctx context.Context, n int) error {
			if n == 3 {
				panic("oops")
			}
			if ctx.Value(key{}) != nil {
				r.Error("the caller's context reached the method")
			}
			return errBroken
		})
		bus, jobs := unstarted(r, async.Config{
			Inline: []string{" * ", ""},
			Middleware: []message.HandlerMiddleware{func(next message.HandlerFunc) message.HandlerFunc {
				return func(msg *message.Message) ([]*message.Message, error) {
					wrapped++
					return next(msg)
				}
			}},
		}, fn)
		ctx := context.WithValue(r.Context(), key{}, true)
		doubled, err := jobs.Ask(ctx, 2)
		if sent := jobs.Do(ctx, 1); !errors.Is(sent, errBroken) || !errors.Is(err, errBroken) || doubled != 4 {
			r.Errorf("got %v, and %d with %v", sent, doubled, err)
		}
		expectError(r, jobs.Do(ctx, 3), "panic: oops")
		expectError(r, jobs.Text(ctx, 4, "\xff"), "UTF-8")
		r.Must(bus.Start(ctx))
		time.Sleep(time.Hour)
		if len(tries) != 3 || wrapped != 3 || len(deadLetters(r, bus)) != 0 {
			r.Errorf("%d tries, %d through the middleware", len(tries), wrapped)
		}
	})
}

func TestTheNarrowestSwitchWins(t *testing.T) {
	inMemory(t, func(r *rig) {
		bus, jobs := unstarted(r, async.Config{Inline: []string{"thrice"}}, fail)
		for _, step := range []struct {
			name   string
			mode   async.Mode
			inline string
		}{
			{"do", async.Configured, "thrice"},
			{"testjobs.Jobs", async.Inline, "do thrice"},
			{"do", async.Queued, "thrice"},
			{"*", async.Inline, "do thrice tx.do"},
			{"testjobs.Atomic", async.Queued, "do thrice"},
			{"*", async.Queued, ""},
			{"*", async.Configured, "thrice"},
		} {
			r.Must(bus.SetMode(r.Context(), step.name, step.mode))
			var inline []string
			for i, call := range []func(context.Context, int) error{
				jobs.Do, jobs.Thrice, testjobs.NewAtomicProducer(bus).Do,
			} {
				if errors.Is(call(r.Context(), 1), errBroken) {
					inline = append(inline, []string{"do", "thrice", "tx.do"}[i])
				}
			}
			if strings.Join(inline, " ") != step.inline {
				r.Errorf("after %+v: %q are inline", step, inline)
			}
		}
	})
}

func TestSomeCallsStayQueuedUnderTheSwitch(t *testing.T) {
	inMemory(t, func(r *rig) {
		var jobs testjobs.Jobs
		fn, tries := backendtest.Record(func(ctx context.Context, n int) error {
			if n < 10 {
				return nil
			}
			// In its transaction.
			return errors.Join(jobs.Do(ctx, 4), map[int]error{11: errBroken}[n])
		})
		bus, jobs := unstarted(r, async.Config{Inline: []string{"*"}}, fn)
		ctx, atomic := r.Context(), testjobs.NewAtomicProducer(bus)
		_, err := async.Submit(ctx, bus, testjobs.JobsDoCommand{N: 1})
		r.Must(errors.Join(
			err,
			jobs.Do(async.With(ctx, async.After(time.Second)), 2),
			jobs.Do(async.With(ctx, async.Dedupe("k")), 3),
			atomic.Do(ctx, 10),
		))
		r.Must(testjobs.NewJobsProducer(bus.To("other")).Do(ctx, 5))
		expectError(r, atomic.Do(ctx, 11), "broken")
		if len(tries) != 2 {
			r.Fatalf("%d tries ran inline", len(tries))
		}
		r.Must(bus.Start(ctx))
		time.Sleep(time.Minute)
		if len(tries) != 6 {
			r.Errorf("%d tries in all", len(tries))
		}
	})
}

func TestAnInlineCallsCallbackIsQueuedOnlyIfItFails(t *testing.T) {
	inMemory(t, func(r *rig) {
		fn, tries := backendtest.Record(nil)
		bus, _ := unstarted(r, async.Config{Inline: []string{"*"}}, fn)
		var told atomic.Int64
		r.Must(async.OnOutcome(bus, func(_ context.Context, cmd testjobs.AtomicAskCommand, s async.Status[int]) error {
			if s.State != async.StateSucceeded || s.Result != 2*cmd.N {
				r.Errorf("told %+v", s)
			}
			return map[int64]error{2: errBroken}[told.Add(1)]
		}))
		for n := range 2 {
			_, err := testjobs.NewAtomicProducer(bus).Ask(r.Context(), n)
			r.Must(err)
		}
		before := told.Load()
		r.Must(bus.Start(r.Context()))
		time.Sleep(time.Minute)
		if before != 2 || told.Load() != 3 || len(tries) != 2 {
			r.Errorf("told %d times, then %d, of %d tries", before, told.Load(), len(tries))
		}
	})
}

func TestAProcessWithNoImplementationKeepsQueueingAndSaysSo(t *testing.T) {
	inMemory(t, func(r *rig) {
		fn, tries := backendtest.Record(nil)
		r.Worker(async.Config{}, fn)
		logger, lines := backendtest.LogLines()
		web := r.Bus(async.Config{Logger: logger})
		r.Must(web.SetMode(r.Context(), "testjobs.Jobs", async.Inline))
		for n := range 3 {
			r.Must(testjobs.NewJobsProducer(web).Do(r.Context(), n))
		}
		synctest.Wait()
		if len(tries) != 3 || len(lines) != 1 || !strings.Contains(<-lines, "no implementation") {
			r.Errorf("%d tries, or not the one line in the log", len(tries))
		}
	})
}

func TestUnknownNamesGetTheNearestMatch(t *testing.T) {
	inMemory(t, func(r *rig) {
		ctx := r.Context()
		bus, _ := unstarted(r, async.Config{}, succeed)
		r.Must(testjobs.RegisterClock(bus, testjobs.Func(succeed)))
		expectError(r, bus.SetMode(ctx, "thrise", async.Inline), "did you mean thrice?")
		expectError(r, bus.SetMode(ctx, "Jobs", async.Inline), `"Jobs"`)
		expectError(r, bus.SetMode(ctx, "do", "fast"), `"fast"`)
		expectError(r, bus.To("other").SetMode(ctx, "do", async.Inline), "only sends")
		expectError(r, bus.StopTimer(ctx, "do"), "did you mean tick?")
		expectError(r, bus.PauseQueue(ctx, "haevy"), "did you mean heavy?")
		for want, cfg := range map[string]async.Config{
			"Config.Inline: there is no command or service \"testjobs.Job\"; " +
				"did you mean testjobs.Jobs?": {Inline: []string{"testjobs.Job"}},
			"Config.Timers: there is no timer \"do\"": {Timers: map[string]async.TimerConfig{"do": {Instances: 2}}},
		} {
			misconfigured, _ := unstarted(r, cfg, succeed)
			expectError(r, misconfigured.Start(ctx), want)
		}
		shared, _ := unstarted(r, async.Config{Inline: []string{"billing.Invoices"}}, succeed)
		r.Must(shared.Start(ctx))
	})
}
