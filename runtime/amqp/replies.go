package amqp

import (
	"context"
	"fmt"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/rabbitmq/amqp091-go"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// replies uses an exclusive queue, which the broker deletes with its connection.
type replies struct{ *Backend }

func (r replies) Listen(ctx context.Context, address string) (<-chan *message.Message, error) {
	session, err := r.redial(ctx, forReplies, func(error) {})
	if err != nil {
		return nil, err
	}
	var ch *amqp091.Channel
	var deliveries <-chan amqp091.Delivery
	err = session.call(ctx, func() (err error) {
		if ch, err = session.conn.Channel(); err != nil {
			return err
		}
		_, err = ch.QueueDeclare(address, false, true, true, false, amqp091.Table{"x-queue-type": "classic"})
		if err != nil {
			return fmt.Errorf("declare the queue %s: %w", address, err)
		}
		deliveries, err = ch.Consume(address, consumerTag, true, true, false, false, nil)
		return err
	})
	out := make(chan *message.Message)
	if err == nil && !r.spawn(func() {
		defer close(out)
		defer session.close()
		forward(ctx, deliveries, out)
	}) {
		err = driver.ErrClosed
	}
	if err != nil {
		session.close()
		return nil, err
	}
	return out, nil
}

func forward(ctx context.Context, deliveries <-chan amqp091.Delivery, out chan<- *message.Message) {
	for {
		select {
		case d, ok := <-deliveries:
			if !ok {
				return
			}
			select {
			case out <- unmarshal(&d):
			case <-ctx.Done():
			}
		case <-ctx.Done():
			return
		}
	}
}

func (r replies) Reply(ctx context.Context, address string, msg *message.Message) error {
	return r.send(ctx, outgoing{msg: msg, key: address, accepted: true})
}
