package async_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/memory"
)

func TestWhatAMethodDoes(t *testing.T) {
	returns := func(err error) testjobs.Func { return func(context.Context, int) error { return err } }
	for name, tt := range map[string]struct {
		method testjobs.Func
		tries  int
		reason async.DeadReason
		text   string
	}{
		"nil":           {returns(nil), 1, "", ""},
		"nil permanent": {returns(async.Permanent(async.RetryAfter(nil, 0))), 1, "", ""},
		"listed value":  {returns(fmt.Errorf("card: %w", testjobs.ErrDeclined)), 1, "", ""},
		"listed type":   {returns(&testjobs.LimitError{}), 1, "", ""},
		"error":         {fail, 3, async.DeadExhausted, "broken"},
		"typed nil":     {returns((*testjobs.LimitError)(nil)), 3, async.DeadExhausted, "a nil *testjobs.LimitError"},
		"permanent": {
			returns(fmt.Errorf("so: %w", async.Permanent(errBroken))), 1, async.DeadPermanent, "so: broken",
		},
		"password": {returns(errors.New("dial postgres://app:s3cret@db/x")), 3, async.DeadExhausted, "app:xxxxx@db"},
		"panic":    {func(context.Context, int) error { panic("boom") }, 3, async.DeadExhausted, "panic: boom"},
		"goexit": {
			func(context.Context, int) error { runtime.Goexit(); return nil }, 3, async.DeadExhausted, "Goexit",
		},
		"timeout": {func(ctx context.Context, _ int) error {
			if ctx.Err() != nil {
				return async.Permanent(errors.New("the context is not fresh"))
			}
			<-ctx.Done()
			return ctx.Err()
		}, 3, async.DeadExhausted, "timed out after 1m0s"},
	} {
		t.Run(name, func(t *testing.T) {
			inMemory(t, func(r *rig) {
				record, tries := backendtest.Record(tt.method)
				bus := r.Worker(async.Config{Workers: 1}, record)
				r.Must(r.Producer().Thrice(r.Context(), 1))
				time.Sleep(time.Hour)
				letters := deadLetters(r, bus)
				if len(tries) != tt.tries || (len(letters) == 0) != (tt.reason == "") {
					r.Fatalf("%d tries, and %+v", len(tries), letters)
				}
				for _, l := range letters {
					if l.Reason != tt.reason || l.Attempts != tt.tries || !strings.Contains(l.Error, tt.text) ||
						strings.Contains(l.Stack, "failure_test.go") != (name == "panic") {
						r.Errorf("got %+v", l)
					}
				}
			})
		})
	}
}

func TestDefaultRetriesTakeAboutEightHours(t *testing.T) {
	inMemory(t, func(r *rig) {
		bus, err := async.New(r.Open(r), async.Config{
			Queue:   r.Queue,
			Workers: 1,
			Logger:  slog.New(slog.DiscardHandler),
		})
		r.Must(err)
		defer func() { r.Must(bus.Close()) }()
		record, tries := backendtest.Record(func(_ context.Context, n int) error {
			return map[int]error{1: errBroken}[n]
		})
		r.Must(errors.Join(testjobs.RegisterJobs(bus, record), bus.Start(r.Context()), r.Producer().Do(r.Context(), 1)))
		start := (<-tries).At
		// The one worker is free during the backoff.
		r.Must(r.Producer().Do(r.Context(), 2))
		if try := <-tries; try.N != 2 || try.At != start {
			r.Errorf("got %+v", try)
		}
		time.Sleep(24 * time.Hour)
		letter := onlyDeadLetter(r, bus)
		if took := letter.DiedAt.Sub(start); letter.Attempts != 20 || took < 6*time.Hour || took > 10*time.Hour {
			r.Errorf("%d attempts in %v", letter.Attempts, took)
		}

		r.Must(bus.DeadLetters().Replay(r.Context(), letter.ID))
		time.Sleep(24 * time.Hour)
		if again := onlyDeadLetter(r, bus); again.ID != letter.ID || again.Replays != 1 || len(tries) != 39 {
			r.Errorf("%d tries, and %+v", len(tries), again)
		}
	})
}

func TestRetryAfter(t *testing.T) {
	inMemory(t, func(r *rig) {
		record, tries := backendtest.Record(func(context.Context, int) error {
			return async.RetryAfter(errBroken, 3*time.Hour)
		})
		r.Worker(async.Config{}, record)
		r.Must(r.Producer().Thrice(r.Context(), 1))
		if first, second := <-tries, <-tries; second.At.Sub(first.At) != 3*time.Hour || second.Attempt != 2 {
			r.Errorf("%+v, then %+v", first, second)
		}
	})
}

func TestUnreadableMessagesAreHeldBack(t *testing.T) {
	for want, m := range map[string][]string{
		"no such command":       {`{}`, "async-command", "Do"},
		"unknown key":           {`{"n":1,"secret":2}`, "async-command", "do"},
		`of \"n\" is not a int`: {`{"n":1.5e77}`, "async-command", "do"},
		"not a JSON object":     {`null`, "async-command", "do"},
		"the message has format": {
			`{"n":1}`, "async-command", "do", "async-version", "3", "async-sent", "a newer form",
		},
	} {
		inMemory(t, func(r *rig) {
			logger, lines := backendtest.LogLines()
			record, tries := backendtest.Record(nil)
			bus := r.Worker(async.Config{Logger: logger}, record)
			start := time.Now()
			r.Publish(r.Open(r), "id", m[0], m[1:]...)
			looks := 0
			for last := start; time.Since(start) < time.Hour; last, looks = time.Now(), looks+1 {
				line := <-lines
				if !strings.Contains(line, want) || strings.Contains(line, "e77") || time.Since(last) > 30*time.Second {
					r.Fatalf("after %v: %s", time.Since(last), line)
				}
			}
			l := onlyDeadLetter(r, bus)
			if l.Reason != async.DeadUnknown || l.Attempts != 0 || string(l.Payload) != m[0] || len(tries) > 0 ||
				looks > 200 {
				r.Errorf("%d tries, %d looks, and %+v", len(tries), looks, l)
			}
		})
	}
}

func TestLenientIgnoresUnknownKeys(t *testing.T) {
	inMemory(t, func(r *rig) {
		record, tries := backendtest.Record(nil)
		r.Worker(async.Config{}, record)
		r.Publish(r.Open(r), "", `{"n":1,"text":"","more":2}`, "async-command", "text")
		if try := backendtest.Receive(r, tries); try.N != 1 {
			r.Errorf("got %+v", try)
		}
	})
}

func TestCrashes(t *testing.T) {
	besideAStore(t, func(r *rig) {
		record, tries := backendtest.Record(func(context.Context, int) error {
			time.Sleep(time.Minute)
			return nil
		})
		bus := r.Worker(async.Config{}, record)
		for _, before := range []string{"7", "8", "9"} {
			r.Publish(r.Open(r), before, `{"n":0}`, "async-command", "do", "async-redelivered", "true",
				"async-redeliveries", before)
		}
		first, second := <-tries, <-tries
		if first.Attempt != 1 || second.At.Sub(first.At) < time.Minute {
			r.Errorf("two suspects ran as %+v and %+v", first, second)
		}
		if l := onlyDeadLetter(r, bus); l.ID != "9" || l.Reason != async.DeadCrashed {
			r.Errorf("got %+v", l)
		}
		time.Sleep(time.Hour)
	})
}

func TestAfterACrashACommandWaitsForTheAckOfItsLastCopy(t *testing.T) {
	onGoChannel(t, func(r *rig) {
		record, tries := backendtest.Record(nil)
		r.Worker(async.Config{}, record)
		for crashes, want := range map[string]time.Duration{"0": 0, "1": 200 * time.Millisecond} {
			sent := time.Now()
			r.Publish(r.Open(r), crashes, `{"n":0}`, "async-command", "do", "async-redeliveries", crashes)
			if got := (<-tries).At.Sub(sent); got != want {
				r.Errorf("after %s crashes it waited %v, want %v", crashes, got, want)
			}
		}
	})
}

func TestOneLogLinePerFailure(t *testing.T) {
	inMemory(t, func(r *rig) {
		logger, lines := backendtest.LogLines()
		record, tries := backendtest.Record(func(_ context.Context, n int) error {
			return map[int]error{4242: errors.New("a\nb")}[n]
		})
		r.Worker(async.Config{Logger: logger}, record)
		r.Must(errors.Join(r.Producer().Thrice(r.Context(), 4242), r.Producer().Thrice(r.Context(), 0)))
		time.Sleep(time.Hour)
		for attempt := 1; attempt <= 3; attempt++ {
			try := <-tries
			if try.N == 0 {
				try = <-tries
			}
			line := strings.ReplaceAll(<-lines, try.ID, "ID")
			if !strings.Contains(line, fmt.Sprintf(`command=thrice id=ID attempt=%d error="a\nb"`, attempt)) ||
				strings.Contains(line, "4242") {
				r.Errorf("got %s", line)
			}
		}
		if len(lines) > 0 {
			r.Errorf("one more: %s", <-lines)
		}
	})
}

// refusing fails to publish while it is broken.
type refusing struct {
	async.Backend
	until time.Time
}

func (b refusing) Publish(topic string, msgs ...*message.Message) error {
	if time.Now().Before(b.until) {
		return errors.New("dial amqp://app:s3cret@broker: refused")
	}
	return b.Backend.Publish(topic, msgs...)
}

func TestAFailedSettlementLosesNothingAndDoesNotSpin(t *testing.T) {
	inMemory(t, func(r *rig) {
		observer := r.Bus(async.Config{})
		r.Must(testjobs.NewJobsProducer(observer).Thrice(r.Context(), 1))
		broken := over(r, refusing{r.Open(r), time.Now().Add(time.Minute)})
		broken.Queue = r.Queue
		record, tries := backendtest.Record(fail)
		bus := broken.Worker(async.Config{}, record)

		err := testjobs.NewJobsProducer(bus).Do(r.Context(), 2)
		mayRun, ok := errors.AsType[*async.MayRunError](err)
		if !ok || !errors.Is(err, async.ErrMayRun) || strings.Contains(err.Error(), "s3cret") {
			r.Errorf("got %v", err)
		} else {
			expectError(r, err, "async: send do: ", mayRun.ID)
		}
		time.Sleep(time.Hour)
		if l := onlyDeadLetter(r, observer); l.Attempts != 3 || len(tries) != 3 {
			r.Errorf("%d tries, and %+v", len(tries), l)
		}
	})
}

// Whatever arrives, it is run or kept, and the worker goes on.
func FuzzReceive(f *testing.F) {
	f.Add("do", `{"n":1}`, "async-attempt", "1073741823")
	f.Add("text", `{"text":"\ud800"}`, "async-held-since", "9999-01-01T00:00:00Z")
	f.Add("ask", `[`, "async-reply-to", "a.reply.b")
	f.Add("do", `{"n":1e999}`, "async-due", "2000-01-01T00:30:00+00:00")
	f.Add("\xff", "\xef\xbb\xbf", "async-version", "7")
	f.Fuzz(func(t *testing.T, name, payload, key, value string) {
		inMemory(t, func(r *rig) {
			record, tries := backendtest.Record(nil)
			bus := r.Worker(async.Config{Workers: 1, HoldTimeout: time.Second}, record)
			r.Publish(r.Open(r), "", payload, "async-command", name, key, value)
			time.Sleep(time.Minute)
			fates := len(tries) + len(deadLetters(r, bus))
			if timed := key == "async-due" || key == "async-deadline"; fates > 1 || fates == 0 && !timed {
				r.Errorf("%d tries, and %+v", len(tries), deadLetters(r, bus))
			}
			before := len(tries)
			r.Must(r.Producer().Do(r.Context(), 1))
			synctest.Wait()
			if len(tries) != before+1 {
				r.Error("the worker has stalled")
			}
		})
	})
}

func TestAMethodsErrorIsNeverTakenForTheBussOwn(t *testing.T) {
	inMemory(t, func(r *rig) {
		// Reading a ticket of a closed store fails as a try that could not start does.
		store := memory.New()
		other := over(r, store).Bus(async.Config{})
		r.Must(store.Close())
		fn, tries := backendtest.Record(func(ctx context.Context, _ int) error {
			_, err := async.Track[testjobs.JobsDoCommand](ctx, other, "1")
			return err
		})
		bus := r.Worker(async.Config{}, fn)
		r.Must(testjobs.NewJobsProducer(bus).Thrice(r.Context(), 1))
		time.Sleep(time.Minute)
		if letter := onlyDeadLetter(r, bus); len(tries) != 3 || letter.Reason != async.DeadExhausted {
			r.Errorf("%d tries, and %+v", len(tries), letter)
		}
	})
}
