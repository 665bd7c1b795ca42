package transport

import (
	"cmp"
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/dedupe"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/guard"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/scheduler"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const (
	relayPrefetch = 128
	// maxRelayWait bounds the wait of a message that the backend did not take.
	maxRelayWait = 15 * time.Second
	// relayGrace is how long Close waits for the outbox to empty, and then for the last publishes.
	relayGrace = 2 * time.Second
	// releasePause comes before a row is given back, after which the store delivers it again at once.
	releasePause = time.Second
)

// RelayHooks is how the relay tells of its work, and asks what it cannot know.
type RelayHooks struct {
	Begin func(context.Context, observe.Step) (context.Context, func(observe.End))
	Log   func(level slog.Level, text, why, topic string, msg *message.Message, more ...slog.Attr)
	// TooLarge returns the dead letter of a message that the backend can never take. With nil, it stays in the outbox.
	TooLarge func(target string, msg *message.Message, why string) *message.Message
}

// relay forwards the service's outbox, in the store, to the backend. Each
// process of the service has one, and they share the work.
type relay struct {
	t     *Transport
	hooks RelayHooks
	topic string
	// used says that this process has put something in the outbox.
	used atomic.Bool
	// last is by topic, and belongs to the scheduler's goroutine.
	last map[string]forwarded

	// fetching ends the claims, and ctx the publishes too. done is nil unless the relay runs.
	fetching, ctx context.Context
	stop, cancel  context.CancelFunc
	done          chan struct{}
}

func newRelay(t *Transport) *relay {
	return &relay{t: t, topic: wire.OutboxTopic(t.queue), last: map[string]forwarded{}}
}

// forwarded is the last message for a topic, and when it was sent.
type forwarded struct {
	place
	sent string
}

// StartRelay runs the relay, if there is an outbox, until Close. Without this call, what the process puts in the
// outbox waits for another.
func (t *Transport) StartRelay(hooks RelayHooks) error {
	r := t.relay
	if r == nil {
		return nil
	}
	r.hooks = hooks
	r.ctx, r.cancel = context.WithCancel(context.Background())
	r.fetching, r.stop = context.WithCancel(r.ctx)
	s, err := scheduler.Open(scheduler.Config{
		Store: t.Store, Topic: r.topic, States: []driver.State{driver.Ready}, Slots: scheduler.NewSlots(relayPrefetch),
		Receiver: r, Fetching: r.fetching, Subscribed: r.ctx,
	})
	if err != nil {
		r.cancel()
		return err
	}
	r.done = make(chan struct{})
	go func() {
		defer close(r.done)
		s.Run()
	}()
	return nil
}

// Close first gives what this process sent a moment to go out, for the sake of
// short programs. What is left goes out with the service's next process.
func (t *Transport) Close() {
	r := t.relay
	if r == nil || r.done == nil {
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
	r.stop()
	driver.Sleep(relayGrace, r.done)
	r.cancel()
	<-r.done
}

// Receive implements [scheduler.Receiver].
func (r *relay) Receive(d *scheduler.Delivery) {
	target, own := cmp.Or(d.Lease.Row.Target, r.t.queue), newPlace()
	sent := d.Lease.Message.Metadata[wire.Sent]
	var previous place
	// Where each has to wait for a confirm, only those of one call keep their order. They were sent at one instant.
	if before := r.last[target]; r.t.features.Pipelines || before.sent == sent {
		previous = before.place
	}
	r.last[target] = forwarded{own, sent}
	d.Go(func() {
		err := r.forward(d.Lease.Message, target, previous, own)
		if err == nil || r.ctx.Err() != nil {
			d.Finish(err == nil)
			return
		}
		ctx, cancel := context.WithTimeout(driver.Unbounded(r.ctx), r.t.timeout)
		defer cancel()
		err = d.Settle(ctx, r.afterRefusal(d.Lease.Message, target, err))
		if err != nil && !driver.IsOvertaken(err) {
			driver.Sleep(releasePause, r.fetching.Done())
			d.Finish(false)
		}
	})
}

// forward publishes a message after the one at previous, which may be zero.
func (r *relay) forward(stored *message.Message, target string, previous, own place) error {
	msg := stored.Copy()
	// Only the backlog shows these.
	delete(msg.Metadata, wire.RelayFailures)
	delete(msg.Metadata, wire.LastError)
	ctx, cancel := context.WithTimeout(r.ctx, r.t.timeout)
	defer cancel()
	step := observe.Step{Kind: observe.Relay, Subject: observe.Subject{Topic: target}, Message: msg}
	ctx, end := r.hooks.Begin(ctx, step)
	if previous.passed != nil {
		// That one has an earlier deadline.
		<-previous.passed
	}
	err := r.t.publish(own.in(ctx), target, msg)
	own.pass()
	end(observe.End{Err: err})
	return err
}

// afterRefusal makes a message a dead letter, or else puts it back for later, where it is in no other's way.
func (r *relay) afterRefusal(stored *message.Message, target string, why error) driver.Write {
	msg := stored.Copy()
	failures := wire.Count(msg.Metadata, wire.RelayFailures) + 1
	delete(msg.Metadata, wire.RelayFailures)
	if driver.IsTooLarge(why) {
		if letter := r.hooks.TooLarge(target, msg, guard.Text(why)); letter != nil {
			put := []driver.Envelope{{Topic: wire.DeadTopic(target), Message: letter}}
			return driver.Write{Settle: new(driver.Settlement), Put: put}
		}
	}
	wire.SetCount(msg.Metadata, wire.RelayFailures, failures)
	wait := min(250*time.Millisecond<<min(failures, 10), maxRelayWait)
	wait = driver.Jitter(wait, driver.Chance(msg.UUID, r.t.Now()))
	r.hooks.Log(slog.LevelWarn, "async: command stays in the outbox", guard.Text(why), target, msg,
		slog.Duration("retry_in", wait))
	next := &driver.Envelope{Topic: r.topic, Message: msg, Wait: wait}
	return driver.Write{Settle: &driver.Settlement{Next: next}, Expire: dedupe.Extend(msg, wait)}
}
