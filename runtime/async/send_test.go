package async_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

type tenantKey struct{}

var tenant = []async.ContextValue{{
	Name: "tenant",
	Get: func(ctx context.Context) (string, bool) {
		value, ok := ctx.Value(tenantKey{}).(string)
		return value, ok
	},
	Set: func(ctx context.Context, value string) context.Context {
		return context.WithValue(ctx, tenantKey{}, value)
	},
}}

func TestSendRefuses(t *testing.T) {
	inMemory(t, func(r *rig) {
		record, tries := backendtest.Record(nil)
		bus := r.Worker(async.Config{ContextValues: tenant}, record)
		jobs, ctx := testjobs.NewJobsProducer(bus), r.Context()
		cancelled, cancel := context.WithCancel(ctx)
		cancel()
		_, delayedCall := jobs.Ask(async.With(ctx, async.After(time.Second)), 1)
		for want, err := range map[string]error{
			"4194321 bytes, over the limit of 4194304": jobs.Text(ctx, 0, strings.Repeat("x", 4<<20)),
			"text is not valid UTF-8":                  jobs.Text(ctx, 0, "\xff"),
			"context canceled":                         jobs.Do(cancelled, 0),
			"ten years": jobs.Do(async.With(ctx, async.At(time.Now().AddDate(11, 0, 0))),
				0),
			`"tenant" must be UTF-8`:  jobs.Do(context.WithValue(ctx, tenantKey{}, "a\r\nb"), 0),
			"over the limit of 16384": jobs.Do(context.WithValue(ctx, tenantKey{}, strings.Repeat("x", 40000)), 0),
			"the bus is nil":          testjobs.NewJobsProducer(nil).Do(ctx, 0),
			"the command is nil":      async.Send(ctx, bus, (*testjobs.JobsDoCommand)(nil)),
			"cannot be delayed":       delayedCall,
		} {
			expectError(r, err, want)
			if errors.Is(err, async.ErrMayRun) {
				r.Errorf("%v may run", err)
			}
			if errors.Is(err, async.ErrTooLarge) != strings.Contains(want, "over the limit") {
				r.Errorf("%v matches ErrTooLarge: %t", err, errors.Is(err, async.ErrTooLarge))
			}
		}
		time.Sleep(time.Hour)
		if len(tries) > 0 {
			r.Errorf("%+v ran", <-tries)
		}
	})
}

func TestBestEffortReportsAFailedSend(t *testing.T) {
	inMemory(t, func(r *rig) {
		logger, lines := backendtest.LogLines()
		var reported error
		bus := r.Bus(async.Config{
			Logger:      logger,
			OnSendError: func(_ context.Context, _ string, err error) { reported = err },
		})
		r.Must(bus.Close())
		testjobs.NewJobsProducer(bus).Note(r.Context(), 1)
		if !errors.Is(reported, async.ErrClosed) || len(lines) != 1 {
			r.Errorf("%d lines, and %v", len(lines), reported)
		}
	})
}

func TestDeclaredValuesTravelAndOptionsDoNot(t *testing.T) {
	type otherKey struct{}
	inMemory(t, func(r *rig) {
		var jobs testjobs.Jobs
		record, tries := backendtest.Record(func(ctx context.Context, n int) error {
			if ctx.Value(tenantKey{}) != "acme" || ctx.Value(otherKey{}) != nil {
				r.Errorf("job %d has the wrong values", n)
			}
			switch info, _ := async.InfoFrom(ctx); {
			case n == 1 && info.Attempt == 1:
				return async.RetryAfter(errBroken, 0)
			case n == 1:
				_, err := jobs.Ask(context.WithValue(ctx, otherKey{}, true), 2)
				return errors.Join(err, jobs.Do(ctx, 3))
			}
			return nil
		})
		// With one worker, the nested call can only run inline.
		jobs = testjobs.NewJobsProducer(r.Worker(async.Config{Workers: 1, ContextValues: tenant}, record))
		ctx := context.WithValue(context.WithValue(r.Context(), tenantKey{}, "acme"), otherKey{}, true)
		due := time.Now().AddDate(0, 0, 7)
		r.Must(jobs.Do(async.With(async.With(ctx, async.After(time.Second)), async.At(due)), 1))
		for _, n := range []int{1, 1, 2, 3} {
			if try := <-tries; try.N != n || !try.At.Equal(due) {
				r.Errorf("got %+v, want job %d at %v", try, n, due)
			}
		}
	})
}

func TestMiddlewareWrapsEachTry(t *testing.T) {
	inMemory(t, func(r *rig) {
		order := make(chan string, 100)
		named := func(name string) message.HandlerMiddleware {
			return func(next message.HandlerFunc) message.HandlerFunc {
				return func(msg *message.Message) ([]*message.Message, error) {
					order <- name + message.SubscribeTopicFromCtx(msg.Context())
					msg.Ack()
					msg.Payload[len(`{"n":`)]++
					msg.Metadata["async-command"] = "changed"
					return next(msg)
				}
			}
		}
		record, tries := backendtest.Record(func(context.Context, int) error { panic("boom") })
		bus := r.Worker(async.Config{Middleware: []message.HandlerMiddleware{named("a"), named("b")}}, record)
		r.Must(r.Producer().Thrice(r.Context(), 1))
		time.Sleep(time.Hour)
		for range 3 {
			if a, b, try := <-order, <-order, <-tries; a != "a"+r.Queue || b != "b"+r.Queue || try.N != 3 {
				r.Errorf("%s, %s, %+v", a, b, try)
			}
		}
		if l := onlyDeadLetter(r, bus); l.Command != "thrice" || string(l.Payload) != `{"n":1}` || l.Stack == "" {
			r.Errorf("got %+v", l)
		}
	})
}

func TestACallNeverHangs(t *testing.T) {
	inMemory(t, func(r *rig) {
		start := time.Now()
		_, err := r.Producer().Ask(r.Context(), 1)
		if !errors.Is(err, async.ErrMayRun) || time.Since(start) != 30*time.Second {
			r.Errorf("after %v: %v", time.Since(start), err)
		}
		bus := r.Bus(async.Config{})
		time.AfterFunc(time.Second, func() { _ = bus.Close() })
		_, err = testjobs.NewJobsProducer(bus).Ask(r.Context(), 1)
		if !errors.Is(err, async.ErrMayRun) || !errors.Is(err, async.ErrClosed) {
			r.Errorf("on Close: %v", err)
		}
	})
}

func TestACallGetsItsErrorAtOnce(t *testing.T) {
	inMemory(t, func(r *rig) {
		record, tries := backendtest.Record(func(_ context.Context, n int) error {
			if n == 1 {
				panic("boom")
			}
			return testjobs.ErrDeclined
		})
		bus := r.Worker(async.Config{}, record)
		if _, err := r.Producer().Ask(r.Context(), 1); err == nil || err.Error() != "panic: boom" {
			r.Errorf("got %v", err)
		}
		//nolint:errorlint // A sentinel that was returned bare must be equal to itself.
		if _, err := r.Producer().Ask(r.Context(), 2); err != testjobs.ErrDeclined {
			r.Errorf("got %#v", err)
		}
		time.Sleep(time.Hour)
		if len(tries) != 2 || len(deadLetters(r, bus)) > 0 {
			r.Errorf("%d tries, and %+v", len(tries), deadLetters(r, bus))
		}
	})
}

// counting counts what a pair publishes.
type counting struct {
	message.Publisher
	published chan string
}

func (c counting) Publish(topic string, msgs ...*message.Message) error {
	c.published <- topic
	return c.Publisher.Publish(topic, msgs...)
}

// GoChannel gives each subscription its own copy, and has no delay.
func TestGoChannel(t *testing.T) {
	for name, wrap := range map[string]func(*gochannel.GoChannel, counting) async.Backend{
		"pair": func(c *gochannel.GoChannel, pub counting) async.Backend { return async.FromWatermill(pub, c) },
		"bare": func(c *gochannel.GoChannel, _ counting) async.Backend { return c },
	} {
		t.Run(name, func(t *testing.T) {
			channel := gochannel.NewGoChannel(gochannel.Config{PreserveContext: true}, watermill.NopLogger{})
			pub := counting{channel, make(chan string, 100000)}
			backend := wrap(channel, pub)
			r := over(t, backend)
			record, tries := backendtest.Record(func(ctx context.Context, n int) error {
				if info, _ := async.InfoFrom(ctx); n%2 == 0 && info.Attempt == 1 || ctx.Value(tenantKey{}) != nil {
					return errBroken
				}
				return nil
			})
			bus := r.Worker(async.Config{}, record)
			jobs, ctx := testjobs.NewJobsProducer(bus), context.WithValue(t.Context(), tenantKey{}, "undeclared")
			due := time.Now().Add(time.Second)
			r.Must(jobs.Do(async.With(ctx, async.At(due)), -1))
			for n := range 20 {
				r.Must(jobs.Do(ctx, n))
			}
			for range 31 {
				if try := backendtest.Receive(t, tries); try.N < 0 && try.At.Before(due) {
					t.Error("the delayed job was early")
				}
			}
			_, err := jobs.Ask(ctx, 1)
			expectError(t, err, "needs a store")
			_, err = bus.DeadLetters().Count(ctx, "")
			expectError(t, err, "cannot be browsed")
			r.Must(errors.Join(bus.Close(), backend.Close()))
			if len(tries) > 0 || len(pub.published) > 100 {
				t.Errorf("%d more tries, and %d publishes", len(tries), len(pub.published))
			}
		})
	}
}

type hanging struct {
	async.Backend
	release chan struct{}
}

func (h hanging) Publish(string, ...*message.Message) error {
	<-h.release
	return nil
}

func TestAPublisherThatIgnoresItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := hanging{release: make(chan struct{})}
		defer close(backend.release)
		start := time.Now()
		err := over(t, backend).Producer().Do(t.Context(), 1)
		if !errors.Is(err, async.ErrMayRun) || time.Since(start) != 10*time.Second {
			t.Errorf("after %v: %v", time.Since(start), err)
		}
	})
}
