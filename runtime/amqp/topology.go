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

// destination is a topic's queue, or with a step one of its holding queues.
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

func (d destination) declare(ch *amqp091.Channel) error {
	// Each look at a delayed or dead message counts as a delivery, and 3.10 has no value for "no limit".
	args := amqp091.Table{"x-queue-type": "quorum", "x-delivery-limit": int64(math.MaxInt64)}
	switch {
	case d.step > 0:
		// With several consumers, messages that came back would lose their order.
		args["x-single-active-consumer"] = true
	case !wire.IsDead(d.topic):
		dead := destination{topic: wire.DeadTopic(d.topic)}
		if err := dead.declare(ch); err != nil {
			return err
		}
		args["x-delivery-limit"] = int64(deliveryLimit)
		args["x-dead-letter-exchange"] = ""
		args["x-dead-letter-routing-key"] = dead.topic
		// Only with both of these does a message wait for a target that is missing or down.
		args["x-dead-letter-strategy"] = "at-least-once"
		args["x-overflow"] = "reject-publish"
	}
	return declareQueue(ch, d.queue(), args)
}

func declareQueue(ch *amqp091.Channel, name string, args amqp091.Table) error {
	if len(name) > math.MaxUint8 {
		return &amqp091.Error{Code: amqp091.AccessRefused, Reason: fmt.Sprintf("the queue name %.40s… is over 255 bytes", name)}
	}
	config := wamqp.Config{Queue: wamqp.QueueConfig{Durable: true, Arguments: args}}
	err := new(wamqp.DefaultTopologyBuilder).BuildTopology(ch, name, "", config, watermill.NopLogger{})
	if hasCode(err, amqp091.PreconditionFailed) {
		return fmt.Errorf("the queue %s exists with other settings; drain and delete it, or choose another name: %w", name, err)
	}
	if err != nil {
		return fmt.Errorf("queue %s: %w", name, err)
	}
	return nil
}
