package amqp

import (
	"context"
	"errors"

	"github.com/rabbitmq/amqp091-go"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// depth counts over a connection that opens with the first count, and stays.
// The broker does not count messages that a consumer holds, so running commands
// are unknown, as are the delayed ones that a worker is about to release.
func (b *Backend) depth(ctx context.Context, topic string, _ int) (d driver.Depth, err error) {
	var s *session
	select {
	case s = <-b.counting:
		defer func() { b.counting <- s }()
	case <-ctx.Done():
		return d, ctx.Err()
	}
	if s == nil || s.ctx.Err() != nil {
		if s, err = b.dial(ctx, "counts"); err != nil {
			return d, err
		}
	}
	err = s.during(ctx, func() error {
		q, err := inspect(s, topic)
		d = driver.Depth{Waiting: q.Messages, Running: -1}
		for i := 0; err == nil && i < len(ladder) && !wire.IsDead(topic); i++ {
			q, err = inspect(s, destination{topic, ladder[i]}.queue())
			d.Delayed += q.Messages
			d.MoreDelayed = d.MoreDelayed || q.Consumers > 0
		}
		return err
	})
	return d, err
}

// inspect takes a queue that does not exist for an empty one.
func inspect(s *session, queue string) (amqp091.Queue, error) {
	ch, err := s.conn.Channel()
	if err != nil {
		return amqp091.Queue{}, err
	}
	q, err := ch.QueueDeclarePassive(queue, true, false, false, false, nil)
	if hasCode(err, amqp091.NotFound) {
		return q, nil
	}
	return q, errors.Join(err, ch.Close())
}

// refusing reports a lost connection, or an alarm of the broker.
func (b *Backend) refusing() error {
	b.publisher.mu.Lock()
	defer b.publisher.mu.Unlock()
	return b.publisher.obstacle
}
