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

// Commit carries out a write. One with a record or a transaction is stored whole or not at all, and needs a store.
func (t *Transport) Commit(ctx context.Context, b driver.Write) error {
	_, err := t.commit(ctx, t.address(b))
	return err
}

// address gives each envelope its wait, and an anchored command or one under flow control its topic.
// It leaves the caller's write as it is.
func (t *Transport) address(b driver.Write) driver.Write {
	shared, now := true, time.Time{}
	for i, e := range b.Put {
		due, anchored := wire.DueTime(e.Message.Metadata), t.isForAnchoring(e)
		switch {
		case t.isForInbox(e) && e.OnlyOrder:
			e.Topic = wire.SentTopic(e.Topic)
		case t.isForInbox(e):
			// A worker has to see it at once, whenever it is due: it may have a twin, or a limit to free.
			e.Topic = wire.InboxTopic(e.Topic)
		case !due.IsZero() || anchored:
			// With one reading of the clock, those that are due together keep their order.
			if now.IsZero() {
				now = t.Now()
			}
			if e.Wait = max(0, due.Sub(now)); anchored {
				e.Topic = wire.AnchoredTopic(e.Topic)
			}
		default:
			continue
		}
		if shared {
			b.Put, shared = append([]driver.Envelope(nil), b.Put...), false
		}
		b.Put[i] = e
	}
	return b
}

func (t *Transport) isForAnchoring(e driver.Envelope) bool {
	return t.Store != nil && wire.IsAnchored(e.Message.Metadata) && wire.TakesDelays(e.Topic)
}

func isAtomic(ctx context.Context, b driver.Write) bool {
	return len(b.Set) > 0 || b.Ack != nil || driver.TxFrom(ctx) != nil ||
		slices.ContainsFunc(b.Put, func(e driver.Envelope) bool { return wire.IsStoreOnly(e.Topic) })
}

func (t *Transport) commitInStore(ctx context.Context, b driver.Write) (int, error) {
	if err := t.Store.Commit(ctx, b); err != nil {
		return 0, redact.Error(err)
	}
	return len(b.Put), nil
}

func (t *Transport) publishEach(ctx context.Context, b driver.Write) (int, error) {
	for i, e := range b.Put {
		if err := t.publish(ctx, e.Topic, e.Message); err != nil {
			return i, err
		}
	}
	return len(b.Put), nil
}

func (t *Transport) publish(ctx context.Context, topic string, msg *message.Message) error {
	msg.SetContext(ctx)
	return redact.Error(t.provider.Publish(topic, msg))
}
