package simulation

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// backlog cancels as the SQL stores do: it moves a row that waits, and flags any other. The
// scheduler chooses when a flag's delivery is told, and when its row is moved after all.
type backlog struct{ *link }

func (b backlog) read(ctx context.Context, label string, keep func(*row) bool) (found []driver.Unfinished, err error) {
	w := b.world
	err = b.call(ctx, label, func() error {
		w.mu.Lock()
		defer w.mu.Unlock()
		for _, r := range w.rows {
			if msg := r.msg.Copy(); w.inStore(r) && keep(r) {
				if r.flagged {
					msg.Metadata[wire.Cancelled] = "true"
				}
				found = append(found, driver.Unfinished{
					Entry:     driver.Entry{Message: msg},
					Topic:     r.topic,
					Leased:    r.lease != nil,
					Abandoned: r.lease == nil && r.redelivered,
					Due:       r.due,
				})
			}
		}
		return nil
	})
	return found, err
}

func (w *world) inStore(r *row) bool {
	return w.wiring == store || r.topic == wire.OutboxTopic(queue) || wire.IsStoreOnly(r.topic)
}

func (r *row) matches(f driver.Filter) bool {
	return f.HasTopic(r.topic) && f.Has(r.msg, r.lease != nil)
}

func (r *row) waits() bool {
	return r.lease == nil && !r.redelivered && !r.isLocked()
}

func (b backlog) Find(ctx context.Context, id string) ([]driver.Unfinished, error) {
	return b.read(ctx, "find "+id, func(r *row) bool { return r.msg.UUID == id })
}

func (b backlog) List(ctx context.Context, f driver.Filter, _ string, _ int) ([]driver.Unfinished, error) {
	return b.read(ctx, "list "+f.Topic+" "+f.ID, func(r *row) bool {
		return r.matches(f) && (r.lease != nil || !r.flagged || f.WithCancelled)
	})
}

func (backlog) NextTopic(context.Context, string) (string, error) { return "", nil }

func (backlog) Count(context.Context, driver.Filter) (int, error) { return 0, errors.ErrUnsupported }

func (backlog) Reschedule(context.Context, driver.Filter, time.Time) (int, error) {
	return 0, errors.ErrUnsupported
}

func (b backlog) Cancel(ctx context.Context, filters ...driver.Filter) (n int, err error) {
	w := b.world
	err = b.call(ctx, "cancel "+filters[0].ID, func() error {
		w.mu.Lock()
		defer w.mu.Unlock()
		for _, r := range w.rows {
			switch at := slices.IndexFunc(filters, r.matches); {
			case at < 0 || r.flagged || !r.waits() && filters[at].Target != "":
				continue
			case r.waits():
				r.topic, r.due = filters[at].CancelledTopic(), time.Now()
			default:
				r.flagged = true
			}
			n++
			w.flowChanged()
		}
		return nil
	})
	return n, err
}

// flagMoves returns a move for each flag that has yet to reach its delivery, or its row.
func (w *world) flagMoves() (moves []func()) {
	for _, r := range w.rows {
		switch {
		case !r.flagged:
		case r.lease != nil && !r.lease.told:
			moves = append(moves, r.lease.tell)
		case r.waits():
			moves = append(moves, func() {
				r.topic, r.due, r.flagged = wire.CancelledTopic(r.topic), time.Now(), false
				w.flowChanged()
			})
		}
	}
	return moves
}

func (l *lease) tell() {
	l.told = true
	l.Cancel()
}

func (l *lease) Recheck(ctx context.Context) error {
	w := l.feed.link.world
	return l.feed.link.call(ctx, "recheck "+describe(l.row.msg), func() error {
		w.mu.Lock()
		defer w.mu.Unlock()
		if l.row.flagged {
			l.tell()
		}
		return nil
	})
}

// deliveredAfter reports whether the process has a command only through deliveries that were made after a time.
func (w *world) deliveredAfter(p *process, id string, t time.Time) bool {
	own := slices.DeleteFunc(slices.Clone(w.leases), func(l *lease) bool {
		return l.feed.link.process != p || l.row.msg.UUID != id
	})
	return len(own) > 0 && !slices.ContainsFunc(own, func(l *lease) bool { return !l.since.After(t) })
}
