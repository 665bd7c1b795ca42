package amqp

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/rabbitmq/amqp091-go"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// A delayed message waits in a ladder of delay queues. All messages of one
// queue wait the same time, so they leave in order, and a long delay takes
// several steps. A subscriber holds the first few of each queue, unacked, and
// publishes each onward when its step ends.
//
// A TTL with a dead-letter exchange would need no subscriber, but is not prompt:
// a broker that restarts may expire a message before the target queue is up,
// and then stalls that delay queue for three minutes.
var ladder = [...]time.Duration{
	500 * time.Millisecond, 3 * time.Second, 20 * time.Second, 2 * time.Minute, 15 * time.Minute, 2 * time.Hour,
	24 * time.Hour,
}

const (
	// stepEndHeader is when a message leaves its delay queue, in Unix milliseconds.
	stepEndHeader = "x-async-step-end"
	// stepPrefetch is how many messages of each delay queue a subscriber holds.
	stepPrefetch = 64
	// maxUnacked is well within the 30 minutes after which the broker closes a channel.
	maxUnacked = 5 * time.Minute
)

// stepFor returns the step of a message that is due in remaining, or zero if it
// is due. A message leaves a step that is too long at its due time, unless it
// is queued behind others; so the step is never much too long.
func stepFor(remaining time.Duration) time.Duration {
	var step time.Duration
	for _, rung := range ladder {
		if step >= remaining || rung-ladder[0] > remaining {
			break
		}
		step = rung
	}
	return step
}

// startReleasing moves the topic's delayed messages on, over session, until the returned function is called.
func (s *subscription) startReleasing(session *session) (stop func()) {
	ctx, cancel := context.WithCancel(s.fetching)
	var running sync.WaitGroup
	if wire.TakesDelays(s.topic) {
		running.Go(func() {
			for misses := 0; ctx.Err() == nil; misses++ {
				err := s.release(ctx, session)
				if err != nil && ctx.Err() == nil && !session.conn.IsClosed() {
					s.outage.Failed(s.reading(), err)
				}
				driver.Pause(ctx, misses)
			}
		})
	}
	return func() {
		cancel()
		defer time.AfterFunc(closeTimeout, session.kill).Stop()
		running.Wait()
	}
}

// reading and releasing name activities for the outage log.
func (s *subscription) reading() string   { return "read the delay queues of " + s.topic }
func (s *subscription) releasing() string { return "release delayed commands to " + s.topic }

// release returns when ctx ends, or when the channel or a delay queue is gone.
func (s *subscription) release(ctx context.Context, session *session) error {
	ch, err := session.conn.Channel()
	if err != nil {
		return err
	}
	defer func() { _ = ch.Close() }()
	if err := s.awaitDelayed(ctx, session, ch); err != nil {
		return err
	}
	if err := ch.Qos(stepPrefetch, 0, false); err != nil {
		return err
	}
	var steps [len(ladder)]<-chan amqp091.Delivery
	if err := session.addConsumers(ch, func() (err error) {
		for i := 0; err == nil && i < len(steps); i++ {
			queue := destination{s.topic, ladder[i]}.queue()
			steps[i], err = ch.Consume(queue, queue, false, false, false, false, nil)
		}
		return err
	}); err != nil {
		return err
	}
	s.outage.Worked(s.reading())
	ctx, fail := context.WithCancelCause(ctx)
	var waiting sync.WaitGroup
	for _, deliveries := range steps {
		waiting.Go(func() {
			for {
				select {
				case d, ok := <-deliveries:
					if !ok {
						fail(errors.New("a delay queue or its channel is gone"))
						return
					}
					waiting.Go(func() { s.passOn(ctx, session, &d) })
				case <-ctx.Done():
					return
				}
			}
		})
	}
	waiting.Wait()
	// A cancel sends on the acks past maxPendingAcks.
	for _, step := range ladder {
		_ = ch.Cancel(destination{s.topic, step}.queue(), false)
	}
	fail(nil)
	return context.Cause(ctx)
}

// awaitDelayed declares the ladder, and returns once a message is on it. A
// service that never delays or retries thus has consumers on its work queue alone.
func (s *subscription) awaitDelayed(ctx context.Context, session *session, ch *amqp091.Channel) error {
	waiting := 0
	for _, step := range ladder {
		to := destination{s.topic, step}
		if _, err := to.declare(session); err != nil {
			return err
		}
		q, err := count(session, to.queue())
		if err = errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		// A queue that the user may not count is consumed as if it had messages.
		if q.Messages != 0 || q.Consumers > 0 {
			waiting++
		}
	}
	look := func(step time.Duration) error {
		q, err := ch.QueueDeclarePassive(destination{s.topic, step}.queue(), true, false, false, false, nil)
		waiting += q.Messages + q.Consumers
		return errors.Join(err, ctx.Err())
	}
	// The shortest step is looked at each time, and the others in turn.
	for turn := 0; waiting == 0; turn++ {
		s.outage.Worked(s.reading())
		driver.Sleep(ladder[0]*4/5, ctx.Done())
		if err := errors.Join(look(ladder[0]), look(ladder[1+turn%(len(ladder)-1)])); err != nil {
			return err
		}
	}
	return nil
}

// passOn waits for the end of a message's step. Once it has begun to publish,
// only the session's end stops it, so that a graceful stop makes no duplicate.
func (s *subscription) passOn(ctx context.Context, session *session, d *amqp091.Delivery) {
	msg := unmarshal(d)
	end, _ := d.Headers[stepEndHeader].(int64)
	wait := min(time.Until(time.UnixMilli(end)), time.Until(wire.DueTime(msg.Metadata)))
	if !driver.Sleep(min(wait, maxUnacked), ctx.Done()) || ctx.Err() != nil {
		return
	}
	if wait <= maxUnacked {
		err := s.publish(session.ctx, s.topic, msg, true)
		if err == nil {
			s.outage.Worked(s.releasing())
			_ = d.Ack(false)
			return
		}
		if !driver.Sleep(time.Second, ctx.Done()) {
			return
		}
		// Where nothing can be published, that is the outage.
		if s.refusing() == nil {
			s.outage.Failed(s.releasing(), fmt.Errorf("command %s: %w", msg.UUID, err))
		}
	}
	// It comes straight back, as a new delivery.
	_ = d.Nack(false, true)
}
