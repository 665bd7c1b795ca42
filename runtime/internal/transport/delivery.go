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

// Source is how the deliveries of one server are held, settled and given back.
type Source struct {
	// CrashPause is how long a command that was in a crash waits to run. Putting it back publishes
	// and then acks, so one that killed its worker before that ack had arrived would multiply.
	CrashPause time.Duration
	// Unleased says that the server may deliver a message again while it runs, and does not tell of a crash.
	Unleased bool
	// Binds says that a method's context is to end with its lease, since another worker can then get the message.
	Binds bool

	t          *Transport
	subscribe  func(ctx context.Context, topic string) (<-chan *message.Message, error)
	lease      func(*message.Message) context.Context
	settle     func(ctx, lease context.Context, b driver.Write) (stored int, err error)
	writeAgain func(ctx, lease context.Context, b driver.Write, withAck bool) (stored int, err error)
	release    func(ctx context.Context, topic string, msg *message.Message) (ack bool)
}

// Lease returns a context that ends when the server takes a delivered message back.
// It never does where that cannot be known.
func (s *Source) Lease(delivered *message.Message) context.Context { return s.lease(delivered) }

func noLease(*message.Message) context.Context { return context.Background() }

// Write commits b, which is about a delivered message, unless its lease is lost. With withAck, the server may
// remove the message in the same step; ack it all the same. After an error, the first stored envelopes are in place.
func (s *Source) Write(ctx, lease context.Context, b driver.Write, withAck bool) (stored int, err error) {
	if withAck {
		return s.settle(ctx, lease, s.t.address(b))
	}
	return s.t.commitUnderLease(ctx, lease, s.t.address(b))
}

// WriteAgain is Write after a failure. What a broker did not take goes to the outbox, if there is one.
func (s *Source) WriteAgain(ctx, lease context.Context, b driver.Write, withAck bool) (stored int, err error) {
	b.Put = slices.Clone(b.Put)
	for i, e := range b.Put {
		// A publish that was given up may still be reading the message.
		b.Put[i].Message = e.Message.Copy()
	}
	return s.writeAgain(ctx, lease, b, withAck)
}

func (t *Transport) commitWithAck(ctx, lease context.Context, b driver.Write) (int, error) {
	b.Ack = lease
	return t.commit(ctx, b)
}

func (t *Transport) commitUnderLease(ctx, lease context.Context, b driver.Write) (int, error) {
	if lease.Err() != nil {
		// The backend delivers it again, so a successor would be a second copy.
		return 0, driver.ErrLeaseLost
	}
	return t.commit(ctx, b)
}

// Release prepares to give a message back so that this does not count as a crash. It reports whether to ack or to nack.
func (s *Source) Release(ctx, lease context.Context, topic string, msg *message.Message) (ack bool) {
	return lease.Err() == nil && s.release(ctx, topic, msg)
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
