package amqp_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
	"github.com/asyncgen/asyncgen/runtime/sqlite"
)

// amidOthers runs fn while other calls are under way, and checks that each of those is queued once.
func (r rig) amidOthers(jobs testjobs.Jobs, fn func()) {
	const callers, each = 32, 20
	ctx, underWay := r.patient(), make(chan struct{})
	var wg sync.WaitGroup
	defer wg.Wait()
	for caller := range callers {
		wg.Go(func() {
			for n := range each {
				if caller == 0 && n == 3 {
					close(underWay)
				}
				if err := jobs.Do(ctx, n); err != nil {
					r.Error(err)
				}
			}
		})
	}
	<-underWay
	fn()
	wg.Wait()
	if n, err := r.server.Channel(r).QueuePurge(r.Queue, false); n != callers*each || err != nil {
		r.Errorf("%d calls queued %d messages, %v", callers*each, n, err)
	}
}

func oversizedPayload(r rig) {
	// Each connection has to find the limit anew.
	for range 5 {
		jobs := r.Producer()
		r.amidOthers(jobs, func() {
			for range 2 {
				err := jobs.Text(r.patient(), 0, strings.Repeat("x", smallMessage))
				r.expectRefusal(err, "max_message_size of 100000")
				if !errors.Is(err, async.ErrTooLarge) {
					r.Errorf("%v does not match ErrTooLarge", err)
				}
			}
		})
		r.Must(jobs.Text(r.Context(), 0, strings.Repeat("x", smallMessage-100)))
		_, err := r.server.Channel(r).QueuePurge(r.Queue, false)
		r.Must(err)
	}
}

// echo is a command whose result is several times as large as its arguments.
type echo struct {
	Text  string
	Times int
}

func (echo) AsyncSpec() async.Spec[string] { return async.Spec[string]{Name: "echo"} }

// The arguments fit the broker's limit, and neither the reply nor the callback does.
func oversizedSettlements(r rig) {
	var runs atomic.Int32
	bus := r.Bus(async.Config{})
	r.Must(errors.Join(
		async.Register(bus, &runs, async.HandleResult(func(_ context.Context, e echo) (string, error) {
			runs.Add(1)
			return strings.Repeat(e.Text, e.Times), nil
		})),
		async.OnOutcome(bus, func(context.Context, echo, async.Status[string]) error { return nil }),
		bus.Start(r.Context())))
	_, err := async.Call(r.patient(), bus, echo{"x", 2 * smallMessage})
	text := fmt.Sprint(err)
	if !strings.Contains(text, "ran, but its result cannot be returned") ||
		!strings.Contains(text, "max_message_size") {
		r.Errorf("got %v", err)
	}
	r.AwaitDead(bus, 1)
	page, err := bus.DeadLetters().List(r.Context(), async.DeadQuery{})
	r.Must(errors.Join(err, bus.Close()))
	l := page.Letters[0]
	if l.Command != "echo#outcome" || l.Reason != async.DeadRefused || !strings.Contains(l.Error, "max_message_size") ||
		runs.Load() != 1 {
		r.Errorf("%d runs, and %s %s: %s", runs.Load(), l.Command, l.Reason, l.Error)
	}
}

// The store has accepted it, and only the relay finds that the broker never will.
func oversizedInTheOutbox(r rig) {
	store, err := sqlite.Open(r.Context(), filepath.Join(r.TempDir(), "store.db"))
	r.Must(err)
	r.Cleanup(func() { _ = store.Close() })
	bus, text := r.Bus(async.Config{Store: store}), strings.Repeat("x", smallMessage)
	r.Must(store.DB().InTx(r.Context(), func(ctx context.Context) error {
		return async.Send(ctx, bus, testjobs.JobsTextCommand{Text: text})
	}))
	r.AwaitDead(bus, 1)
	page, err := bus.DeadLetters().List(r.Context(), async.DeadQuery{})
	r.Must(err)
	l := page.Letters[0]
	if l.Reason != async.DeadRefused || !strings.Contains(l.Error, "max_message_size") ||
		!strings.Contains(string(l.Payload), text) {
		r.Errorf("got %s with %d bytes: %s", l.Reason, len(l.Payload), l.Error)
	}
}

func padded(size int) *message.Message {
	msg := message.NewMessage(wire.NewID(), []byte(`{"n":1}`))
	msg.Metadata = message.Metadata{wire.Command: "thrice", "padding": strings.Repeat("x", size)}
	return msg
}

func oversizedMetadata(r rig) {
	backend := r.Open(r)
	bus, err := async.New(backend, async.Config{Queue: r.Queue})
	r.Must(err)
	defer func() { r.Must(bus.Close()) }()
	r.amidOthers(testjobs.NewJobsProducer(bus), func() {
		err := backend.Publish(r.Queue, padded(12<<10))
		if !driver.IsNotSent(err) || !strings.Contains(err.Error(), "frame_max of 8192") {
			r.Errorf("got %v", err)
		}
	})
}

// The command with the most metadata that is accepted must still be retried, dead-lettered and replayed whole.
func longErrors(r rig) {
	backend, size := r.Open(r), smallFrame
	for backend.Publish(r.Queue, padded(size)) != nil {
		size--
		if size < 7000 {
			r.Fatal("7,000 bytes of metadata are refused")
		}
	}
	r.Must(r.Producer().Do(r.Context(), 2))
	record, tries := backendtest.Record(func(_ context.Context, n int) error {
		text := strings.Repeat("é", 4500)
		if n == 1 {
			panic(text)
		}
		return async.Permanent(errors.New(text))
	})
	bus := r.Worker(async.Config{}, record)
	for round := 1; round <= 2; round++ {
		r.AwaitDead(bus, 2)
		page, err := bus.DeadLetters().List(r.Context(), async.DeadQuery{})
		r.Must(err)
		if len(tries) != 4*round {
			r.Errorf("%d tries in %d rounds", len(tries), round)
		}
		for _, l := range page.Letters {
			whole := l.Command == "do" && len(l.Error) > 7000 || len(l.Metadata["padding"]) == size && l.Stack != ""
			if !whole || !strings.HasSuffix(l.Error, "é…") {
				r.Errorf("%s has %d bytes of padding, the error %.80q and the stack %.80q",
					l.Command, len(l.Metadata["padding"]), l.Error, l.Stack)
			}
			if round == 1 {
				r.Must(bus.DeadLetters().Replay(r.Context(), l.ID))
			}
		}
	}
}

// A message that was stored under a larger frame_max is read, and kept whole.
func frameMaxInURL(r rig) {
	const size = 12 << 10
	small := r.at(r.server.URL + "?frame_max=8192")
	if err := small.Open(r).Publish(r.Queue, padded(size)); !strings.Contains(fmt.Sprint(err), "frame_max of 8192") {
		r.Errorf("got %v", err)
	}
	r.Must(r.Open(r).Publish(r.Queue, padded(size)))
	record, tries := backendtest.Record(func(context.Context, int) error { return errors.New("no") })
	bus := small.Worker(async.Config{}, record)
	if sizes := r.server.Ctl(r, "list_connections", "frame_max"); !slices.Contains(sizes, "8192") {
		r.Errorf("the connections have %v", sizes)
	}
	r.AwaitDead(bus, 1)
	page, err := bus.DeadLetters().List(r.Context(), async.DeadQuery{})
	r.Must(err)
	if kept := len(page.Letters[0].Metadata["padding"]); kept != size || len(tries) != 1 {
		r.Errorf("%d bytes were kept, after %d tries", kept, len(tries))
	}
}
