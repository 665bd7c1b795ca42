package transport

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// This file chooses, beside a broker, which writes go through the store's outbox. relay.go takes them on from there.

// commit has the service's own delays wait in the store, where they can be seen and cancelled.
// If that refuses, the broker's delay serves.
func (r *relay) commit(ctx context.Context, b driver.Write) (int, error) {
	if r.needsStore(ctx, b) {
		return r.t.commitInStore(ctx, r.reroute(b))
	}
	if slices.ContainsFunc(b.Put, r.waitsHere) {
		patience := r.t.timeout
		if deadline, ok := ctx.Deadline(); ok {
			patience = min(patience, time.Until(deadline))
		}
		half, cancel := context.WithTimeout(ctx, patience/2)
		defer cancel()
		if stored, err := r.t.commitInStore(half, r.reroute(b)); !driver.IsNotSent(err) {
			return stored, err
		}
	}
	return r.t.publishEach(ctx, b)
}

// writeAgain offers the store what the broker did not take.
func (r *relay) writeAgain(ctx, lease context.Context, b driver.Write, withAck bool) (int, error) {
	addressed := r.t.address(b)
	if lease.Err() == nil && !r.needsStore(ctx, addressed) && !slices.ContainsFunc(addressed.Put, r.waitsHere) {
		if stored, err := r.t.commitInStore(ctx, r.reroute(addressed)); err == nil || ctx.Err() != nil {
			return stored, err
		}
	}
	return r.t.fromBackend.Write(ctx, lease, b, withAck)
}

func (r *relay) needsStore(ctx context.Context, b driver.Write) bool {
	return isAtomic(ctx, b) || slices.ContainsFunc(b.Put,
		func(e driver.Envelope) bool { return staysInStore(e) || e.Wait > 0 && !r.backendDelays })
}

func staysInStore(e driver.Envelope) bool {
	return wire.IsDead(e.Topic) || wire.IsStoreOnly(e.Topic)
}

// waitsHere reports a message that the outbox keeps until it is due.
func (r *relay) waitsHere(e driver.Envelope) bool {
	return e.Wait > 0 && (!r.backendDelays || e.Topic == r.t.queue || strings.HasPrefix(e.Topic, r.t.queue+"."))
}

// reroute sends a write's messages through the outbox.
func (r *relay) reroute(b driver.Write) driver.Write {
	b.Put = slices.Clone(b.Put)
	for i, e := range b.Put {
		if staysInStore(e) {
			continue
		}
		msg := e.Message.Copy()
		msg.Metadata[wire.Target] = e.Topic
		if !r.waitsHere(e) {
			e.Wait = 0
		}
		b.Put[i] = driver.Envelope{Topic: r.topic, Message: msg, Wait: e.Wait}
		r.used.Store(true)
	}
	return b
}
