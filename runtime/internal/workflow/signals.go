package workflow

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// This file has what a worker does with a signal.

const (
	// signalKeep is how long a signal waits for a workflow, unless it has an expiry of its own.
	signalKeep = 30 * 24 * time.Hour
	// wakeAgain is how soon a signal comes back that has woken a workflow, which may not take it after all.
	wakeAgain = 250 * time.Millisecond
	// maxWaiters bounds the workflows among which the signals of one key choose.
	maxWaiters = 32
)

// SignalKey returns the wait key of a service's signal. values names the context values that it shares with its
// workflow. It also writes the key into the metadata, for a search.
func SignalKey(service, name, key string, md message.Metadata, values []string) string {
	md[wire.KeyPrefix+wire.Signal] = wire.KeyText(key)
	return wire.SignalKey(signalDigest(service, name, key, md, values))
}

func signalDigest(service, name, key string, md message.Metadata, values []string) string {
	parts := []string{service, name, key}
	for _, name := range slices.Sorted(slices.Values(values)) {
		if value, ok := md[wire.ValuePrefix+name]; ok {
			parts = append(parts, name, value)
		}
	}
	return wire.ShortDigest(parts...)
}

// digestsOf returns one for each name of a signal, the present one first. md has the context values.
func (w *Workflows) digestsOf(spec *command.Spec, key string, md message.Metadata) (digests []string) {
	for _, name := range spec.Names() {
		digests = append(digests, signalDigest(w.Service, name, key, md, w.Values))
	}
	return digests
}

// ArrivalOf returns the time from which a signal could be taken.
func ArrivalOf(row *driver.Row, md message.Metadata) time.Time {
	if md[wire.Arrived] != "" {
		return wire.Time(md, wire.Arrived)
	}
	if due := wire.DueTime(md); due.UnixMicro() > row.Sent {
		return due
	}
	return time.UnixMicro(row.Sent)
}

// Parking is how a signal stays in the store.
type Parking struct {
	// WaitKey is its row's, and Wait the time until a worker looks at it again.
	WaitKey string
	Wait    time.Duration
	// Wake is nil unless a workflow waits for it.
	Wake *driver.Wake
	// Expired says that it is to end instead.
	Expired bool
}

// Park decides on a signal that a worker has leased, and whose key that is.
func (w *Workflows) Park(ctx context.Context, spec *command.Spec, lease *driver.Lease, key string) (Parking, error) {
	row, md := &lease.Row, lease.Message.Metadata
	digests := w.digestsOf(spec, key, md)
	if !slices.ContainsFunc(digests, func(digest string) bool { return wire.SignalKey(digest) == row.WaitKey }) {
		// A workflow must be able to find it, before it looks for one.
		return Parking{WaitKey: SignalKey(w.Service, spec.Name, key, md, w.Values)}, nil
	}
	left := cmp.Or(wire.ExpiryOf(md), ArrivalOf(row, md).Add(signalKeep)).Sub(w.Transport.Now())
	for _, digest := range digests {
		waiter, err := w.waiterFor(ctx, row, wire.AwaitKey(digest))
		if err != nil || waiter != nil {
			return Parking{WaitKey: row.WaitKey, Wait: wakeAgain, Wake: waiter}, err
		}
	}
	return Parking{WaitKey: row.WaitKey, Wait: left, Expired: left <= 0}, nil
}

// waiterFor returns the wake of a workflow that has a wait key, or nil. Signals that come together wake different ones,
// the oldest first.
func (w *Workflows) waiterFor(ctx context.Context, signal *driver.Row, key string) (*driver.Wake, error) {
	first := func(key string) ([]driver.Found, error) {
		return w.store().List(ctx, driver.Filter{WaitKey: key, Match: driver.Match{NoPayloads: true}}, "", maxWaiters)
	}
	waiters, err := first(key)
	var signals []driver.Found
	if len(waiters) > 1 {
		signals, err = first(signal.WaitKey)
	}
	if err != nil || len(waiters) == 0 {
		return nil, err
	}
	rank := slices.IndexFunc(signals, func(other driver.Found) bool { return other.Seq == signal.Seq })
	return &driver.Wake{Journal: waiters[max(rank, 0)%len(waiters)].Journal(), Key: key}, nil
}
