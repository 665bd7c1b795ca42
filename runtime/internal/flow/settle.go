package flow

import (
	"cmp"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// settle ends a lease, and frees what its row has held. The keys are served afterwards.
func (r *round) settle(w driver.Write) error {
	s := w.Settle
	c := r.rows[s.Lease.Row.Seq]
	switch {
	case c == nil || c.Token != s.Lease.Token || c.settlement != nil:
		return driver.ErrLeaseLost
	case !c.Locked || !r.hasKeys(ungathered(c.Row)):
		return driver.ErrLocked
	case w.IsRefusedBy(&c.Row):
		return driver.ErrErased
	}
	if err := r.wake(&w); err != nil {
		return err
	}
	r.changes.Writes = append(r.changes.Writes, w)
	c.settlement = s
	if limit := r.keys[c.Limit]; limit != nil && c.Line == wire.HoldersOf(c.Limit) {
		limit.Running = max(0, limit.Running-1)
	}
	if gate := r.keys[cmp.Or(c.Rate, c.Limit)]; gate != nil {
		r.settleSnooze(gate, c, s)
	}
	c.Line = ""
	c.Running = false
	if c.gone = s.Removes(); c.gone {
		return nil
	}
	c.Row = s.Change(c.Row, r.now).To
	if c.Stepped {
		// A rate counts only a workflow's first start.
		c.Rate = ""
	}
	switch {
	case c.State == driver.Dead && s.Next != nil && s.Next.Message.Metadata[wire.Holds] != "":
		// A replay is given its other keys anew.
		c.Keys = driver.Keys{Order: c.Order, Priority: c.Priority}
		c.Standing = driver.Standing{Turn: c.Turn, StartAt: c.StartAt}
	case s.Next != nil && (c.State == driver.Dead || c.State == driver.Cancelled):
		c.Keys = driver.Keys{Priority: c.Priority}
		c.Standing = driver.Standing{Replaced: c.Replaced}
	case c.Replaced:
		c.Row = c.CancelledAt(r.now)
	case c.Gather != "" && c.State.Starts():
		r.regather(c, s)
	case c.Nested && c.State.Starts() && !c.Flagged:
		// Its caller may ask again, and a row that is due counts as deserted.
		c.Due = max(c.Due, r.now+offerTime.Microseconds())
	}
	return nil
}

// wake carries out the Wake of a write, or takes that away if its workflow has gone.
func (r *round) wake(w *driver.Write) error {
	if w.Wake == nil {
		return nil
	}
	switch c := r.rows[w.Wake.Seq()]; {
	case c == nil || c.gone || !w.Wake.Reaches(&c.Row):
		w.Wake = nil
	case !c.Locked:
		return driver.ErrLocked
	default:
		c.Row = w.Wake.Apply(c.Row, r.now)
	}
	return nil
}

// settleSnooze holds a gate back after a SnoozeAll, or opens it once a try that was made alone has ended without one.
func (r *round) settleSnooze(k *key, c *row, s *driver.Settlement) {
	if k.Probe == c.Seq {
		k.Probe = 0
		if s.Ran && k.SnoozedUntil <= r.now {
			k.SnoozedUntil = 0
		}
	}
	if !s.SnoozesAll {
		return
	}
	wait := s.Snooze
	if s.Next != nil {
		wait = s.Next.Wait
	}
	k.SnoozedUntil = max(k.SnoozedUntil, r.now+driver.Micros(wait))
}
