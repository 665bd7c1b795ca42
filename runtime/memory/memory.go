// Package memory is a backend that lives and dies with its process, for
// development and for work that may be lost.
//
// It keeps messages until a consumer comes, and several buses that share one
// Backend compete for them. It is also a store, so everything that a bus can do
// works. Its transactions hold a method's commands and outcome, but no database's writes.
package memory

import (
	"context"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/memq"
)

const defaultCapacity = 16384

// Backend is a bounded in-process queue, and a Watermill publisher and subscriber.
type Backend struct {
	queue *memq.Store
}

// Option configures [New].
type Option func(*settings)

type settings struct {
	capacity int
}

// WithCapacity sets how many commands may wait on each queue, and how many
// more may be delayed. The default is 16,384; less than 1 counts as 1.
//
// On a full queue a call waits until its deadline. Retries, and calls made with
// a method's context, pass the bound, since only workers can make room.
func WithCapacity(n int) Option {
	return func(s *settings) { s.capacity = max(1, n) }
}

// New returns an empty backend.
func New(opts ...Option) *Backend {
	s := settings{capacity: defaultCapacity}
	for _, opt := range opts {
		opt(&s)
	}
	return &Backend{queue: memq.New(s.capacity, time.Now)}
}

// Publish queues msgs. While the topic is full it waits, until the message's context ends.
func (b *Backend) Publish(topic string, msgs ...*message.Message) error {
	return b.queue.Publish(topic, msgs...)
}

// Subscribe adds a consumer that competes with the topic's others.
func (b *Backend) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	return b.queue.Subscribe(ctx, topic)
}

// Close ends every subscription, and drops what is queued.
func (b *Backend) Close() error { return b.queue.Close() }

// AsyncDriver tells the bus what this backend can do. It is not for other callers.
func (b *Backend) AsyncDriver() driver.Driver { return b.queue.Driver() }

// AsyncStore lets the backend be a bus's store. It is not for other callers.
func (b *Backend) AsyncStore() driver.Store { return b.queue }
