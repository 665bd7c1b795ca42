// Package amqp is the RabbitMQ backend, for RabbitMQ 3.10 and later.
//
// Commands wait in durable quorum queues. A publish returns nil only once the
// broker has confirmed that a queue holds the message, whether or not a worker
// has ever started. The backend reconnects by itself, and declares its queues again.
//
// Messages and queues are in watermill-amqp's format, through its marshaler and
// topology builder. The connections are our own: its publisher reports success
// for a message that no queue took, and its subscriber can neither stop fetching
// while keeping its acks nor reconnect without a data race.
package amqp

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/outage"
)

// Backend is a RabbitMQ node or cluster, and a Watermill publisher and subscriber.
type Backend struct {
	settings
	nodes []node
	// nextNode is where the next dial begins: the last node that answered.
	nextNode  atomic.Int64
	publisher publisher
	// counter has the session for counts, or nil, while nobody uses it.
	counter chan *session
	stalls  stalls
	outage  *outage.Log

	life context.Context
	end  context.CancelCauseFunc
	// mu orders the start of a goroutine before Close's wait for it.
	mu         sync.Mutex
	goroutines sync.WaitGroup
}

// Option configures [Open].
type Option func(*settings)

type settings struct {
	tls    *tls.Config
	logger *slog.Logger
}

// WithTLS connects over TLS with config, whatever the URL's scheme. Without it,
// an amqps:// URL verifies the broker against the system's roots.
func WithTLS(config *tls.Config) Option {
	return func(s *settings) { s.tls = config }
}

// WithLogger sets where the start and the end of an outage are logged. The default is [slog.Default].
func WithLogger(logger *slog.Logger) Option {
	return func(s *settings) { s.logger = logger }
}

// Open connects to the broker at url, and fails if no node answers. ctx bounds
// only that first connection. For a cluster, separate the nodes with commas:
//
//	amqps://user:password@one:5671,two:5671,three:5671/vhost
func Open(ctx context.Context, url string, opts ...Option) (*Backend, error) {
	b := &Backend{counter: make(chan *session, 1), stalls: stalls{why: map[*subscription]error{}}}
	b.counter <- nil
	for _, opt := range opts {
		opt(&b.settings)
	}
	if b.logger == nil {
		b.logger = slog.Default()
	}
	b.outage = outage.New(b.logger, "amqp")
	var err error
	if b.nodes, err = parseNodes(url, b.tls != nil); err != nil {
		return nil, fmt.Errorf("amqp: open: %w", err)
	}
	b.life, b.end = context.WithCancelCause(context.Background())
	first, err := b.dial(ctx, forPublishing)
	if err != nil {
		_ = b.Close()
		return nil, fmt.Errorf("amqp: open: %w", err)
	}
	b.publisher.obstructed = make(chan struct{})
	b.publisher.connect(first)
	b.spawn(func() { b.keepPublisherConnected(first) })
	return b, nil
}

// Close ends every subscription and connection, within a few seconds whatever
// state the broker is in. Close the bus first, so that running calls are acked.
func (b *Backend) Close() error {
	b.mu.Lock()
	b.end(driver.ErrClosed)
	b.mu.Unlock()
	b.goroutines.Wait()
	return nil
}

// AsyncDriver tells the bus what this backend can do. It is not for other callers.
func (b *Backend) AsyncDriver() driver.Driver {
	return driver.Driver{
		Name:               "rabbitmq",
		Address:            b.nodes[0].address,
		Refusing:           b.refusing,
		Check:              b.check,
		Depth:              b.depth,
		Durable:            true,
		Delays:             true,
		Leases:             true,
		Pipelines:          true,
		NackLooksLikeCrash: true,
		DeadLetters:        deadLetters{b},
		Replies:            replies{b},
	}
}

// spawn runs fn in a goroutine that Close waits for. It reports false after Close.
func (b *Backend) spawn(fn func()) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.life.Err() != nil {
		return false
	}
	b.goroutines.Go(fn)
	return true
}
