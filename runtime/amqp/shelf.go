package amqp

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/rabbitmq/amqp091-go"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// listDepth is how far into a queue a listing looks. AMQP cannot page, so each page reads all of that.
const listDepth = 10000

// shelf looks at messages by taking them without an ack, and giving them back.
type shelf struct{ *Backend }

func (s shelf) Count(ctx context.Context, topic string, m driver.Match) (int, error) {
	count := 0
	err := s.browse(ctx, topic, func(b *browser) error {
		if m == (driver.Match{}) {
			count = b.size
			return nil
		}
		return b.each(b.size, m, func(*message.Message, *amqp091.Delivery) error {
			count++
			return nil
		})
	})
	return count, err
}

var errFound = errors.New("found")

func (s shelf) List(ctx context.Context, topic string, m driver.Match, after string, limit int) (driver.Page, error) {
	var page driver.Page
	err := s.browse(ctx, topic, func(b *browser) error {
		depth := b.size
		if m.ID == "" && depth > listDepth {
			depth, page.Partial = listDepth, true
		}
		err := b.each(depth, m, func(msg *message.Message, _ *amqp091.Delivery) error {
			// The queue's order changes with each look, so the cursor comes from the message.
			at := max(0, wire.ReadDeath(msg.Metadata).At.UnixMicro())
			page.Offer(driver.Entry{Cursor: fmt.Sprintf("%020d.%s", at, msg.UUID), Message: msg}, after, limit)
			if m.ID != "" && len(page.Entries) == limit {
				return errFound
			}
			return nil
		})
		if errors.Is(err, errFound) {
			return nil
		}
		return err
	})
	return page, err
}

func (s shelf) Remove(ctx context.Context, topic string, m driver.Match, first func(*message.Message) error) (int, error) {
	removed := 0
	err := s.browse(ctx, topic, func(b *browser) error {
		return b.each(b.size, m, func(msg *message.Message, d *amqp091.Delivery) error {
			if first != nil {
				if err := first(msg); err != nil {
					return err
				}
			}
			removed++
			b.size--
			return d.Ack(false)
		})
	})
	return removed, err
}

type browser struct {
	ch    *amqp091.Channel
	queue string
	// size is how many messages the queue has, with those that are taken.
	size  int
	taken bool
}

func (s shelf) browse(ctx context.Context, topic string, fn func(*browser) error) error {
	session, err := s.redial(ctx, "dead letters", func(error) {})
	if err != nil {
		return err
	}
	defer session.close()
	return session.during(ctx, func() error {
		ch, err := lock(ctx, session, topic)
		if err != nil {
			return err
		}
		if err := (destination{topic: topic}).declare(ch); err != nil {
			return err
		}
		b := &browser{ch: ch, queue: topic}
		if b.size, err = b.ready(); err != nil {
			return err
		}
		return errors.Join(fn(b), b.restore(ctx))
	})
}

// lock keeps two browsers from hiding messages from each other. The lock is an
// exclusive queue, which goes with the session.
func lock(ctx context.Context, s *session, topic string) (*amqp091.Channel, error) {
	for misses := 0; ; misses++ {
		ch, err := s.conn.Channel()
		if err != nil {
			return nil, err
		}
		_, err = ch.QueueDeclare(topic+".lock", false, false, true, false, amqp091.Table{"x-queue-type": "classic"})
		// The queue is not found while the last holder's is being deleted.
		busy := hasCode(err, amqp091.ResourceLocked) || hasCode(err, amqp091.NotFound)
		if !busy || !driver.Pause(ctx, min(misses, 2)) {
			return ch, err
		}
	}
}

func (b *browser) ready() (int, error) {
	q, err := b.ch.QueueDeclarePassive(b.queue, true, false, false, false, nil)
	return q.Messages, err
}

// each calls fn for the matches among the next depth messages.
func (b *browser) each(depth int, m driver.Match, fn func(*message.Message, *amqp091.Delivery) error) error {
	for range depth {
		d, ok, err := b.ch.Get(b.queue, false)
		if err != nil || !ok {
			return err
		}
		b.taken = true
		msg := unmarshal(&d)
		if msg.UUID == "" {
			// The broker dead-lettered a foreign message itself, before any bus gave it an ID.
			msg.UUID = fmt.Sprintf("%.16x", sha256.Sum256(fmt.Append(nil, msg.Metadata, msg.Payload)))
		}
		if m.Has(msg) {
			if err := fn(msg, &d); err != nil {
				return err
			}
		}
	}
	return nil
}

// restore gives the taken messages back, and waits until the next browser would see them.
func (b *browser) restore(ctx context.Context) error {
	if !b.taken {
		return nil
	}
	if err := b.ch.Nack(0, true, true); err != nil {
		return err
	}
	// The count may never return, if an operator purges the queue meanwhile.
	for misses := range 10 {
		if ready, err := b.ready(); err != nil || ready >= b.size || !driver.Pause(ctx, misses) {
			return err
		}
	}
	return nil
}
