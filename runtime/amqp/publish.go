package amqp

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/rabbitmq/amqp091-go"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// publishTimeout bounds a Publish whose message has no deadline. The bus always sets one.
const publishTimeout = 10 * time.Second

// Publish returns nil once the broker has confirmed that the topic's queue
// holds msgs. It waits for a lost connection to return, until the message's
// deadline, or for ten seconds where it has none.
func (b *Backend) Publish(topic string, msgs ...*message.Message) error {
	if topic == "" {
		return driver.NotSent(errors.New("amqp: the topic is empty"))
	}
	for _, msg := range msgs {
		accepted := wire.IsDead(topic) || msg.Metadata[wire.Attempt] != ""
		if err := b.publish(msg.Context(), topic, msg, accepted); err != nil {
			return fmt.Errorf("amqp: publish to %s: %w", topic, err)
		}
	}
	return nil
}

// publish sends msg to the topic's queue, or to a delay queue if it is not due.
func (b *Backend) publish(ctx context.Context, topic string, msg *message.Message, accepted bool) error {
	to := destination{topic: topic}
	if due := wire.DueTime(msg.Metadata); !due.IsZero() && wire.TakesDelays(topic) {
		to.step = stepFor(time.Until(due))
	}
	return b.send(ctx, outgoing{msg, to, to.queue(), accepted})
}

// outgoing is a message on its way to the queue named key.
type outgoing struct {
	msg *message.Message
	to  destination
	key string
	// accepted says that it is no new command, so it may use the room that those have to leave.
	accepted bool
}

func (o outgoing) request(s *session) (*request, error) {
	if !o.accepted {
		if err := s.checkRoom(o.msg); err != nil {
			return nil, err
		}
	}
	publishing, err := s.marshal(o.msg)
	if err != nil {
		return nil, err
	}
	if o.to.step > 0 {
		publishing.Headers[stepEndHeader] = time.Now().Add(o.to.step).UnixMilli()
	}
	return &request{
		key:        o.key,
		id:         o.msg.UUID,
		size:       len(publishing.Body),
		publishing: publishing,
		done:       make(chan outcome, 1),
	}, nil
}

// send tries until the broker confirms the message. Sending it again after a lost
// confirm may make a duplicate, but one with the same ID, unlike a caller's retry.
func (b *Backend) send(ctx context.Context, o outgoing) error {
	ctx, cancel := driver.WithDefaultTimeout(ctx, publishTimeout)
	defer cancel()
	written := false
	for misses := 0; ; misses++ {
		var r *request
		l, err := b.awaitChannel(ctx, o.to)
		if err == nil {
			r, err = o.request(l.session)
		}
		if err == nil {
			result := l.send(ctx, r)
			written, err = written || result.maybe, result.err
		}
		if err == nil {
			return nil
		}
		if !isRefusal(err) && b.life.Err() == nil && ctx.Err() == nil {
			if driver.Pause(ctx, misses) {
				continue
			}
			err = fmt.Errorf("%w: %w", err, ctx.Err())
		}
		if written {
			return err
		}
		return driver.NotSent(err)
	}
}

// publisher is the state of the connection that all publishing shares.
// Consumers have their own, so that they can go on during a memory alarm.
type publisher struct {
	mu       sync.Mutex
	session  *session
	channels map[destination]*publishChannel
	alarms   <-chan amqp091.Blocking
	// obstacle is why nothing can be published now; obstructed closes when there is one, and cleared when it is gone.
	obstacle            error
	obstructed, cleared chan struct{}
}

func (p *publisher) connect(s *session) {
	p.mu.Lock()
	p.session, p.channels = s, map[destination]*publishChannel{}
	// Listening begins before the first message, which is what makes the broker tell of an alarm.
	p.alarms = s.conn.NotifyBlocked(make(chan amqp091.Blocking, 1))
	p.mu.Unlock()
	p.obstruct(nil)
}

func (p *publisher) obstruct(why error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.obstacle == nil && why != nil:
		p.cleared = make(chan struct{})
		close(p.obstructed)
	case p.obstacle != nil && why == nil:
		p.obstructed = make(chan struct{})
		close(p.cleared)
	}
	p.obstacle = why
}

func (b *Backend) awaitChannel(ctx context.Context, to destination) (*publishChannel, error) {
	p := &b.publisher
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.obstacle != nil && b.life.Err() == nil {
		if ctx.Err() != nil {
			return nil, fmt.Errorf("%w: %w", p.obstacle, ctx.Err())
		}
		cleared := p.cleared
		p.mu.Unlock()
		select {
		case <-cleared:
		case <-ctx.Done():
		case <-b.life.Done():
		}
		p.mu.Lock()
	}
	if err := errors.Join(ctx.Err(), context.Cause(b.life)); err != nil {
		return nil, err
	}
	l := p.channels[to]
	if l == nil || l.open.Err() != nil {
		l = newPublishChannel(p.session, to)
		if !b.spawn(l.run) {
			return nil, driver.ErrClosed
		}
		p.channels[to] = l
	}
	return l, nil
}

// remindAlarm is how often the outage log hears that an alarm goes on.
const remindAlarm = 10 * time.Second

func (b *Backend) keepPublisherConnected(s *session) {
	for {
		closed := s.conn.NotifyClose(make(chan *amqp091.Error, 1))
		b.followAlarms()
		// Closing the connection ends the session, with the reason.
		<-s.ctx.Done()
		if b.life.Err() != nil {
			return
		}
		err := context.Cause(s.ctx)
		if said := <-closed; said != nil && said.Server {
			err = fmt.Errorf("%w: %s", errConnectionLost, said.Reason)
		}
		b.cannotPublish(err)
		if s, err = b.redial(b.life, forPublishing, b.cannotPublish); err != nil {
			return
		}
		b.publisher.connect(s)
		b.outage.Worked("publish")
	}
}

// followAlarms returns when the connection is closed.
func (b *Backend) followAlarms() {
	var remind <-chan time.Time
	for {
		select {
		case notice, ok := <-b.publisher.alarms:
			if !ok {
				return
			}
			if notice.Active {
				remind = time.Tick(remindAlarm)
				b.cannotPublish(fmt.Errorf("the broker has stopped taking messages (%s)", notice.Reason))
			} else {
				remind = nil
				b.publisher.obstruct(nil)
				b.outage.Worked("publish")
			}
		case <-remind:
			b.cannotPublish(b.refusing())
		}
	}
}

func (b *Backend) cannotPublish(why error) {
	b.publisher.obstruct(why)
	if b.life.Err() == nil {
		b.outage.Failed("publish", why)
	}
}
