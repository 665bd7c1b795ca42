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
		to := destination{topic: topic}
		if due := wire.DueTime(msg.Metadata); !due.IsZero() && !wire.IsDead(topic) {
			to.step = stepFor(time.Until(due))
		}
		if err := b.send(msg.Context(), to, to.queue(), msg); err != nil {
			return fmt.Errorf("amqp: publish to %s: %w", topic, err)
		}
	}
	return nil
}

// send tries until the broker confirms msg. Sending it again after a lost
// confirm may make a duplicate, but one with the same ID, unlike a caller's retry.
func (b *Backend) send(ctx context.Context, to destination, key string, msg *message.Message) error {
	publishing, err := marshal(msg)
	if err != nil {
		return driver.NotSent(err)
	}
	if to.step > 0 {
		publishing.Headers[stepEndHeader] = time.Now().Add(to.step).UnixMilli()
	}
	ctx, cancel := driver.WithDefaultTimeout(ctx, publishTimeout)
	defer cancel()
	written := false
	for misses := 0; ; misses++ {
		l, err := b.awaitLane(ctx, to)
		if err == nil {
			var maybe bool
			maybe, err = l.send(ctx, &request{key: key, id: msg.UUID, publishing: publishing, done: make(chan error, 1)})
			written = written || maybe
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
	mu      sync.Mutex
	session *session
	lanes   map[destination]*lane
	// obstacle is why nothing can be published now; cleared closes when it is gone.
	obstacle error
	cleared  chan struct{}
}

func (p *publisher) connect(s *session) {
	p.mu.Lock()
	p.session, p.lanes = s, map[destination]*lane{}
	p.mu.Unlock()
	p.obstruct(nil)
}

func (p *publisher) obstruct(why error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.obstacle == nil && why != nil:
		p.cleared = make(chan struct{})
	case p.obstacle != nil && why == nil:
		close(p.cleared)
	}
	p.obstacle = why
}

func (b *Backend) awaitLane(ctx context.Context, to destination) (*lane, error) {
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
	l := p.lanes[to]
	if l == nil || l.open.Err() != nil {
		l = newLane(p.session, to)
		if !b.spawn(l.run) {
			return nil, driver.ErrClosed
		}
		p.lanes[to] = l
	}
	return l, nil
}

var errConnectionLost = errors.New("the connection to the broker was lost")

func (b *Backend) keepPublisherConnected(s *session) {
	p := &b.publisher
	for {
		// The channel closes with the connection.
		for notice := range s.conn.NotifyBlocked(make(chan amqp091.Blocking, 1)) {
			if notice.Active {
				b.logger.Warn("amqp: the broker has stopped taking messages", "reason", notice.Reason)
				p.obstruct(fmt.Errorf("the broker has stopped taking messages (%s)", notice.Reason))
			} else {
				p.obstruct(nil)
			}
		}
		s.kill()
		if b.life.Err() != nil {
			return
		}
		p.obstruct(errConnectionLost)
		b.logger.Warn("amqp: lost the publishing connection; reconnecting")
		var err error
		if s, err = b.redial(b.life, "publisher", p.obstruct); err != nil {
			return
		}
		b.logger.Info("amqp: publishing again")
		p.connect(s)
	}
}
