package amqp_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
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
				r.expectRefusal(jobs.Text(r.patient(), 0, strings.Repeat("x", smallMessage)), "max_message_size of 100000")
			}
		})
		r.Must(jobs.Text(r.Context(), 0, strings.Repeat("x", smallMessage-100)))
		_, err := r.server.Channel(r).QueuePurge(r.Queue, false)
		r.Must(err)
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
		if err := backend.Publish(r.Queue, padded(12<<10)); !driver.IsNotSent(err) || !strings.Contains(err.Error(), "frame_max of 8192") {
			r.Errorf("got %v", err)
		}
	})
}

// The command with the most metadata that is accepted must still be retried, buried and replayed whole.
func longErrors(r rig) {
	backend, size := r.Open(r), smallFrame
	for backend.Publish(r.Queue, padded(size)) != nil {
		if size--; size < 7000 {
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
				r.Errorf("%s has %d bytes of padding, the error %.80q and the stack %.80q", l.Command, len(l.Metadata["padding"]), l.Error, l.Stack)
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
