package amqp

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/rabbitmq/amqp091-go"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// probeWait is how long a check waits for its probe, which may be queued behind a busy process's messages.
const probeWait = time.Second

// refusing reports a lost connection, or an alarm of the broker.
func (b *Backend) refusing() error {
	b.publisher.mu.Lock()
	defer b.publisher.mu.Unlock()
	return b.publisher.obstacle
}

// check reports why the topic's commands could not be sent, or are not being consumed.
func (b *Backend) check(ctx context.Context, topic string) error {
	if err := b.stalls.under(topic); err != nil {
		return err
	}
	err := b.counting(ctx, func(s *session) error {
		_, err := destination{topic: topic}.declare(s)
		return err
	})
	if err != nil {
		return err
	}
	return b.probe(ctx)
}

// probe publishes nothing, since the broker tells only a connection that publishes of an alarm.
func (b *Backend) probe(ctx context.Context) error {
	p := &b.publisher
	p.mu.Lock()
	s, obstacle, obstructed := p.session, p.obstacle, p.obstructed
	p.mu.Unlock()
	if obstacle != nil {
		return obstacle
	}
	answer := make(chan error, 1)
	if !b.spawn(func() { answer <- s.onChannel(rehearse) }) {
		return driver.ErrClosed
	}
	select {
	case err := <-answer:
		if err != nil {
			return fmt.Errorf("publish: %w", err)
		}
	case <-ctx.Done():
		return ctx.Err()
	case <-obstructed:
	case <-time.After(probeWait):
	}
	return b.refusing()
}

// rehearse publishes to no queue, and takes that back so that the broker counts no dropped message.
func rehearse(ch *amqp091.Channel) error {
	closed := ch.NotifyClose(make(chan *amqp091.Error, 1))
	err := errors.Join(ch.Tx(), ch.Publish("", "", false, false, amqp091.Publishing{}), ch.TxRollback())
	if err != nil && ch.IsClosed() {
		return closeCause(<-closed)
	}
	return err
}

// stalls has the subscriptions that fail to consume, each with its last error.
type stalls struct {
	mu  sync.Mutex
	why map[*subscription]error
}

// set takes nil for a subscription that consumes, or has ended.
func (s *stalls) set(sub *subscription, why error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.why[sub] = why; why == nil {
		delete(s.why, sub)
	}
}

// under reports a stall of the topic, or of one of its dedicated queues.
func (s *stalls) under(topic string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for sub, why := range s.why {
		if strings.HasPrefix(sub.topic+".", topic+".") {
			return fmt.Errorf("consume %s: %w", sub.topic, why)
		}
	}
	return nil
}
