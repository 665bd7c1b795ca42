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

// ladder has the TTLs of the holding queues. A queue expires messages only from
// its head, so each has one TTL, and a long delay takes several steps.
var ladder = [...]time.Duration{
	50 * time.Millisecond, 250 * time.Millisecond, time.Second, 4 * time.Second, 15 * time.Second,
	time.Minute, 5 * time.Minute, 30 * time.Minute, 4 * time.Hour, 24 * time.Hour,
}

// overshoot is how late a message may be made, to save it a step.
const overshoot = 200 * time.Millisecond

// step returns the TTL for a message that is due in remaining, or zero if it is due.
func step(remaining time.Duration) time.Duration {
	var ttl time.Duration
	for _, rung := range ladder {
		if ttl >= remaining || rung-overshoot > remaining {
			break
		}
		ttl = rung
	}
	return ttl
}

// destination is a topic's queue, or with a ttl one of its holding queues.
type destination struct {
	topic string
	ttl   time.Duration
}

func (d destination) queue() string {
	if d.ttl == 0 {
		return d.topic
	}
	return fmt.Sprintf("%s.delay.%dms", d.topic, d.ttl.Milliseconds())
}

// declare creates the queue, after the one that it passes messages to.
func (d destination) declare(ch *amqp091.Channel) error {
	args := amqp091.Table{"x-queue-type": "quorum", "x-delivery-limit": int64(deliveryLimit)}
	next := destination{topic: wire.DeadTopic(d.topic)}
	switch {
	case d.ttl > 0:
		args["x-message-ttl"] = d.ttl.Milliseconds()
		next.topic = d.topic
	case wire.IsDead(d.topic):
		// Each look at a dead letter counts as a delivery, and 3.10 has no value for "no limit".
		args["x-delivery-limit"] = int64(math.MaxInt64)
		return declareQueue(ch, d.topic, args)
	}
	if err := next.declare(ch); err != nil {
		return err
	}
	args["x-dead-letter-exchange"] = ""
	args["x-dead-letter-routing-key"] = next.topic
	// Only with both of these does a message wait for a target that is missing or down.
	args["x-dead-letter-strategy"] = "at-least-once"
	args["x-overflow"] = "reject-publish"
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
