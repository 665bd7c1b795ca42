package amqp

import (
	"context"

	"github.com/rabbitmq/amqp091-go"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// depth cannot count messages that a consumer holds, so running commands are
// unknown, as are the delayed ones that a worker is about to release.
func (b *Backend) depth(ctx context.Context, topic string, _ int) (d driver.Depth, err error) {
	err = b.counting(ctx, func(s *session) error {
		q, err := count(s, topic)
		d = driver.Depth{Waiting: q.Messages, Running: -1}
		if q.Messages >= 0 {
			d.Consumers = new(q.Consumers)
		}
		for i := 0; err == nil && i < len(ladder) && wire.TakesDelays(topic); i++ {
			q, err = count(s, destination{topic, ladder[i]}.queue())
			d.Delayed += max(0, q.Messages)
			d.MoreDelayed = d.MoreDelayed || q.Consumers > 0 || q.Messages < 0
		}
		return err
	})
	return d, err
}

// count takes a queue that does not exist for an empty one. It gives -1 messages if the user may not look.
func count(s *session, queue string) (amqp091.Queue, error) {
	q, err := s.inspect(queue)
	switch {
	case isMissing(err):
		return q, nil
	case hasCode(err, amqp091.AccessRefused):
		return amqp091.Queue{Messages: -1}, nil
	}
	return q, err
}

// counting runs fn over a connection that opens with the first count, and stays.
func (b *Backend) counting(ctx context.Context, fn func(*session) error) (err error) {
	var s *session
	select {
	case s = <-b.counter:
		defer func() { b.counter <- s }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if s == nil || s.ctx.Err() != nil {
		if s, err = b.dial(ctx, forCounts); err != nil {
			return err
		}
	}
	return s.call(ctx, func() error { return fn(s) })
}
