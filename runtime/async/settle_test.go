package async_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// These tests share one rule: a method runs no more often than its mark says, whatever fails around it.

// The types below are the user's code, and call their function wherever the bus calls them.
type (
	hookedHandler struct {
		slog.Handler
		hook func()
	}
	hookedError     struct{ text, is, as func() }
	hookedTelemetry func()
)

func (hookedHandler) Enabled(context.Context, slog.Level) bool    { return true }
func (h hookedHandler) WithAttrs([]slog.Attr) slog.Handler        { return h }
func (h hookedHandler) Handle(context.Context, slog.Record) error { h.hook(); return nil }

func (e *hookedError) Error() string { e.text(); return "hooked" }
func (e *hookedError) Is(error) bool { e.is(); return false }
func (e *hookedError) As(any) bool   { e.as(); return false }

func (h hookedTelemetry) AsyncObserver() observe.Observer                           { return h }
func (hookedTelemetry) Attach(observe.Inspector) (func(), error)                    { return func() {}, nil }
func (h hookedTelemetry) Finished(context.Context, observe.Subject, string, string) { h() }
func (h hookedTelemetry) Begin(ctx context.Context, step observe.Step) (context.Context, func(observe.End)) {
	if step.Attempt == 1 {
		h()
	}
	return ctx, func(observe.End) { h() }
}

func TestUsersCodeCannotAddTries(t *testing.T) {
	nothing := func() {}
	for how, hook := range map[string]func(){"panics": func() { panic("hook") }, "exits": runtime.Goexit} {
		for what, tt := range map[string]struct {
			cfg async.Config
			err error
		}{
			"Backoff":   {async.Config{Backoff: func(int) time.Duration { hook(); return 0 }}, errBroken},
			"Logger":    {async.Config{Logger: slog.New(hookedHandler{hook: hook})}, errBroken},
			"Telemetry": {async.Config{Telemetry: hookedTelemetry(func() { panic("hook") })}, errBroken},
			"Error":     {err: &hookedError{hook, nothing, nothing}},
			"Is":        {err: &hookedError{nothing, hook, nothing}},
			"As":        {err: &hookedError{nothing, nothing, hook}},
		} {
			t.Run(what+" "+how, func(t *testing.T) {
				inMemory(t, func(r *rig) {
					record, tries := backendtest.Record(func(context.Context, int) error { return tt.err })
					bus := r.Worker(tt.cfg, record)
					r.Must(r.Producer().Thrice(r.Context(), 1))
					time.Sleep(time.Hour)
					if l := onlyDeadLetter(r, bus); len(tries) != 3 || l.Reason != async.DeadExhausted {
						r.Errorf("%d tries, and %+v", len(tries), l)
					}
				})
			})
		}
	}
}

func TestAPanicIsLoggedWithItsStack(t *testing.T) {
	inMemory(t, func(r *rig) {
		logger, lines := backendtest.LogLines()
		r.Worker(async.Config{Logger: logger, Backoff: func(int) time.Duration { panic("in Backoff") }},
			func(context.Context, int) error { panic("in the method") })
		r.Must(r.Producer().Thrice(r.Context(), 1))
		for _, want := range []string{"Config.Backoff failed", "will be retried"} {
			if line := <-lines; !strings.Contains(line, want) || !strings.Contains(line, "settle_test.go") {
				r.Errorf("want %q with a stack, got %s", want, line)
			}
		}
	})
}

func TestDeletingADeadLetterFreesItsDedupeKey(t *testing.T) {
	inMemory(t, func(r *rig) {
		record, tries := backendtest.Record(func(_ context.Context, n int) error {
			return async.Permanent(map[int]error{1: errBroken}[n])
		})
		bus := r.Worker(async.Config{}, record)
		send := func(n, wantTries int) {
			r.Helper()
			r.Must(async.Send(r.Context(), bus, testjobs.JobsDoCommand{N: n}, async.Dedupe("invoice")))
			synctest.Wait()
			if len(tries) != wantTries {
				r.Fatalf("%d tries, want %d", len(tries), wantTries)
			}
		}
		for round := 1; round <= 2; round++ {
			send(1, round)
			// While there is a dead letter, it stands for the repeat.
			send(1, round)
			r.Must(bus.DeadLetters().Delete(r.Context(), onlyDeadLetter(r, bus).ID))
		}
		send(2, 3)
		send(2, 3)
	})
}

// A broker may deliver a message twice, so one copy can die while the other succeeds.
func TestDeletingTheDeadCopyOfASuccessKeepsItsDedupeKey(t *testing.T) {
	inMemory(t, func(r *rig) {
		record, tries := backendtest.Record(nil)
		bus := r.Worker(async.Config{}, record)
		ticket, err := async.Submit(r.Context(), bus, testjobs.JobsDoCommand{}, async.Dedupe("invoice"))
		r.Must(err)
		synctest.Wait()
		duplicate := message.NewMessage(ticket.ID(), []byte("{}"))
		wire.Stamp(duplicate.Metadata, "do", time.Now())
		r.Must(r.Open(r).Publish(wire.DeadTopic(r.Queue),
			wire.DeadLetter(duplicate, wire.Death{Reason: wire.Exhausted, At: time.Now()})))
		r.Must(bus.DeadLetters().Delete(r.Context(), ticket.ID()))
		_, err = async.Submit(r.Context(), bus, testjobs.JobsDoCommand{}, async.Dedupe("invoice"))
		synctest.Wait()
		if err != nil || len(tries) != 1 {
			r.Errorf("got %v, and %d tries", err, len(tries))
		}
	})
}

func TestTheSwitchDoesNotChangeTheCallersFate(t *testing.T) {
	for name, tt := range map[string]struct {
		inner error
		tries int
	}{
		"permanent":          {async.Permanent(errBroken), 3},
		"retry after":        {async.RetryAfter(errBroken, 48*time.Hour), 3},
		"listed by the two":  {async.Permanent(fmt.Errorf("card: %w", testjobs.ErrDeclined)), 1},
		"listed by only one": {fmt.Errorf("card: %w", testjobs.ErrDeclined), 3},
	} {
		for _, inline := range [][]string{nil, {"ask", "do"}} {
			t.Run(fmt.Sprint(name, inline), func(t *testing.T) {
				inMemory(t, func(r *rig) {
					var bus *async.Bus
					var outer atomic.Int32
					bus = r.Worker(async.Config{Inline: inline}, func(ctx context.Context, n int) (err error) {
						switch {
						case n == 2:
							return tt.inner
						case name == "listed by only one":
							_, err = async.Call(ctx, bus, testjobs.JobsDoCommand{N: 2})
						default:
							_, err = async.Call(ctx, bus, testjobs.JobsAskCommand{N: 2})
						}
						outer.Add(1)
						return err
					})
					r.Must(r.Producer().Thrice(r.Context(), 1))
					time.Sleep(time.Hour)
					if int(outer.Load()) != tt.tries {
						r.Errorf("the caller had %d tries, want %d", outer.Load(), tt.tries)
					}
				})
			})
		}
	}
}

func TestAnInlineCallerStillSeesWhatAPermanentErrorWraps(t *testing.T) {
	inMemory(t, func(r *rig) {
		cause := errors.Join(errBroken, &hookedError{func() {}, func() {}, func() {}})
		bus := r.Worker(async.Config{Inline: []string{"*"}}, func(context.Context, int) error {
			return async.Permanent(cause)
		})
		err := testjobs.NewJobsProducer(bus).Do(r.Context(), 1)
		_, ok := errors.AsType[*hookedError](err)
		if !ok || !errors.Is(err, errBroken) || err.Error() != cause.Error() {
			r.Errorf("got %v", err)
		}
	})
}
