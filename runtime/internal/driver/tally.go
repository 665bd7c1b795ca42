package driver

import (
	"context"
	"sync/atomic"

	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Tallies count how messages have ended.
//
// The rule of tallies: a [Count] is added once, in the commit by which the holder of a lease
// removes its message or replaces it by a successor, and never otherwise. Workers do not wait for each other to add.
type Tallies interface {
	// Read returns the counts of a tally by kind, as they were at one instant. It joins no transaction.
	Read(ctx context.Context, name string) (map[string]int, error)
	// Drop forgets a tally.
	Drop(ctx context.Context, name string) error
}

// Count is one more of a kind, in a tally.
type Count struct {
	// Name is that of the tally. No other tally's name or record's key starts with it and a slash.
	Name, Kind string
}

// Counted is the part of a store's lease that has its [Count]. The zero value has none.
type Counted struct{ count atomic.Pointer[Count] }

// Count is nil if the lease has none.
func (c *Counted) Count() *Count { return c.count.Load() }

// CountedKey finds the *[Counted] in the context of a store's delivery.
type CountedKey struct{}

// SetCount says what the end of a delivery is to add, or with nil that it adds nothing.
func SetCount(lease context.Context, count *Count) {
	if c, ok := lease.Value(CountedKey{}).(*Counted); ok {
		c.count.Store(count)
	}
}

// MemberCount is the end of a batch's member in a state, or its replay.
func MemberCount(service, batch, kind string) *Count {
	return &Count{Name: wire.BatchKey(service, batch), Kind: kind}
}
