package transport

import (
	"context"
	"slices"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// This file chooses, beside a broker, which writes go through the store's outbox. relay.go takes them on from there.

// commitBesideBroker has the service's own delays wait in the store, where they can be seen and cancelled.
// If that refuses, the broker's delay serves.
func (t *Transport) commitBesideBroker(ctx context.Context, w driver.Write) (int, error) {
	if t.needsStore(ctx, w) {
		return t.commitInStore(ctx, w)
	}
	if slices.ContainsFunc(w.Put, t.waitsInOutbox) {
		patience := t.timeout
		if deadline, ok := ctx.Deadline(); ok {
			patience = min(patience, time.Until(deadline))
		}
		half, cancel := context.WithTimeout(ctx, patience/2)
		defer cancel()
		if stored, err := t.commitInStore(half, w); !driver.IsNotSent(err) {
			return stored, err
		}
	}
	return t.publishEach(ctx, w)
}

// needsStore reports a write that must be atomic, or that the broker cannot keep.
func (t *Transport) needsStore(ctx context.Context, w driver.Write) bool {
	if len(w.Set)+len(w.Expire) > 0 || w.Settle != nil || w.Note != nil || driver.TxFrom(ctx) != nil {
		return true
	}
	return slices.ContainsFunc(w.Put, func(e driver.Envelope) bool {
		return staysInStore(e) || e.Wait > 0 && !t.features.Delays
	})
}

func staysInStore(e driver.Envelope) bool { return e.Own || wire.IsDead(e.Topic) }

// waitsInOutbox reports a message that the outbox keeps until it is due.
func (t *Transport) waitsInOutbox(e driver.Envelope) bool {
	return e.Wait > 0 && (!t.features.Delays || wire.IsTopicOf(t.queue, e.Topic))
}

// throughOutbox addresses a write's messages to the outbox, if they are for a broker.
func (t *Transport) throughOutbox(w driver.Write) driver.Write {
	if t.Outbox == nil {
		return w
	}
	w.Put = slices.Clone(w.Put)
	for i, e := range w.Put {
		if staysInStore(e) {
			continue
		}
		if !t.waitsInOutbox(e) {
			e.Wait = 0
			e.Due = time.Time{}
		}
		w.Put[i] = driver.Envelope{Topic: t.relay.topic, Target: e.Topic, Message: e.Message, Wait: e.Wait, Due: e.Due}
		t.relay.used.Store(true)
	}
	return w
}
