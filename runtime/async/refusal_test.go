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
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
	"github.com/asyncgen/asyncgen/runtime/memory"
)

// picky is a Watermill pair that refuses some messages. It says why only if tooLarge is set.
type picky struct {
	async.Backend
	refuses  func(topic string, msg *message.Message) bool
	tooLarge bool
}

func (p picky) Publish(topic string, msgs ...*message.Message) error {
	if !p.refuses(topic, msgs[0]) {
		return p.Backend.Publish(topic, msgs...)
	}
	if p.tooLarge {
		return driver.TooLarge(errors.New("not today"))
	}
	return errors.New("not today")
}

// refusingWorker starts a worker on a picky backend, and returns a bus that sees the same queue whole.
func refusingWorker(
	r *rig, refuses func(string, *message.Message) bool, register func(*async.Bus) error,
) (observer *async.Bus) {
	bus := through(r, picky{Backend: r.Open(r), refuses: refuses}).Bus(async.Config{})
	r.Must(errors.Join(register(bus), bus.Start(r.Context())))
	return r.Bus(async.Config{})
}

// through returns a rig that reaches the same queue through another backend.
func through(r *rig, backend async.Backend) *rig {
	other := over(r, backend)
	other.Queue = r.Queue
	return other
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
		"long error": {
			over(23_000), async.Permanent(errors.New(text)), async.DeadPermanent,
			[]string{"xxx", "cut short", "not today"}, true,
		},
		"payload": {
			over(20_000), async.Permanent(errBroken), async.DeadPermanent,
			[]string{"broken", "first 512 of its payload's 20017 bytes"}, false,
		},
	} {
		t.Run(name, func(t *testing.T) {
			inMemory(t, func(r *rig) {
				record, tries := backendtest.Record(func(context.Context, int) error { return tt.err })
				through(r, picky{r.Open(r), tt.refuses, !tt.whole}).Worker(async.Config{}, record)
				observer := r.Bus(async.Config{})
				r.Must(r.Producer().Text(r.Context(), 1, text))
				time.Sleep(time.Hour)
				l := onlyDeadLetter(r, observer)
				if len(tries) != 1 || l.Reason != tt.reason || l.Attempts != 1 ||
					strings.Contains(string(l.Payload), text) != tt.whole {
					r.Errorf("%d tries, and %s after %d with %d bytes",
						len(tries), l.Reason, l.Attempts, len(l.Payload))
				}
				expectError(r, errors.New(l.Error), tt.says...)
				// What is left of a payload must never run.
				r.Must(observer.DeadLetters().Replay(r.Context(), l.ID))
				time.Sleep(time.Hour)
				if (len(tries) == 2) != tt.whole {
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
		observer := refusingWorker(r, func(_ string, msg *message.Message) bool { return weight(msg) > 30_000 },
			func(bus *async.Bus) error {
				return errors.Join(registerEcho(bus, &runs),
					async.OnOutcome(bus, func(_ context.Context, _ echo, s async.Status[string]) error {
						told <- s
						return nil
					}))
			})
		sent := echo{strings.Repeat("x", 20_000)}
		r.Must(async.Send(r.Context(), observer, sent))
		time.Sleep(time.Minute)
		l := onlyDeadLetter(r, observer)
		if runs.Load() != 1 || l.Command != "echo#outcome" || l.Reason != async.DeadRefused ||
			!strings.Contains(l.Error, "lost the result") {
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

// The backend comes back for one write, which may be that of any smaller form of a dead letter, and later for good.
func TestAnOutageCostsNoArguments(t *testing.T) {
	text := strings.Repeat("x", 20_000)
	for failures := range int32(40) {
		inMemory(t, func(r *rig) {
			var writes atomic.Int32
			record, tries := backendtest.Record(func(context.Context, int) error { return async.Permanent(errBroken) })
			observer := refusingWorker(r,
				func(string, *message.Message) bool { n := writes.Add(1); return n <= 100 && n != failures },
				func(bus *async.Bus) error { return testjobs.RegisterJobs(bus, record) })
			r.Must(r.Producer().Text(r.Context(), 1, text))
			time.Sleep(time.Hour)
			letters := deadLetters(r, observer)
			if len(tries) != 1 || len(letters) != 1 || !strings.Contains(string(letters[0].Payload), text) {
				r.Errorf("after %d failures: %d tries, and %d dead letters", failures, len(tries), len(letters))
			}
		})
	}
}

func TestAWriteThatWasTakenIsNotRepeatedWithOneThatWasNot(t *testing.T) {
	inMemory(t, func(r *rig) {
		var callbacks atomic.Int32
		until := time.Now().Add(20 * time.Second)
		observer := refusingWorker(r,
			func(topic string, _ *message.Message) bool { return wire.IsDead(topic) && time.Now().Before(until) },
			func(bus *async.Bus) error {
				return errors.Join(testjobs.RegisterJobs(bus, testjobs.Func(fail)),
					async.OnOutcome(
						bus, func(context.Context, testjobs.JobsThriceCommand, async.Status[struct{}]) error {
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
		broken := through(r, picky{Backend: r.Open(r), refuses: func(string, *message.Message) bool { return true }})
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
		expectError(r, err, "ran, but its result cannot be returned", "over the limit")
		if runs.Load() != 2 {
			r.Errorf("%d runs of two calls", runs.Load())
		}
	})
}

// volatile is a broker that says that it is not durable, and so may have a memory store.
type volatile struct{ async.Backend }

func (volatile) AsyncDriver() driver.Driver { return driver.Driver{} }

func TestASettlementTakesTheOutboxWhileTheBrokerIsDown(t *testing.T) {
	inMemory(t, func(r *rig) {
		store, start := memory.New(), time.Now()
		r.Cleanup(func() { r.Must(store.Close()) })
		refuses := func(string, *message.Message) bool { return time.Since(start) < 10*time.Minute }
		bus := through(r, volatile{picky{Backend: r.Open(r), refuses: refuses}}).Bus(async.Config{Store: store})
		var callbacks atomic.Int32
		r.Must(errors.Join(testjobs.RegisterJobs(bus, testjobs.Func(succeed)),
			async.OnOutcome(bus, func(context.Context, testjobs.JobsDoCommand, async.Status[struct{}]) error {
				callbacks.Add(1)
				return nil
			}), bus.Start(r.Context()), r.Producer().Do(r.Context(), 1)))
		time.Sleep(time.Hour)
		if callbacks.Load() != 1 {
			r.Errorf("%d callbacks", callbacks.Load())
		}
	})
}
