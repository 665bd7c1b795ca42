package transport

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/guard"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const (
	relayPrefetch = 128
	// maxRelayWait bounds the wait of a message that the backend did not take.
	maxRelayWait = 15 * time.Second
	// relayGrace is how long Close waits for the outbox to empty, and then for the last publishes.
	relayGrace = 2 * time.Second
	// nackPause comes before a nack, after which the store delivers again at once.
	nackPause = time.Second
)

// RelayHooks is how the relay tells of its work, and asks what it cannot know.
type RelayHooks struct {
	Begin func(context.Context, observe.Step) (context.Context, func(observe.End))
	Log   func(level slog.Level, text, why, topic string, msg *message.Message, more ...slog.Attr)
	// TooLarge returns what to store in place of a message that the backend can never take.
	// With false, it stays in the outbox.
	TooLarge func(e driver.Envelope, why string) (driver.Write, bool)
}

// relay forwards the service's outbox, in the store, to the backend. Each
// process of the service has one, and they share the work.
type relay struct {
	t     *Transport
	hooks RelayHooks
	topic string
	// backendDelays says that the backend keeps a message until it is due, so that it can do without the outbox.
	backendDelays bool
	// pipelines says that it can be given messages in order, without a wait for each confirm.
	pipelines bool
	// used says that this process has put something in the outbox.
	used atomic.Bool

	ctx            context.Context
	cancel         context.CancelFunc
	stopping, done chan struct{}
}

func newRelay(t *Transport, backend driver.Driver) *relay {
	return &relay{
		t:             t,
		topic:         wire.OutboxTopic(t.queue),
		backendDelays: backend.Delays,
		pipelines:     backend.Pipelines,
		stopping:      make(chan struct{}),
		done:          make(chan struct{}),
	}
}

// forwarded is the last message for a topic, and when it was sent.
type forwarded struct {
	place
	sent string
}

// LeaveOutbox has Start run no relay. What this process puts in the outbox then waits for another.
func (t *Transport) LeaveOutbox() { t.relay = nil }

// Start runs the relay, if there is one, until Close.
func (t *Transport) Start(hooks RelayHooks) error {
	r := t.relay
	if r == nil {
		return nil
	}
	r.hooks = hooks
	r.ctx, r.cancel = context.WithCancel(context.Background())
	messages, err := t.Store.Subscribe(driver.WithSubscribeOptions(r.ctx, driver.SubscribeOptions{
		Prefetch: relayPrefetch,
		Stop:     r.stopping,
	}), r.topic)
	if err != nil {
		r.cancel()
		return err
	}
	go func() {
		defer close(r.done)
		var forwarding sync.WaitGroup
		last := map[string]forwarded{}
		for msg := range messages {
			target, own := cmp.Or(msg.Metadata[wire.Target], t.queue), newPlace()
			var previous place
			// Where each has to wait for a confirm, only those of one call keep their order.
			// They were sent at one instant.
			if before := last[target]; r.pipelines || before.sent == msg.Metadata[wire.Sent] {
				previous = before.place
			}
			last[target] = forwarded{own, msg.Metadata[wire.Sent]}
			forwarding.Go(func() {
				if r.forward(msg, target, previous, own) {
					msg.Ack()
					return
				}
				driver.Sleep(nackPause, r.stopping)
				msg.Nack()
			})
		}
		forwarding.Wait()
	}()
	return nil
}

// Close first gives what this process sent a moment to go out, for the sake of
// short programs. What is left goes out with the service's next process.
func (t *Transport) Close() {
	r := t.relay
	if r == nil {
		return
	}
	ctx, cancel := context.WithTimeout(r.ctx, relayGrace)
	defer cancel()
	for r.used.Load() {
		depth, err := t.Outbox.Depth(ctx, r.topic, relayPrefetch)
		if err != nil || depth.Waiting+depth.Running == 0 || !driver.Sleep(10*time.Millisecond, ctx.Done()) {
			break
		}
	}
	close(r.stopping)
	driver.Sleep(relayGrace, r.done)
	r.cancel()
	<-r.done
}

// forward reports whether the backend has the message, or the store something in its place.
// It comes after the message at previous, which may be zero.
func (r *relay) forward(stored *message.Message, target string, previous, own place) bool {
	msg := stored.Copy()
	for _, key := range []string{wire.Target, wire.RelayFailures, wire.Redelivered} {
		delete(msg.Metadata, key)
	}
	if msg.Metadata[wire.Tracked] == "" {
		// Only the backlog shows it.
		delete(msg.Metadata, wire.LastError)
	}
	ctx, cancel := context.WithTimeout(r.ctx, r.t.timeout)
	defer cancel()
	ctx, end := r.hooks.Begin(ctx, observe.Step{
		Kind:    observe.Relay,
		Subject: observe.Subject{Topic: target},
		Message: msg,
	})
	if previous.passed != nil {
		// That one has an earlier deadline.
		<-previous.passed
	}
	err := r.t.publish(own.in(ctx), target, msg)
	own.pass()
	end(observe.End{Err: err})
	if err == nil || r.ctx.Err() != nil {
		return err == nil
	}

	ctx, cancel = context.WithTimeout(driver.Unbounded(r.ctx), r.t.timeout)
	defer cancel()
	var b driver.Write
	replaced := false
	if driver.IsTooLarge(err) {
		b, replaced = r.hooks.TooLarge(driver.Envelope{Topic: target, Message: msg}, guard.Text(err))
	}
	if !replaced {
		b = r.postpone(stored, target, err)
	}
	b.Ack = stored.Context()
	err = r.t.Store.Commit(ctx, b)
	return err == nil || driver.IsOvertaken(err)
}

// postpone puts a message back for later, so that one which the backend refuses is in no other's way.
func (r *relay) postpone(stored *message.Message, target string, why error) driver.Write {
	msg := stored.Copy()
	delete(msg.Metadata, wire.Redelivered)
	failures := wire.Count(msg.Metadata, wire.RelayFailures) + 1
	wire.SetCount(msg.Metadata, wire.RelayFailures, failures)
	wait := driver.Jitter(min(250*time.Millisecond<<min(failures, 10), maxRelayWait),
		driver.Chance(msg.UUID, r.t.Now()))
	r.hooks.Log(slog.LevelWarn, "async: command stays in the outbox", guard.Text(why), target, msg,
		slog.Duration("retry_in", wait))
	return driver.Write{Put: []driver.Envelope{{Topic: r.topic, Message: msg, Wait: wait, Successor: true}}}
}
