package async

import (
	"context"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/adapter"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// Backend moves messages. Use one of this module's backends, or any Watermill publisher and subscriber through
// [FromWatermill].
//
// A wrapper around a backend does not see the commands that go through the store. Use [Config.Middleware] to see each
// try.
type Backend interface {
	message.Publisher
	message.Subscriber
}

// Store is the database in which a service's processes keep what they share: waiting commands, the history, workflows,
// dedupe keys, limits and switches. The memory, SQLite, PostgreSQL and MySQL backends are stores.
type Store interface {
	// AsyncStore is for the bus alone.
	AsyncStore() driver.Store
	Close() error
}

// WatermillOption configures [FromWatermill].
type WatermillOption func(*adapter.Pair)

// Competing declares that each message goes to only one of a topic's
// subscriptions, as with an AMQP queue or a Redis consumer group. The bus then
// subscribes once per worker. Without it the bus subscribes once, so that
// subscriptions that fan out cannot run a command twice, and most subscribers
// then deliver one command at a time.
func Competing() WatermillOption {
	return func(p *adapter.Pair) { p.Competing = true }
}

// Leasing declares that the subscriber gives each delivery a lease, as the backends for Redis and NATS do:
//   - it keeps the message from other consumers for as long as that is neither acked nor nacked;
//   - if it cannot, it ends the message's context first, and the bus then cancels the method;
//   - it sets the metadata async-redelivered on a message whose last consumer vanished, and not after a nack.
//
// Without it the bus keeps leases of its own, which with a store cost two writes for each command.
func Leasing() WatermillOption {
	return (*adapter.Pair).DeclareLeases
}

// ConnectedTo declares the pair's server, for telemetry and the admin page, as in
// ConnectedTo("redis", "cache:6379"). The address may be empty.
func ConnectedTo(system, address string) WatermillOption {
	return func(p *adapter.Pair) { p.Driver.Name, p.Driver.System, p.Driver.Address = system, system, address }
}

// Probing gives the backend a probe, for readiness and the admin page. probe returns nil if the server would take a
// message for the topic now, and otherwise the reason. Without a probe, the backend is not ready after a send or a
// subscription has failed, until the next one works or 30 seconds have passed.
func Probing(probe func(ctx context.Context, topic string) error) WatermillOption {
	return func(p *adapter.Pair) { p.Probe = probe }
}

// AcceptLoss lets the bus use a pair whose settings are known to lose commands. Without it, the bus refuses a Kafka
// publisher that does not wait for all replicas, and a Kafka subscriber with no consumer group.
func AcceptLoss() WatermillOption {
	return (*adapter.Pair).AcceptLoss
}

// FromWatermill makes a backend of any Watermill pair. It is as safe as the
// pair: pub must return nil only for a message that is stored, and sub must
// deliver again what was not acked. Where sub can initialize a topic, that
// happens before the first publish. A process that only sends may pass a nil sub.
//
// For a message that its server will never take, pub should wrap [ErrTooLarge]. A
// worker then stores a smaller dead letter, where it would otherwise keep trying.
//
// The backend takes the two over, and closing it closes both. It changes two settings under
// which commands would be lost: a consumer group of watermill-kafka starts at the oldest
// offset, and watermill-sql has no ack deadline. So give it a subscriber of its own.
func FromWatermill(pub message.Publisher, sub message.Subscriber, opts ...WatermillOption) Backend {
	pair := adapter.New(pub, sub)
	for _, opt := range opts {
		opt(pair)
	}
	return pair
}
