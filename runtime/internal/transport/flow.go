package transport

import (
	"context"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// This file has the way of a command under flow control, which stays in the store from its send to
// its end, whatever the backend.

// isForInbox reports a message that has gates, on its way to its queue.
func (t *Transport) isForInbox(e driver.Envelope) bool {
	return t.Flow != nil && e.Message.Metadata[wire.Flow] != "" && wire.TakesDelays(e.Topic)
}

// FlowSource returns how one delivery of flow control, from a queue's topic, is settled. It needs a store.
func (t *Transport) FlowSource(topic string, delivered message.Metadata) *Source {
	s := *t.fromStore
	s.writeAgain, s.settle = s.Write, func(ctx, lease context.Context, b driver.Write) (int, error) {
		return t.settleFlow(ctx, lease, b, driver.Envelope{Topic: wire.WakeTopic(topic), Message: wire.Wake(delivered)})
	}
	return &s
}

// settleFlow keeps a command's row if it goes on, even as a dead letter, since its gates know it by that.
// Unless the row then goes to the inbox with the same gates, a wake goes with it.
func (t *Transport) settleFlow(ctx, lease context.Context, b driver.Write, wake driver.Envelope) (int, error) {
	stored, was := len(b.Put), wake.Message.Metadata
	b.Put = slices.Clone(b.Put)
	at := slices.IndexFunc(b.Put, func(e driver.Envelope) bool { return e.Message.Metadata[wire.Row] == was[wire.Row] })
	if at >= 0 {
		b.Put[0], b.Put[at] = b.Put[at], b.Put[0]
		b.Put[0].Successor = true
	}
	if at < 0 || !wire.IsFlow(b.Put[0].Topic) || b.Put[0].Message.Metadata[wire.Flow] != was[wire.Flow] {
		b.Put = append(b.Put, wake)
	}
	if _, err := t.commitWithAck(ctx, lease, b); err != nil {
		return 0, err
	}
	return stored, nil
}
