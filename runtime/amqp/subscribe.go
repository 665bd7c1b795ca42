package amqp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/rabbitmq/amqp091-go"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const consumerTag = "asyncgen"

// subscription consumes one queue, over a connection of its own.
type subscription struct {
	*Backend
	topic    string
	prefetch int
	out      chan *message.Message
	// ctx ends the subscription at once. fetching, which ends with it or on the
	// options' Stop, only ends the taking of messages.
	ctx      context.Context
	fetching context.Context
	// consuming is called each time that the broker has accepted the consumer.
	consuming func()
	// failures counts the tries that have failed since then.
	failures int
	// orphans are the running commands of a queue that was deleted.
	orphans sync.WaitGroup
}

var (
	// errTakenBack is how RabbitMQ ends a consumer from 4.3; earlier ones close its channel.
	// It does not say which deliveries it has taken back, so we give back all of them.
	errTakenBack = errors.New(
		"the broker cancelled the consumer, as it does when a delivery outlasts its consumer_timeout")
)

func (s *subscription) activity() string { return "consume " + s.topic }

// Subscribe declares the topic's queue, and adds a consumer that competes with
// its others. It waits for a broker that is down, until ctx ends.
func (b *Backend) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	in := driver.SubscribeOptionsFrom(ctx)
	ctx, cancel := driver.Either(ctx, b.life)
	fetching, stopFetching := context.WithCancel(ctx)
	starting, started := context.WithCancel(context.Background())
	s := &subscription{
		Backend: b, topic: topic, prefetch: min(in.Prefetch, math.MaxUint16), out: make(chan *message.Message),
		ctx: ctx, fetching: fetching, consuming: started,
	}
	failed := make(chan error, 1)
	b.spawn(func() {
		select {
		case <-in.Stop:
		case <-ctx.Done():
		}
		stopFetching()
	})
	if !b.spawn(func() {
		defer close(s.out)
		defer cancel()
		failed <- s.run(starting)
	}) {
		cancel()
		failed <- driver.ErrClosed
	}
	select {
	case <-starting.Done():
		return s.out, nil
	case err := <-failed:
		return nil, fmt.Errorf("amqp: %w", err)
	}
}

// run consumes until fetching ends. Until starting ends, a refusal ends it too.
func (s *subscription) run(starting context.Context) error {
	defer s.orphans.Wait()
	defer s.stalls.set(s, nil)
	report := func(err error) {
		if s.fetching.Err() == nil {
			s.outage.Failed(s.activity(), err)
			// A lost channel is no stall until the next try has failed too.
			s.failures++
			if s.failures > 1 {
				s.stalls.set(s, err)
			}
		}
	}
	for misses := 0; ; misses++ {
		session, err := s.redial(s.fetching, forConsuming, report)
		if err != nil {
			return err
		}
		began := time.Now()
		err = s.consume(session)
		session.close()
		if err == nil || starting.Err() == nil && isRefusal(err) {
			return errors.Join(context.Cause(s.fetching), err)
		}
		if time.Since(began) > time.Minute || errors.Is(err, errDeleted) {
			misses = 0
		}
		report(err)
		if !driver.Pause(s.fetching, misses) {
			return errors.Join(context.Cause(s.fetching), err)
		}
	}
}

// consumer is a subscription's channel.
type consumer struct {
	ch         *amqp091.Channel
	deliveries <-chan amqp091.Delivery
	// cancelled has the broker's cancel, before deliveries closes.
	cancelled <-chan string
	// keepsRejected says that the queue is known to have our settings, and so keeps what is rejected.
	keepsRejected bool
}

func (s *subscription) attach(session *session) (c consumer, err error) {
	forbidden, err := destination{topic: s.topic}.declare(session)
	if err != nil {
		return c, err
	}
	c.keepsRejected = forbidden == nil && !wire.IsDead(s.topic)
	if c.ch, err = session.conn.Channel(); err != nil {
		return c, err
	}
	c.cancelled = c.ch.NotifyCancel(make(chan string, 1))
	if err := c.ch.Qos(s.prefetch, 0, false); err != nil {
		return c, err
	}
	err = session.addConsumers(c.ch, func() (err error) {
		c.deliveries, err = c.ch.Consume(s.topic, consumerTag, false, false, false, false, nil)
		return err
	})
	if forbidden != nil && isMissing(err) {
		return c, missing(forbidden)
	}
	return c, err
}

// whyCancelled works out why the broker has cancelled the consumer, which it does not say.
func (s *subscription) whyCancelled(session *session) error {
	if session.before(4, 3) {
		return errDeleted
	}
	return session.call(s.ctx, func() error {
		// What was taken back is waiting, or with a consumer.
		// A queue that is being deleted may still be found, but has neither.
		q, err := session.inspect(s.topic)
		if q.Messages+q.Consumers > 0 || err != nil && !hasCode(err, amqp091.NotFound) {
			return errTakenBack
		}
		return errDeleted
	})
}

// consume returns nil after a stop, and an error if the consumer is lost.
func (s *subscription) consume(session *session) (err error) {
	var c consumer
	if err := session.call(s.fetching, func() (err error) {
		c, err = s.attach(session)
		return err
	}); err != nil {
		return err
	}
	s.failures = 0
	s.stalls.set(s, nil)
	s.outage.Worked(s.activity())
	s.consuming()
	defer s.startReleasing(session)()
	ch := c.ch
	closed := ch.NotifyClose(make(chan *amqp091.Error, 1))
	lease, endLeases := context.WithCancelCause(s.ctx)
	detach := context.AfterFunc(session.ctx, func() { endLeases(context.Cause(session.ctx)) })
	settled := make(chan settlement, s.prefetch)
	acks := acks{ch: ch, open: map[uint64]struct{}{}}
	unsettled := 0
	defer func() {
		drain := func() {
			for range unsettled {
				<-settled
			}
		}
		detach()
		if errors.Is(err, errDeleted) {
			// The running commands are the only copies, so they go on, and can still be retried.
			s.orphans.Go(func() {
				drain()
				endLeases(nil)
			})
			return
		}
		endLeases(err)
		drain()
	}()

	stop, last := s.fetching.Done(), handover{}
	for stop != nil || c.deliveries != nil || unsettled > 0 {
		var unanswered <-chan time.Time
		if stop == nil && unsettled == 0 {
			unanswered = time.After(closeTimeout)
		}
		select {
		case d, ok := <-c.deliveries:
			if ok {
				unsettled++
				acks.open[d.DeliveryTag] = struct{}{}
				own := handover{after: last.done, done: make(chan struct{})}
				last = own
				go func() { settled <- s.deliver(lease, session, &d, own, c.keepsRejected) }()
			} else if c.deliveries = nil; len(c.cancelled) > 0 {
				return s.whyCancelled(session)
			}
		case first := <-settled:
			// Commands that are about to end get the chance to share the ack.
			runtime.Gosched()
			ended := []settlement{first}
			for range len(settled) {
				ended = append(ended, <-settled)
			}
			unsettled -= len(ended)
			session.socket.together(func() { acks.send(ended) })
		case <-stop:
			stop = nil
			// This closes deliveries, after those that the broker has already sent.
			s.spawn(func() { _ = ch.Cancel(consumerTag, false) })
		case <-unanswered:
			session.kill()
			return nil
		case <-s.ctx.Done():
			return nil
		case err := <-closed:
			if err == nil || !err.Server {
				return cmp.Or(context.Cause(session.ctx), errConnectionLost)
			}
			return closeCause(err)
		}
	}
	defer time.AfterFunc(closeTimeout, session.kill).Stop()
	if s.prefetch >= maxPendingAcks {
		// The queue answers after the acks before it, so the channel sends on the rest. Closing returns any message.
		_, _, _ = ch.Get(s.topic, false)
	}
	_ = ch.Close()
	return nil
}

// handover has the deliveries reach the subscriber in the broker's order. after is nil for the first.
type handover struct{ after, done chan struct{} }

func (h handover) send(lease context.Context, out chan<- *message.Message, msg *message.Message) bool {
	defer close(h.done)
	if h.after != nil {
		<-h.after
	}
	select {
	case out <- msg:
		return true
	case <-lease.Done():
		return false
	}
}

func (s *subscription) deliver(
	lease context.Context, session *session, d *amqp091.Delivery, turn handover, mayReject bool,
) settlement {
	ctx := new(driver.Scope)
	ctx.Begin(lease)
	// This may come before the end of the lease has reached ctx.
	defer func() { ctx.End(context.Cause(lease)) }()
	msg := unmarshal(d)
	if d.Redelivered {
		msg.Metadata[wire.Redelivered] = "true"
	}
	msg.SetContext(ctx)
	acked := turn.send(lease, s.out, msg) && driver.Await(lease, msg)
	nacked := !acked && lease.Err() == nil
	// One that came in a larger frame than ours cannot be put back, and only the broker can keep it whole.
	return settlement{
		tag:    d.DeliveryTag,
		acked:  acked,
		nacked: nacked,
		dead:   nacked && mayReject && session.checkRoom(unmarshal(d)) != nil,
	}
}
