package amqp

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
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
	topic  string
	window int
	out    chan *message.Message
	// ctx ends the subscription at once. fetching, which ends with it or on the
	// intake's Stop, only ends the taking of messages.
	ctx      context.Context
	fetching context.Context
	// consuming is called each time that the broker has accepted the consumer.
	consuming func()
}

// Subscribe declares the topic's queue, and adds a consumer that competes with
// its others. It waits for a broker that is down, until ctx ends.
func (b *Backend) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	in := driver.IntakeFrom(ctx)
	ctx, cancel := driver.Either(ctx, b.life)
	fetching, stopFetching := context.WithCancel(ctx)
	starting, started := context.WithCancel(context.Background())
	s := &subscription{
		Backend: b, topic: topic, window: min(in.Window, math.MaxUint16), out: make(chan *message.Message),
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
	// Each kind of trouble is logged once in a row.
	var last string
	report := func(err error) {
		if s.fetching.Err() == nil && err.Error() != last {
			last = err.Error()
			s.logger.Warn("amqp: not consuming; trying again", "queue", s.topic, "error", last)
		}
	}
	for misses := 0; ; misses++ {
		session, err := s.redial(s.fetching, "consumer", report)
		if err != nil {
			return err
		}
		began := time.Now()
		err = s.consume(session)
		session.close()
		if err == nil || starting.Err() == nil && isRefusal(err) {
			return errors.Join(context.Cause(s.fetching), err)
		}
		if time.Since(began) > time.Minute {
			misses, last = 0, ""
		}
		report(err)
		if !driver.Pause(s.fetching, misses) {
			return errors.Join(context.Cause(s.fetching), err)
		}
	}
}

func (s *subscription) attach(session *session, ch *amqp091.Channel) (deliveries <-chan amqp091.Delivery, err error) {
	if err := (destination{topic: s.topic}).declare(ch); err != nil {
		return nil, err
	}
	if err := ch.Qos(s.window, 0, false); err != nil {
		return nil, err
	}
	err = session.addConsumers(ch, func() (err error) {
		deliveries, err = ch.Consume(s.topic, consumerTag, false, false, false, false, nil)
		return err
	})
	return deliveries, err
}

// consume returns nil after a stop, and an error if the channel is lost.
func (s *subscription) consume(session *session) error {
	var ch *amqp091.Channel
	var deliveries <-chan amqp091.Delivery
	if err := session.during(s.fetching, func() (err error) {
		if ch, err = session.conn.Channel(); err == nil {
			deliveries, err = s.attach(session, ch)
		}
		return err
	}); err != nil {
		return err
	}
	s.consuming()
	defer s.startReleasing(session)()
	closed := ch.NotifyClose(make(chan *amqp091.Error, 1))
	lease, endLeases := driver.Either(s.ctx, session.ctx)
	settled := make(chan settlement, s.window)
	acks := acks{ch: ch, open: map[uint64]struct{}{}}
	unsettled := 0
	defer func() {
		endLeases()
		for range unsettled {
			<-settled
		}
	}()

	stop := s.fetching.Done()
	for stop != nil || deliveries != nil || unsettled > 0 {
		var unanswered <-chan time.Time
		if stop == nil && unsettled == 0 {
			unanswered = time.After(closeTimeout)
		}
		select {
		case d, ok := <-deliveries:
			if ok {
				unsettled++
				acks.open[d.DeliveryTag] = struct{}{}
				go func() { settled <- s.deliver(lease, &d) }()
			} else if deliveries = nil; stop != nil && !ch.IsClosed() {
				// The queue was deleted. The channel stays, so that running commands can still be retried.
				err := session.during(s.fetching, func() (err error) {
					deliveries, err = s.attach(session, ch)
					return err
				})
				if err != nil {
					return err
				}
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
			return closeCause(err)
		}
	}
	defer time.AfterFunc(closeTimeout, session.kill).Stop()
	if s.window >= maxPendingAcks {
		// The queue answers after the acks before it, so the channel sends on the rest. Closing returns any message.
		_, _, _ = ch.Get(s.topic, false)
	}
	_ = ch.Close()
	return nil
}

func (s *subscription) deliver(lease context.Context, d *amqp091.Delivery) settlement {
	ctx, cancel := context.WithCancel(lease)
	defer cancel()
	msg := unmarshal(d)
	if d.Redelivered {
		msg.Metadata[wire.Redelivered] = "true"
	}
	msg.SetContext(ctx)
	acked := driver.Deliver(lease, s.out, msg)
	return settlement{tag: d.DeliveryTag, acked: acked, nacked: !acked && lease.Err() == nil}
}
