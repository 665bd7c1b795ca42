// Package backlog lists, counts, cancels and reschedules the commands that have not
// finished, as far as a store holds them.
package backlog

import (
	"context"
	"errors"
	"time"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/outcomes"
	"github.com/asyncgen/asyncgen/runtime/internal/transport"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Backlog is that of one service, for one operation.
type Backlog struct {
	// Service is its queue, and Sender that of this bus, which differs under To.
	Service, Sender string
	// Queues names its queues, and Paused those of them that are.
	Queues, Paused []string
	// Commands has those that are known, by name.
	Commands map[string]wire.Listing
	// Pick returns the queues that a name in a query stands for.
	Pick func(name string) ([]string, error)
	// Transport has a store.
	Transport *transport.Transport
	Outcomes  *outcomes.Tracker
	Routes    *command.Table
	Workers   func(context.Context) ([]wire.Worker, error)
}

// brokered reports that the store holds only what has yet to go to a broker.
func (b Backlog) brokered() bool { return b.Transport.Outbox != nil }

// Count adds what a broker holds, where the query asks for no more than that can tell.
func (b Backlog) Count(ctx context.Context, q Query) (total int, err error) {
	if q.Cursor != "" || q.Limit != 0 {
		return 0, badQuery("a count takes no Cursor or Limit")
	}
	stored, err := b.CountStored(ctx, q, true, 0)
	total = stored.N
	depthOf := b.Transport.Backend.Depth
	if err != nil || !b.brokered() || depthOf == nil || q.namesOne() || q.Batch != "" ||
		q.State != "" && q.State != wire.Queued {
		return total, err
	}
	queues, _ := b.queues(q)
	for _, queue := range queues {
		depth, err := depthOf(ctx, wire.Topic(b.Service, queue), 1<<30)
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
	places, err := b.places(q, listed || q.namesOne())
	for i := 0; err == nil && i < len(places) && !total.AtLeast; i++ {
		var n, all int
		f := places[i].within(q.Within)
		f.UpTo = max(0, upTo-total.N)
		n, err = b.Transport.Backlog.Count(ctx, f)
		total.N += n
		if total.AtLeast = upTo > 0 && total.N >= upTo; err == nil && !total.AtLeast && f.Within > 0 {
			all, err = b.Transport.Backlog.Count(ctx, driver.Filter{Topic: f.Topic, UpTo: f.Within})
			total.AtLeast = all == f.Within
		}
	}
	return total, err
}

func sum(places []place, fn func(place) (int, error)) (total int, err error) {
	for i := 0; err == nil && i < len(places); i++ {
		var n int
		n, err = fn(places[i])
		total += n
	}
	return total, err
}

// Cancel returns the number of commands that it has cancelled, also with an error.
func (b Backlog) Cancel(ctx context.Context, q Query) (int, error) {
	if err := q.checkChange(); err != nil {
		return 0, err
	}
	n, err := b.cancelRows(ctx, q)
	if n > 0 || err != nil || !b.brokered() || q.ID == "" {
		return n, err
	}
	// The broker may have it, and then only its outcome record can reach it.
	o, err := b.Outcomes.LookUp(ctx, b.Service, q.ID)
	if err == nil && !o.Unsettled && b.selects(q, o) {
		if err = b.Outcomes.Cancel(ctx, b.Service, q.ID); err == nil {
			return 1, nil
		}
	}
	if errors.Is(err, outcomes.ErrNotFound) || errors.Is(err, outcomes.ErrFinished) {
		err = nil
	}
	return 0, err
}

// selects leaves out a query by queue, key or batch, which the record does not name.
func (b Backlog) selects(q Query, o *wire.Outcome) bool {
	for _, name := range b.names(q) {
		if name == "" || name == o.Command {
			return (q.Queue == "" || q.Queue == "*") && q.Key == "" && q.Batch == "" &&
				(q.State == "" || q.State == o.State)
		}
	}
	return false
}

func (b Backlog) cancelRows(ctx context.Context, q Query) (int, error) {
	places, err := b.places(q, q.namesOne())
	if err != nil {
		return 0, err
	}
	filters := make([]driver.Filter, len(places))
	for i, p := range places {
		filters[i] = p.Filter
	}
	return b.Transport.Backlog.Cancel(ctx, filters...)
}

// CancelTicket cancels a tracked command, or fails with [outcomes.ErrFinished].
func (b Backlog) CancelTicket(ctx context.Context, id string) error {
	q := Query{ID: id}
	if b.brokered() {
		err := b.Outcomes.Cancel(ctx, b.Service, id)
		if err == nil {
			// A message that waits in the outbox is then settled now, and not when it falls due.
			_, err = b.cancelRows(ctx, q)
		}
		return err
	}
	if err := b.Outcomes.Unfinished(ctx, b.Service, id); err != nil {
		return err
	}
	switch n, err := b.cancelRows(ctx, q); {
	case err != nil:
		return err
	case n > 0:
		return b.Outcomes.Confirm(ctx, b.Service, id)
	}
	if page, err := b.List(ctx, q); err != nil || len(page.Entries) > 0 && page.Entries[0].Cancelled {
		return err
	}
	// It has just finished, or its row is out of reach: deleted, or cancelled and its worker gone.
	return b.Outcomes.Cancel(ctx, b.Service, id)
}

// RunAt returns the number of commands that are now due at that time, or already were.
func (b Backlog) RunAt(ctx context.Context, q Query, due time.Time) (int, error) {
	now := b.Transport.Now()
	switch err := q.checkChange(); {
	case err != nil:
		return 0, err
	case q.State == wire.Running:
		return 0, badQuery("a running command has no due time")
	case due.Sub(now) > command.MaxDelay:
		return 0, badQuery("the time is over the limit of ten years from now")
	case due.Before(now):
		// A time long past would put them ahead of all that already wait.
		due = now
	}
	places, err := b.places(q, q.namesOne())
	if err != nil {
		return 0, err
	}
	return sum(places, func(p place) (int, error) { return b.Transport.Backlog.Reschedule(ctx, p.Filter, due) })
}
