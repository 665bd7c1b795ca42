package worker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/flow"
	"github.com/asyncgen/asyncgen/runtime/internal/transport"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// queue is one that this process consumes, and the subscriber that the router sees for it.
type queue struct {
	consumer *Consumer
	// name is as in the configuration.
	name, topic string
	limits      *limiter
	// feeds has that of its commands, and then any of its cancelled and its anchored commands, of
	// flow control and of its callbacks.
	feeds []*feed
	// fetching ends when it is to take no more, and settling when a write that fails is no longer worth trying again.
	fetching, settling         context.Context
	stopFetching, stopSettling context.CancelFunc
}

// feed bounds the deliveries in hand, since the router starts a goroutine for each message at once.
type feed struct {
	// Feed is nil for that of flow control, and controlled for any other.
	*transport.Feed
	controlled *flow.Feed
	lane       transport.Lane
	// inHand has a token for each delivery.
	inHand chan struct{}
	// handling counts the deliveries of flow control instead, which bounds them itself.
	handling    sync.WaitGroup
	lastJoining atomic.Pointer[joining]
}

// feedKey and leaseKey find a delivery's feed and lease, in the context that it takes through the router.
type (
	feedKey  struct{}
	leaseKey struct{}
)

// chooseQueues names the queues to consume, and checks the configured names against the routes.
func (c *Consumer) chooseQueues() (names []string, err error) {
	current, left := c.runner.Routes.Queues()
	routed := slices.Compact(slices.Sorted(slices.Values(slices.Concat(current, left))))
	for _, name := range c.cfg.Consume {
		if !slices.Contains(routed, name) {
			return nil, fmt.Errorf("Config.Consume names the queue %q, but the registered commands use %q",
				name, routed)
		}
	}
	untuned := false
	for _, name := range routed {
		switch {
		case len(c.cfg.Consume) == 0 || slices.Contains(c.cfg.Consume, name):
			names = append(names, name)
			untuned = untuned ||
				!slices.Contains(c.cfg.Tuned, name) && name != wire.MainQueue && !slices.Contains(left, name)
		case slices.Contains(left, name):
			c.runner.Logger.Warn("async: Config.Consume leaves out a queue in wasqueue=, "+
				"so another process must consume it", "queue", name)
		}
	}
	// Processes may share one Config, so settings for a queue without routes are
	// fine. Beside a dedicated queue without settings, they are likely a misspelling.
	for _, name := range c.cfg.Tuned {
		if untuned && name != wire.MainQueue && !slices.Contains(routed, name) {
			return nil, fmt.Errorf("Config.Queues names the queue %q, but the registered commands use %q; "+
				"correct it, or give each dedicated queue an entry", name, routed)
		}
	}
	return names, nil
}

// open subscribes to each of the queue's topics that may have messages.
func (q *queue) open() error {
	c := q.consumer
	if c.runner.Gate.Paused(q.name) {
		c.runner.Logger.Warn("async: the queue is paused", "queue", q.topic)
	}
	open := func(lane transport.Lane) error {
		f, err := c.transport.Open(transport.FeedConfig{
			Queue: q.name, Lane: lane, Prefetch: q.limits.workers, Gate: c.runner.Gate,
			Fetching: q.fetching, Subscribed: c.subscribed, Outage: c.cfg.Outage,
		})
		if err == nil {
			q.feeds = append(q.feeds, &feed{Feed: f, lane: lane, inHand: make(chan struct{}, q.limits.workers)})
		}
		return err
	}
	err := open(transport.Commands)
	if err == nil && c.transport.Store != nil {
		err = errors.Join(open(transport.Cancelled), open(transport.Anchored))
		q.openFlow()
	}
	if err != nil || !c.runner.Routes.HasCallbacks(q.name) {
		return err
	}
	return open(transport.Callbacks)
}

func (q *queue) openFlow() {
	c, gate := q.consumer, q.consumer.runner.Gate
	controlled := c.runner.Flow.Open(flow.FeedConfig{
		Topic:       q.topic,
		Size:        q.limits.workers,
		Workers:     q.limits.slots.demand,
		Fetching:    q.fetching,
		Subscribed:  c.subscribed,
		Paused:      func() bool { return gate.Paused(q.name) },
		AwaitPaused: func(ctx context.Context, want bool) bool { return gate.AwaitPaused(ctx, q.name, want) },
	})
	q.feeds = append(q.feeds, &feed{controlled: controlled, lane: transport.Controlled})
}

// Subscribe is called once, by the router. Its channel closes when each delivery is settled, and no more will come.
// Any sooner, the router would wait for them while it holds a mutex, which stops the clock of a test in fake time.
func (q *queue) Subscribe(context.Context, string) (<-chan *message.Message, error) {
	out := make(chan *message.Message, len(q.feeds)*q.limits.workers)
	var feeds sync.WaitGroup
	for _, f := range q.feeds {
		feeds.Go(func() { q.pass(f, out) })
	}
	go func() {
		defer close(out)
		feeds.Wait()
	}()
	return out, nil
}

func (q *queue) pass(f *feed, out chan<- *message.Message) {
	c := q.consumer
	// Nothing of the backend's context, or through it the caller's, reaches the method.
	ctx := context.WithValue(c.tries, feedKey{}, f)
	if f.controlled != nil {
		f.controlled.Run(func(msg *message.Message) {
			msg.SetContext(context.WithValue(ctx, leaseKey{}, msg.Context()))
			f.handling.Add(1)
			out <- msg
		})
		// Run does not wait for its deliveries once the store has closed.
		f.handling.Wait()
		return
	}
	f.Run(func(msg *message.Message) {
		f.inHand <- struct{}{}
		msg.SetContext(context.WithValue(q.join(ctx, f, msg), leaseKey{}, f.Lease(msg)))
		out <- msg
	}, sync.OnceFunc(func() {
		err := fmt.Errorf("async: the backend ended the subscription to %s", f.Topic)
		switch f.lane {
		case transport.Cancelled, transport.Anchored, transport.Controlled:
			// The store has closed, which whatever uses it next will report.
		case transport.Commands, transport.Callbacks:
			c.runner.Logger.Error("async: no longer consuming", "queue", q.topic, "error", err.Error())
			q.stopFetching()
			q.stopSettling()
			c.markBroken(err)
		}
	}))
	// Having every token means that each delivery is settled.
	for range cap(f.inHand) {
		f.inHand <- struct{}{}
	}
}

// Close does nothing: the backend is not the router's to close.
func (*queue) Close() error { return nil }

// handle is the router's handler.
func (q *queue) handle(msg *message.Message) error {
	f := msg.Context().Value(feedKey{}).(*feed)
	defer func() {
		// The router would ack a message that is not settled. This does nothing to one that is.
		msg.Nack()
		if f.inHand != nil {
			<-f.inHand
		} else {
			f.handling.Done()
		}
	}()
	growStack(0)
	d := q.consumer.receive(q, f, msg)
	if j, ok := d.ctx.Value(joiningKey{}).(*joining); ok {
		d.previous = j.previous
		defer j.end()
	}
	q.consumer.advance(d)
	return nil
}

// growStack enlarges the stack of the router's new goroutine in one step, while
// there is little to copy. Decoding would otherwise do it in several, deep down.
//
//go:noinline
func growStack(i int) byte {
	var frame [11 << 10]byte
	return frame[i]
}
