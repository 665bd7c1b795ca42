package worker

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/scheduler"
	"github.com/asyncgen/asyncgen/runtime/internal/transport"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// queue is one that this process consumes, and the subscriber that the router sees for it.
type queue struct {
	consumer *Consumer
	// name is as in the configuration.
	name, topic string
	limits      *limiter
	// scheduler takes its rows, and is nil without a store. feeds has those of a broker: of its commands, and of any
	// callbacks.
	scheduler *scheduler.Scheduler
	feeds     []*feed
	// fetching ends when it is to take no more, and settling when a write that fails is no longer worth trying again.
	fetching, settling         context.Context
	stopFetching, stopSettling context.CancelFunc
	// unreserved counts the rows in hand that have a worker, and have yet to ask for a start of the queue's rate.
	unreserved atomic.Int64

	// out leads to the router, which passes on only the message. arrivals has the rest of each.
	out      chan *message.Message
	mu       sync.Mutex
	arrivals map[*message.Message]arrival
	handling sync.WaitGroup
	// forming is the party of the next so many rows. Both belong to the goroutine that receives them.
	forming *party
	toCome  int
}

// arrival is where a message has come from: the store, or else a broker's feed.
type arrival struct {
	taken *scheduler.Delivery
	feed  *feed
	// held ends when the server takes the message back.
	held context.Context
	joining
	// party is set for a call that was leased with others, until it has joined or left them. leads is for the first.
	party *party
	leads bool
}

// feed bounds a broker's deliveries in hand, since the router starts a goroutine for each message at once.
type feed struct {
	*transport.Feed
	topic string
	// inHand has a token for each delivery.
	inHand chan struct{}

	mu sync.Mutex
	// lastJoined closes when the last message that has to join a sequence has done so.
	lastJoined chan struct{}
}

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

// open watches the store, and subscribes to each of a broker's topics that may have messages.
func (q *queue) open() error {
	c := q.consumer
	if c.runner.Gate.Paused(q.name) {
		c.runner.Logger.Warn("async: the queue is paused", "queue", q.topic)
	}
	if c.transport.Store != nil {
		if err := q.openScheduler(); err != nil || c.transport.Backend.InStore {
			return err
		}
	}
	if err := q.openFeed(q.topic); err != nil || !c.runner.Routes.HasCallbacks(q.name) {
		return err
	}
	return q.openFeed(wire.CallbackTopic(q.topic))
}

func (q *queue) openFeed(topic string) error {
	c := q.consumer
	f, err := c.transport.Open(transport.FeedConfig{
		Queue: q.name, Topic: topic, Prefetch: q.limits.workers, Gate: c.runner.Gate,
		Fetching: q.fetching, Subscribed: c.subscribed, Outage: c.cfg.Outage,
	})
	if err == nil {
		q.feeds = append(q.feeds, &feed{Feed: f, topic: topic, inHand: make(chan struct{}, q.limits.workers)})
	}
	return err
}

// Subscribe is called once, by the router. Its channel closes when each delivery is settled, and no more will come.
// Any sooner, the router would wait for them while it holds a mutex, which stops the clock of a test in fake time.
func (q *queue) Subscribe(context.Context, string) (<-chan *message.Message, error) {
	var sources sync.WaitGroup
	if q.scheduler != nil {
		sources.Go(q.runScheduler)
	}
	for _, f := range q.feeds {
		sources.Go(func() { q.runFeed(f) })
	}
	go func() {
		defer close(q.out)
		sources.Wait()
		q.handling.Wait()
	}()
	return q.out, nil
}

func (q *queue) runFeed(f *feed) {
	c := q.consumer
	f.Run(func(msg *message.Message) {
		f.inHand <- struct{}{}
		a := arrival{feed: f, held: c.transport.Lease(msg)}
		if route := c.runner.Routes.Route(msg.Metadata[wire.Command]); route != nil && route.Flow.Order {
			a.joining = f.join()
		}
		q.pass(msg, a)
	}, sync.OnceFunc(func() { q.markBroken(f.topic) }))
}

func (f *feed) join() joining {
	f.mu.Lock()
	defer f.mu.Unlock()
	j := joining{previous: f.lastJoined, done: make(chan struct{})}
	f.lastJoined = j.done
	return j
}

func (q *queue) markBroken(topic string) {
	err := fmt.Errorf("async: the backend ended the subscription to %s", topic)
	q.consumer.runner.Logger.Error("async: no longer consuming", "queue", q.topic, "error", err.Error())
	q.stopFetching()
	q.stopSettling()
	q.consumer.markBroken(err)
}

// pass gives a message to the router.
func (q *queue) pass(msg *message.Message, a arrival) {
	// Nothing of the backend's context, or through it the caller's, reaches the method.
	msg.SetContext(q.consumer.tries)
	q.mu.Lock()
	q.arrivals[msg] = a
	q.mu.Unlock()
	q.handling.Add(1)
	q.out <- msg
}

// Close does nothing: the backend is not the router's to close.
func (*queue) Close() error { return nil }

// handle is the router's handler.
func (q *queue) handle(msg *message.Message) error {
	q.mu.Lock()
	a := q.arrivals[msg]
	delete(q.arrivals, msg)
	q.mu.Unlock()
	defer q.handling.Done()
	defer func() {
		// The router would ack a message that is not settled. This does nothing to one that is.
		msg.Nack()
		a.end()
		if a.taken != nil {
			a.taken.Done()
		} else {
			<-a.feed.inHand
		}
	}()
	q.consumer.advance(q.consumer.receive(q, a, msg))
	return nil
}
