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
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
	"github.com/asyncgen/asyncgen/runtime/memory"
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
		r.Worker(async.Config{Logger: logger, Backoff: func(int) time.Duration { panic("in Backoff") }}, func(context.Context, int) error { panic("in the method") })
		r.Must(r.Producer().Thrice(r.Context(), 1))
		for _, want := range []string{"Config.Backoff failed", "will be retried"} {
			if line := <-lines; !strings.Contains(line, want) || !strings.Contains(line, "settle_test.go") {
				r.Errorf("want %q with a stack, got %s", want, line)
			}
		}
	})
}

// picky is a Watermill pair that refuses some messages, and does not say why.
type picky struct {
	async.Backend
	refuses func(topic string, msg *message.Message) bool
}

func (p picky) Publish(topic string, msgs ...*message.Message) error {
	if p.refuses(topic, msgs[0]) {
		return errors.New("not today")
	}
	return p.Backend.Publish(topic, msgs...)
}

// refusingWorker starts a worker on a picky backend, and returns a bus that sees the same queue whole.
func refusingWorker(r *rig, refuses func(string, *message.Message) bool, register func(*async.Bus) error) (observer *async.Bus) {
	through := over(r, picky{r.Open(r), refuses})
	through.Queue = r.Queue
	bus := through.Bus(async.Config{})
	r.Must(errors.Join(register(bus), bus.Start(r.Context())))
	return r.Bus(async.Config{})
}

func weight(msg *message.Message) int { return len(msg.Payload) + wire.Size(msg.Metadata) }

func TestARefusedSettlement(t *testing.T) {
	text := strings.Repeat("x", 20_000)
	over := func(limit int) func(string, *message.Message) bool {
		return func(_ string, msg *message.Message) bool { return weight(msg) > limit }
	}
	for name, tt := range map[string]struct {
		refuses func(topic string, msg *message.Message) bool
		err     error
		reason  async.DeadReason
		says    []string
		whole   bool
	}{
		"retry": {
			func(topic string, _ *message.Message) bool { return !wire.IsDead(topic) },
			errBroken, async.DeadRefused, []string{"not today", "broken"}, true,
		},
		"long error": {over(23_000), async.Permanent(errors.New(text)), async.DeadPermanent, []string{"xxx", "cut short", "not today"}, true},
		"payload":    {over(20_000), async.Permanent(errBroken), async.DeadPermanent, []string{"broken", "first 512 of its payload's 20017 bytes"}, false},
	} {
		t.Run(name, func(t *testing.T) {
			inMemory(t, func(r *rig) {
				record, tries := backendtest.Record(func(context.Context, int) error { return tt.err })
				observer := refusingWorker(r, tt.refuses, func(bus *async.Bus) error { return testjobs.RegisterJobs(bus, record) })
				r.Must(r.Producer().Text(r.Context(), 1, text))
				time.Sleep(time.Hour)
				l := onlyDeadLetter(r, observer)
				if len(tries) != 1 || l.Reason != tt.reason || l.Attempts != 1 || strings.Contains(string(l.Payload), text) != tt.whole {
					r.Errorf("%d tries, and %s after %d with %d bytes", len(tries), l.Reason, l.Attempts, len(l.Payload))
				}
				expectError(r, errors.New(l.Error), tt.says...)
				// What is left of a payload must never run.
				r.Must(observer.DeadLetters().Replay(r.Context(), l.ID))
				if time.Sleep(time.Hour); (len(tries) == 2) != tt.whole {
					r.Errorf("%d tries after the replay", len(tries))
				}
			})
		})
	}
}

// echo is a command whose result is as large as its arguments.
type echo struct{ Text string }

func (echo) AsyncSpec() async.Spec[string] { return async.Spec[string]{Name: "echo"} }

func registerEcho(bus *async.Bus, runs *atomic.Int32) error {
	return async.Register(bus, runs, async.HandleResult(func(_ context.Context, e echo) (string, error) {
		runs.Add(1)
		return e.Text, nil
	}))
}

func TestACallbackThatIsTooLargeBecomesADeadLetterThatCanBeReplayed(t *testing.T) {
	inMemory(t, func(r *rig) {
		var runs atomic.Int32
		told := make(chan async.Status[string], 1)
		observer := refusingWorker(r, func(_ string, msg *message.Message) bool { return weight(msg) > 30_000 }, func(bus *async.Bus) error {
			return errors.Join(registerEcho(bus, &runs), async.OnOutcome(bus, func(_ context.Context, _ echo, s async.Status[string]) error {
				told <- s
				return nil
			}))
		})
		sent := echo{strings.Repeat("x", 20_000)}
		r.Must(async.Send(r.Context(), observer, sent))
		time.Sleep(time.Minute)
		l := onlyDeadLetter(r, observer)
		if runs.Load() != 1 || l.Command != "echo#outcome" || l.Reason != async.DeadRefused || !strings.Contains(l.Error, "lost the result") {
			r.Fatalf("%d runs, and %s %s: %s", runs.Load(), l.Command, l.Reason, l.Error)
		}
		r.Must(observer.DeadLetters().Replay(r.Context(), l.ID))
		if s := <-told; s.State != async.StateSucceeded || s.Command != sent {
			r.Errorf("the callback got the state %s", s.State)
		} else {
			expectError(r, s.Err, "ran, but its result cannot be returned")
		}
	})
}

// The backend comes back between any two writes, such as those of a whole dead letter and of its smaller form.
func TestAnOutageCostsNoArguments(t *testing.T) {
	text := strings.Repeat("x", 20_000)
	for failures := range int32(40) {
		inMemory(t, func(r *rig) {
			var writes atomic.Int32
			record, tries := backendtest.Record(func(context.Context, int) error { return async.Permanent(errBroken) })
			observer := refusingWorker(r, func(string, *message.Message) bool { return writes.Add(1) <= failures },
				func(bus *async.Bus) error { return testjobs.RegisterJobs(bus, record) })
			r.Must(r.Producer().Text(r.Context(), 1, text))
			time.Sleep(time.Hour)
			if letters := deadLetters(r, observer); len(tries) != 1 || len(letters) == 0 || !strings.Contains(string(letters[len(letters)-1].Payload), text) {
				r.Errorf("after %d failures: %d tries, and %d dead letters", failures, len(tries), len(letters))
			}
		})
	}
}

func TestAWriteThatWasTakenIsNotRepeatedWithOneThatWasNot(t *testing.T) {
	inMemory(t, func(r *rig) {
		var callbacks atomic.Int32
		until := time.Now().Add(20 * time.Second)
		observer := refusingWorker(r, func(topic string, _ *message.Message) bool { return wire.IsDead(topic) && time.Now().Before(until) }, func(bus *async.Bus) error {
			return errors.Join(testjobs.RegisterJobs(bus, testjobs.Func(fail)),
				async.OnOutcome(bus, func(context.Context, testjobs.JobsThriceCommand, async.Status[struct{}]) error {
					callbacks.Add(1)
					return nil
				}))
		})
		r.Must(r.Producer().Thrice(r.Context(), 1))
		time.Sleep(time.Hour)
		if l := onlyDeadLetter(r, observer); callbacks.Load() != 1 || l.Error != "broken" {
			r.Errorf("%d callbacks, and %+v", callbacks.Load(), l)
		}
	})
}

func TestCloseSaysThatASettlementWasGivenUp(t *testing.T) {
	inMemory(t, func(r *rig) {
		broken := over(r, picky{r.Open(r), func(string, *message.Message) bool { return true }})
		broken.Queue = r.Queue
		bus := broken.Worker(async.Config{}, fail)
		r.Must(r.Producer().Thrice(r.Context(), 1))
		synctest.Wait()
		expectError(r, bus.Close(), "may run again")
		record, tries := backendtest.Record(nil)
		r.Worker(async.Config{}, record)
		if try := <-tries; try.Attempt != 1 {
			r.Errorf("got %+v", try)
		}
	})
}

// faultyReplies is the memory backend, with replies that may fail.
type faultyReplies struct {
	*memory.Backend
	driver.Replies
	fault func(*message.Message) error
}

func (b faultyReplies) AsyncDriver() driver.Driver {
	d := b.Backend.AsyncDriver()
	b.Replies = d.Replies
	d.Replies = b
	return d
}

func (b faultyReplies) Reply(ctx context.Context, address string, msg *message.Message) error {
	if err := b.fault(msg); err != nil {
		return err
	}
	return b.Replies.Reply(ctx, address, msg)
}

func TestARefusedReply(t *testing.T) {
	inMemory(t, func(r *rig) {
		until := time.Now().Add(10 * time.Second)
		bus := over(r, faultyReplies{Backend: r.Open(r).(*memory.Backend), fault: func(msg *message.Message) error {
			if len(msg.Payload) > 1000 {
				return driver.TooLarge(errors.New("over the limit"))
			}
			return map[bool]error{true: errBroken}[time.Now().Before(until)]
		}}).Bus(async.Config{})
		var runs atomic.Int32
		r.Must(errors.Join(registerEcho(bus, &runs), bus.Start(r.Context())))
		if got, err := async.Call(r.Context(), bus, echo{"short"}); got != "short" || err != nil {
			r.Errorf("got %q, %v", got, err)
		}
		_, err := async.Call(r.Context(), bus, echo{strings.Repeat("x", 2000)})
		if expectError(r, err, "ran, but its result cannot be returned", "over the limit"); runs.Load() != 2 {
			r.Errorf("%d runs of two calls", runs.Load())
		}
	})
}

// The message comes again, as after a crash between the commit and the ack.
func TestACommandThatCommittedIsNeverReportedDead(t *testing.T) {
	for name, metadata := range map[string][]string{
		"past its deadline": nil,
		"after ten crashes": {wire.Deadline, "", wire.Redelivered, "true", wire.Redeliveries, "9"},
		"held too long":     {wire.Deadline, "", wire.FormatVersion, "2", wire.HeldSince, "1999-01-01T00:00:00Z"},
	} {
		t.Run(name, func(t *testing.T) {
			inMemory(t, func(r *rig) {
				seen, states := make(chan *message.Message, 10), make(chan async.State, 10)
				bus := r.Bus(async.Config{Middleware: []message.HandlerMiddleware{func(next message.HandlerFunc) message.HandlerFunc {
					return func(msg *message.Message) ([]*message.Message, error) {
						seen <- msg.Copy()
						return next(msg)
					}
				}}})
				r.Must(errors.Join(testjobs.RegisterAtomic(bus, testjobs.Func(succeed)),
					async.OnOutcome(bus, func(_ context.Context, _ testjobs.AtomicAskCommand, s async.Status[int]) error {
						states <- s.State
						return nil
					}), bus.Start(r.Context())))
				_, err := testjobs.NewAtomicProducer(bus).Ask(r.Context(), 1)
				r.Must(err)
				time.Sleep(time.Minute)
				again := <-seen
				for i := 0; i < len(metadata); i += 2 {
					again.Metadata[metadata[i]] = metadata[i+1]
				}
				r.Must(r.Open(r).Publish(r.Queue, again))
				time.Sleep(time.Minute)
				if state := <-states; state != async.StateSucceeded || len(states) > 0 || len(deadLetters(r, bus)) > 0 {
					r.Errorf("%s, %d more callbacks, and %+v", state, len(states), deadLetters(r, bus))
				}
			})
		})
	}
}

func TestDeletingADeadLetterFreesItsDedupeKey(t *testing.T) {
	inMemory(t, func(r *rig) {
		record, tries := backendtest.Record(func(_ context.Context, n int) error { return async.Permanent(map[int]error{1: errBroken}[n]) })
		bus := r.Worker(async.Config{}, record)
		send := func(n, wantTries int) {
			r.Helper()
			r.Must(async.Send(r.Context(), bus, testjobs.JobsDoCommand{N: n}, async.Dedupe("invoice")))
			if synctest.Wait(); len(tries) != wantTries {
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
					if time.Sleep(time.Hour); int(outer.Load()) != tt.tries {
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
		bus := r.Worker(async.Config{Inline: []string{"*"}}, func(context.Context, int) error { return async.Permanent(cause) })
		err := testjobs.NewJobsProducer(bus).Do(r.Context(), 1)
		if _, ok := errors.AsType[*hookedError](err); !ok || !errors.Is(err, errBroken) || err.Error() != cause.Error() {
			r.Errorf("got %v", err)
		}
	})
}
