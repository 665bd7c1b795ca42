package async

import (
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/adapter"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// Backend moves messages. Use one of this module's, or any Watermill publisher
// and subscriber through [FromWatermill].
type Backend interface {
	message.Publisher
	message.Subscriber
}

// Store holds what processes share: delayed commands, the outbox, dead letters,
// dedupe keys, outcomes and switches. The memory, SQLite, PostgreSQL and MySQL backends are stores.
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

// FromWatermill makes a backend of any Watermill pair. It is as safe as the
// pair: pub must return nil only for a message that is stored, and sub must
// deliver again what was not acked. Where sub can initialize a topic, that
// happens before the first publish. A process that only sends may pass a nil sub.
//
// Closing the backend closes both.
func FromWatermill(pub message.Publisher, sub message.Subscriber, opts ...WatermillOption) Backend {
	pair := &adapter.Pair{Publisher: pub, Subscriber: sub}
	for _, opt := range opts {
		opt(pair)
	}
	return pair
}
