package transport

import (
	"context"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// This file has how the deliveries of a broker are held, settled and given back.

// With no delay and no store, a message that is not due goes round its queue
// at most once in pollInterval, and costs at least minPause each time.
const (
	pollInterval = 250 * time.Millisecond
	minPause     = 2 * time.Millisecond
)

// Unleased reports that the broker may deliver a message again while it runs, and does not tell of a crash.
func (t *Transport) Unleased() bool { return !t.features.Leases && !t.Volatile }

// Binds reports that a method's context is to end with its lease, since another worker can then get the message.
func (t *Transport) Binds() bool { return t.features.Leases && t.features.Durable }

// Lease returns a context that ends when the broker takes a delivered message back.
// It never does where that cannot be known.
func (t *Transport) Lease(delivered *message.Message) context.Context {
	if t.features.Leases {
		return delivered.Context()
	}
	return context.Background()
}

// Write commits w, which is about a delivered message, unless its lease is lost.
// After an error, the first stored envelopes are in place.
func (t *Transport) Write(ctx, lease context.Context, w driver.Write) (stored int, err error) {
	if lease.Err() != nil {
		// The broker delivers it again, so a successor would be a second copy.
		return 0, driver.ErrLeaseLost
	}
	return t.commit(ctx, t.withWaits(w))
}

// WriteAgain is Write after a failure. What the broker did not take goes to the outbox, if there is one.
func (t *Transport) WriteAgain(ctx, lease context.Context, w driver.Write) (stored int, err error) {
	w.Put = slices.Clone(w.Put)
	for i, e := range w.Put {
		// A publish that was given up may still be reading the message.
		w.Put[i].Message = e.Message.Copy()
	}
	w = t.withWaits(w)
	if t.Outbox != nil && lease.Err() == nil && !t.needsStore(ctx, w) && !slices.ContainsFunc(w.Put, t.waitsInOutbox) {
		if stored, err := t.commitInStore(ctx, w); err == nil || ctx.Err() != nil {
			return stored, err
		}
	}
	return t.Write(ctx, lease, w)
}

// Release prepares to give a message back so that this does not count as a crash. It reports whether to ack or to nack.
func (t *Transport) Release(ctx, lease context.Context, topic string, msg *message.Message) (ack bool) {
	return t.features.NackLooksLikeCrash && lease.Err() == nil && t.publish(ctx, topic, wire.Successor(msg)) == nil
}

// Pace comes before a message that is not due is put back. It waits where that would otherwise spin.
func (t *Transport) Pace(next *message.Message, interrupt <-chan struct{}) {
	if t.Store != nil || t.features.Delays {
		return
	}
	now, md := t.Now(), next.Metadata
	pause := min(wire.Time(md, wire.Looked).Add(pollInterval).Sub(now), wire.DueTime(md).Sub(now), pollInterval)
	driver.Sleep(max(pause, minPause), interrupt)
	wire.SetTime(md, wire.Looked, t.Now())
}
