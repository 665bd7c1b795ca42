// Package backlog lists, counts, cancels and reschedules the commands that have not
// finished, as far as a store holds them.
package backlog

import (
	"context"
	"time"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/listing"
	"github.com/asyncgen/asyncgen/runtime/internal/outcomes"
	"github.com/asyncgen/asyncgen/runtime/internal/transport"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Backlog is that of one service, for one operation.
type Backlog struct {
	*listing.Service
	// Sender is the queue of this bus, which differs from the service's under To.
	Sender string
	// Paused names the queues that are.
	Paused []string
	// Limits has the numbers that were set at run time.
	Limits map[string]map[string]wire.Limits
	// Transport has a store.
	Transport *transport.Transport
	Outcomes  *outcomes.Tracker
	Workers   func(context.Context) ([]wire.Worker, error)
}

// brokered reports that the store holds only what has yet to go to a broker.
func (b Backlog) brokered() bool { return b.Transport.Outbox != nil }

// Count adds what a broker holds, where the query asks for no more than that can tell.
func (b Backlog) Count(ctx context.Context, q Query) (total int, err error) {
	if err := listing.CheckWhole(q); err != nil {
		return 0, err
	}
	stored, err := b.CountStored(ctx, q, true, 0)
	total = stored.N
	depthOf := b.Transport.Backend.Depth
	if err != nil || !b.brokered() || depthOf == nil || namesOne(q) || q.Batch+q.Index+q.Parent != "" ||
		q.State != "" && q.State != wire.Queued {
		return total, err
	}
	selected, _ := b.Select(ctx, q)
	for _, topic := range b.Topics(selected.Queues) {
		depth, err := depthOf(ctx, topic, 1<<30)
		if err != nil {
			return total, err
		}
		total += depth.Waiting + depth.Delayed
	}
	return total, nil
}

// CountStored counts those that List gives, or without listed those that a change selects.
// It stops at upTo, unless that is zero.
func (b Backlog) CountStored(ctx context.Context, q Query, listed bool, upTo int) (total report.Count, err error) {
	places, err := b.places(ctx, q, listed || namesOne(q))
	for i := 0; err == nil && i < len(places) && !total.AtLeast; i++ {
		var n, all int
		f := places[i].within(q.Within)
		f.UpTo = max(0, upTo-total.N)
		n, err = b.Store.Count(ctx, f)
		total.N += n
		if total.AtLeast = upTo > 0 && total.N >= upTo; err == nil && !total.AtLeast && f.Within > 0 {
			all, err = b.Store.Count(ctx, driver.Filter{Topic: f.Topic, UpTo: f.Within})
			total.AtLeast = all == f.Within
		}
	}
	return total, err
}

// CountCallbacks counts, up to a bound, those that a query lists and that its change leaves alone.
func (b Backlog) CountCallbacks(ctx context.Context, q Query, upTo int) (int, error) {
	if namesOne(q) {
		return 0, nil
	}
	places, err := b.places(ctx, q, true)
	if err != nil {
		return 0, err
	}
	return sum(places, func(p place) (int, error) {
		if p.Target == "" {
			p.In = new(driver.First)
		} else if _, state := driver.Locate(p.Target); state != driver.First {
			return 0, nil
		}
		p.UpTo = upTo
		return b.Store.Count(ctx, p.Filter)
	})
}

func sum(places []place, fn func(place) (int, error)) (total int, err error) {
	for i := 0; err == nil && i < len(places); i++ {
		var n int
		n, err = fn(places[i])
		total += n
	}
	return total, err
}

// RunAt returns the number of commands that are now due at that time, or already were.
func (b Backlog) RunAt(ctx context.Context, q Query, due time.Time) (int, error) {
	return b.reschedule(ctx, q, due, false)
}

// RunNow returns the number of commands that are now due and were not, and the IDs of some of them.
func (b Backlog) RunNow(ctx context.Context, q Query) (n int, some []string, err error) {
	later := q
	later.Since = b.Transport.Now()
	// The change itself tells of any error.
	before, _ := b.List(ctx, later)
	n, err = b.reschedule(ctx, q, time.Time{}, true)
	for _, e := range before.Entries {
		if n > 0 && e.Due.After(later.Since) && e.State != wire.Waiting {
			some = append(some, e.ID)
		}
	}
	return n, some, err
}

func (b Backlog) reschedule(ctx context.Context, q Query, due time.Time, onlyMoved bool) (int, error) {
	now := b.Transport.Now()
	switch err := checkChange(q); {
	case err != nil:
		return 0, err
	case q.State == wire.Running:
		return 0, listing.Refuse("a running command has no due time")
	case due.Sub(now) > command.MaxDelay:
		return 0, listing.Refuse("the time is over the limit of ten years from now")
	case due.Before(now):
		// A time long past would put them ahead of all that already wait.
		due = now
	}
	places, err := b.places(ctx, q, namesOne(q))
	if err != nil {
		return 0, err
	}
	return sum(places, func(p place) (int, error) {
		p.OnlyMoved = onlyMoved
		return b.Store.Reschedule(ctx, p.Filter, due)
	})
}
