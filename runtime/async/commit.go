package async

import (
	"context"
	"errors"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"

	"github.com/asyncgen/asyncgen/runtime/internal/adapter"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/memq"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

func (c *core) chooseStore() error {
	c.store = c.driver.Store
	if c.cfg.Store != nil {
		c.store = c.cfg.Store.AsyncStore()
	}
	c.native = c.store != nil && c.store == c.driver.Store
	if c.store != nil && !c.store.Driver().Durable && !c.volatile() {
		return errors.New("a memory store would lose commands that this backend has to keep; use SQLite or PostgreSQL as Config.Store")
	}
	if c.records = c.store; c.store == nil {
		c.records = memq.New(1, c.driver.Now).Store()
	}
	return nil
}

// oneDatabase reports whether the store is the backend, or was opened on the same database.
func (c *core) oneDatabase() bool {
	return c.native || c.store != nil && c.driver.Place != "" && c.driver.Place == c.store.Driver().Place
}

// overGoChannel reports a backend that drops what is sent while nobody subscribes.
func (c *core) overGoChannel() bool {
	pair, ok := c.backend.(*adapter.Pair)
	if ok {
		_, ok = pair.Publisher.(*gochannel.GoChannel)
	}
	return ok
}

// volatile reports whether the backend is known to die with its process.
func (c *core) volatile() bool {
	pair, ok := c.backend.(*adapter.Pair)
	if !ok {
		return !c.driver.Durable
	}
	if pub, ok := pair.Publisher.(driver.Provider); ok {
		_, foreign := pub.(*adapter.Pair)
		return !foreign && !pub.AsyncDriver().Durable
	}
	return c.overGoChannel()
}

func (c *core) parcel(topic string, msg *message.Message) driver.Envelope {
	p := driver.Envelope{Topic: topic, Message: msg}
	if due := wire.DueTime(msg.Metadata); !due.IsZero() {
		p.Wait = due.Sub(c.driver.Now())
	}
	return p
}

// commit carries out one send or one settlement. A batch that must be atomic,
// or that the backend cannot keep, commits in the store. Any other goes straight to the backend.
func (c *core) commit(ctx context.Context, b driver.Batch) error {
	atomic := driver.TxFrom(ctx) != nil || len(b.Set) > 0 || b.Ack != nil
	switch {
	case c.native && atomic:
		return redact(c.store.Commit(ctx, b))
	case c.relay != nil && (atomic || slices.ContainsFunc(b.Put, c.beyondBackend)):
		return redact(c.store.Commit(ctx, c.relay.reroute(b)))
	}
	for _, p := range b.Put {
		if err := c.publish(ctx, p.Topic, p.Message); err != nil {
			return err
		}
	}
	return nil
}

func (c *core) beyondBackend(p driver.Envelope) bool {
	return wire.IsDead(p.Topic) || p.Wait > 0 && !c.driver.Delays
}

func (c *core) publish(ctx context.Context, topic string, msg *message.Message) error {
	msg.SetContext(ctx)
	return redact(c.backend.Publish(topic, msg))
}

// overtaken reports that a batch was refused since another copy of its message,
// or an earlier try of the same commit, has got there first.
func overtaken(err error) bool {
	return errors.Is(err, driver.ErrConflict) || errors.Is(err, driver.ErrLeaseLost)
}
