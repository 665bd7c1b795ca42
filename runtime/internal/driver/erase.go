package driver

import (
	"context"
	"errors"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Erasing is the part of a [Backlog] that finds and erases rows by an index. It joins no transaction.
//
// The rule of erasure: a row is erased in place, and stays until a worker has ended it. A settlement reads the row
// under its lock. So either it comes first, and the eraser finds what it has written, or it fails with [ErrErased].
type Erasing interface {
	// Unindexed returns the numbers of the rows that may have a value for an index, although the store does not find
	// them by it. It reads each topic at one instant.
	Unindexed(ctx context.Context, u Unindexed) ([]int64, error)
	// Erase changes each match as [Erased] says, from the last of each topic to the first, and flags those that have a
	// lease. It waits for a row that another transaction has. It tells done of each row once, as that was before.
	Erase(ctx context.Context, e Erasure, done func([]Row)) error
}

// Unindexed asks for the rows of some commands whose metadata lacks an index, or that have the entry [wire.Unread].
type Unindexed struct {
	Index            string
	Topics, Commands []string
	// OnlyUnread asks for just the latter, which a store finds without reading its other rows.
	OnlyUnread bool
}

// Erasure selects the rows of a service that have an entry of an index.
type Erasure struct {
	Service string
	// Topics has the service's queues.
	Topics []string
	// Index and Also are as in a [Filter].
	Index string
	Also  []int64
}

// Owns reports whether a row is the service's. One that the relay has leased has gone to the broker.
func (e *Erasure) Owns(r *Row) bool {
	if r.Target != "" {
		return !r.Running && slices.Contains(e.Topics, wire.WorkTopic(r.Target))
	}
	return slices.Contains(e.Topics, r.Topic) || r.Command == "" && wire.IsReplyAddressOf(e.Service, r.Topic)
}

// Erased returns the change that erases a row at the time now. The store empties its payload and journal too.
// A row that waits is cancelled, as is a dead letter. It reports false for a dead letter that is being replayed.
func Erased(r Row, md message.Metadata, now int64) (c Change, ok bool) {
	c = Change{From: r, To: r, Metadata: wire.Erased(md)}
	switch {
	case r.State == Dead:
		// Its batch has counted it.
		delete(c.Metadata, wire.Batch)
		c.To = r.CancelledAt(now)
	case r.Command == "":
		// The caller that waits for this reply takes an empty one for a cancellation.
	case r.Token == 0 && r.State != InBroker || r.Target != "":
		c.To = r.CancelledAt(now)
	}
	c.To.Erased = true
	c.To.WaitKey = ""
	c.To.Stepped = false
	c.To.Cancelling = false
	return c, r.State != Dead || !r.Running
}

// ErrErased says that a settlement was refused, since its row has been erased and its worker did not know that.
var ErrErased = errors.New("the command has been erased")

// IsRefusedBy reports whether a write that settles a row could put back what was erased from that.
// A store refuses such a write. One that only removes the row passes, and leaves no history.
func (w Write) IsRefusedBy(r *Row) bool {
	return r.Erased && !w.Settle.Erased && !w.Settle.Release && !w.OnlyRemoves()
}
