package amqp

import (
	"fmt"
	"math"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v2/pkg/amqp"
	"github.com/rabbitmq/amqp091-go"

	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// A queue's arguments are a stored format: declaring it with others is an error.

// deliveryLimit is far above the bus's own count of crashes, which it backs up.
// It must be set: RabbitMQ 4 otherwise drops a message at its 21st delivery.
const deliveryLimit = 1000

// destination is a topic's queue, or with a step one of its delay queues.
type destination struct {
	topic string
	step  time.Duration
}

func (d destination) queue() string {
	if d.step == 0 {
		return d.topic
	}
	return fmt.Sprintf("%s.delay.%dms", d.topic, d.step.Milliseconds())
}

// declare makes sure of the destination's queue, and of a work queue's dead letters. For a
// user who may not declare it, forbidden says so, and the queue is taken as it is.
func (d destination) declare(s *session) (forbidden, err error) {
	// Each look at a delayed or dead message counts as a delivery, and 3.10 has no value for "no limit".
	args := amqp091.Table{"x-queue-type": "quorum", "x-delivery-limit": int64(math.MaxInt64)}
	switch {
	case d.step > 0:
		// With several consumers, messages that came back would lose their order.
		args["x-single-active-consumer"] = true
	case !wire.IsDead(d.topic):
		dead := destination{topic: wire.DeadTopic(d.topic)}
		// If that one is missing, it is for the first dead letter to say so.
		if forbidden, err := dead.declare(s); err != nil && forbidden == nil {
			return nil, err
		}
		args["x-delivery-limit"] = int64(deliveryLimit)
		args["x-dead-letter-exchange"] = ""
		args["x-dead-letter-routing-key"] = dead.topic
		// Only with both of these does a message wait for a target that is missing or down.
		args["x-dead-letter-strategy"] = "at-least-once"
		args["x-overflow"] = "reject-publish"
	}
	if err = declareQueue(s, d.queue(), args); !hasCode(err, amqp091.AccessRefused) {
		return nil, err
	}
	forbidden = err
	switch _, err = s.inspect(d.queue()); {
	case isMissing(err):
		return forbidden, missing(forbidden)
	case hasCode(err, amqp091.AccessRefused):
		// From 4.2.6, even a look needs a permission on the queue.
		return forbidden, nil
	}
	return forbidden, err
}

func declareQueue(s *session, name string, args amqp091.Table) error {
	if len(name) > math.MaxUint8 {
		return refusal{fmt.Errorf("the queue name %.40s… is over 255 bytes", name)}
	}
	config := wamqp.Config{Queue: wamqp.QueueConfig{Durable: true, Arguments: args}}
	err := s.onChannel(func(ch *amqp091.Channel) error {
		return new(wamqp.DefaultTopologyBuilder).BuildTopology(ch, name, "", config, watermill.NopLogger{})
	})
	if hasReason(err, amqp091.PreconditionFailed, "inequivalent arg") {
		return fmt.Errorf("the queue %s exists with other settings; drain and delete it, or choose another name: %w",
			name, err)
	}
	if err != nil {
		return fmt.Errorf("declare the queue %s: %w", name, err)
	}
	return nil
}

// missing is the error for a queue that is not there, from that of declaring it.
func missing(forbidden error) error {
	return fmt.Errorf("the queue does not exist, and this user may not create it; "+
		"start a worker whose user may, or grant the permission: %w", forbidden)
}

// inspect counts a queue's waiting messages and its consumers. The broker gives
// two zeros, and no error, for a queue that has not answered it within 250 ms.
func (s *session) inspect(queue string) (q amqp091.Queue, err error) {
	err = s.onChannel(func(ch *amqp091.Channel) (err error) {
		q, err = ch.QueueDeclarePassive(queue, true, false, false, false, nil)
		return err
	})
	return q, err
}
