package transport

import (
	"context"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// With no delay and no store, a message that is not due goes round its queue
// at most once in pollInterval, and costs at least minPause each time.
const (
	pollInterval = 250 * time.Millisecond
	minPause     = 2 * time.Millisecond
)

// Lease returns a context that ends when the backend takes a delivered message back. It never does where that cannot be known.
func (t *Transport) Lease(delivered *message.Message) context.Context { return t.lease(delivered) }

func noLease(*message.Message) context.Context { return context.Background() }

// Bind returns a context that is cancelled, with [driver.ErrLeaseLost], before another worker can get the message.
func (t *Transport) Bind(ctx, lease context.Context) (bound context.Context, unbind func()) {
	return t.bind(ctx, lease)
}

func unbound(ctx, _ context.Context) (context.Context, func()) { return ctx, func() {} }

func bindToLease(ctx, lease context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(lease, func() { cancel(driver.ErrLeaseLost) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// Write commits a batch about a delivered message, unless its lease is lost. With withAck, the backend may
// remove the message in the same step; ack it all the same. After an error, the first stored envelopes are in place.
func (t *Transport) Write(ctx, lease context.Context, b driver.Batch, withAck bool) (stored int, err error) {
	if withAck {
		return t.settle(ctx, lease, t.address(b))
	}
	return t.commitUnderLease(ctx, lease, t.address(b))
}

// WriteAgain is Write for a batch after a failure. It avoids what may have been the cause: a callback
// goes to its queue's own topic, and what a broker did not take goes to the outbox, if there is one.
func (t *Transport) WriteAgain(ctx, lease context.Context, b driver.Batch, withAck bool) (stored int, err error) {
	b.Put = slices.Clone(b.Put)
	for i, e := range b.Put {
		// A publish that was given up may still be reading the message.
		b.Put[i].Message, b.Put[i].Callback = e.Message.Copy(), false
	}
	return t.writeAgain(ctx, lease, b, withAck)
}

func (t *Transport) commitWithAck(ctx, lease context.Context, b driver.Batch) (int, error) {
	b.Ack = lease
	return t.commit(ctx, b)
}

func (t *Transport) commitUnderLease(ctx, lease context.Context, b driver.Batch) (int, error) {
	if lease.Err() != nil {
		// The backend delivers it again, so a successor would be a second copy.
		return 0, driver.ErrLeaseLost
	}
	return t.commit(ctx, b)
}

// Release prepares to give a message back so that this does not count as a crash. It reports whether to ack or to nack.
func (t *Transport) Release(ctx, lease context.Context, topic string, msg *message.Message) (ack bool) {
	return lease.Err() == nil && t.release(ctx, topic, msg)
}

func byNack(context.Context, string, *message.Message) bool { return false }

func (t *Transport) byCopy(ctx context.Context, topic string, msg *message.Message) bool {
	return t.publish(ctx, topic, wire.Successor(msg)) == nil
}

// Pace comes before a message that is not due is put back. It waits where that would otherwise spin.
func (t *Transport) Pace(next *message.Message, interrupt <-chan struct{}) { t.pace(next, interrupt) }

func (t *Transport) pacePolls(next *message.Message, interrupt <-chan struct{}) {
	now, md := t.Now(), next.Metadata
	pause := min(wire.Time(md, wire.Looked).Add(pollInterval).Sub(now), wire.DueTime(md).Sub(now), pollInterval)
	driver.Sleep(max(pause, minPause), interrupt)
	wire.SetTime(md, wire.Looked, t.Now())
}
