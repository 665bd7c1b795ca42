package transport

import (
	"context"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Commit carries out a write. One with a record, a settlement or a transaction is stored whole or not at all,
// and needs a store.
func (t *Transport) Commit(ctx context.Context, w driver.Write) error {
	_, err := t.commit(ctx, t.withWaits(w))
	return err
}

// ForStore returns a write as the store has to be given it, for a caller that commits it there itself.
func (t *Transport) ForStore(w driver.Write) driver.Write { return t.throughOutbox(t.withWaits(w)) }

// commit returns how many of the envelopes are in place, also with an error.
func (t *Transport) commit(ctx context.Context, w driver.Write) (stored int, err error) {
	switch {
	case t.Backend.InStore:
		return t.commitInStore(ctx, w)
	case t.Store == nil:
		return t.publishEach(ctx, w)
	}
	return t.commitBesideBroker(ctx, w)
}

// withWaits gives each envelope that has a due time its wait. It leaves the caller's envelopes as they are.
func (t *Transport) withWaits(w driver.Write) driver.Write {
	var now time.Time
	for i, e := range w.Put {
		due := wire.DueTime(e.Message.Metadata)
		if due.IsZero() || e.Wait > 0 {
			continue
		}
		// With one reading of the clock, those that are due together keep their order.
		if now.IsZero() {
			now = t.Now()
			w.Put = slices.Clone(w.Put)
		}
		w.Put[i].Wait = max(0, due.Sub(now))
		w.Put[i].Due = due
	}
	return w
}

func (t *Transport) commitInStore(ctx context.Context, w driver.Write) (int, error) {
	if err := t.Store.Commit(ctx, t.throughOutbox(w)); err != nil {
		return 0, redact.Error(err)
	}
	return len(w.Put), nil
}

func (t *Transport) publishEach(ctx context.Context, w driver.Write) (int, error) {
	for i, e := range w.Put {
		if err := t.publish(ctx, e.Topic, e.Message); err != nil {
			return i, err
		}
	}
	return len(w.Put), nil
}

func (t *Transport) publish(ctx context.Context, topic string, msg *message.Message) error {
	msg.SetContext(ctx)
	return redact.Error(t.provider.Publish(topic, msg))
}
