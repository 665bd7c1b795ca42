package sqlq

import (
	"context"
	"errors"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// This file locks the rows that the writes of a group depend on, and works out what becomes of those.

var errLocked = errors.New("another transaction has locked the message's row")

// checked is the rows of a group, as the requests so far have left them.
type checked struct {
	bySeq map[int64]*driver.Row
	now   int64
}

// checkRows returns the requests that may go on.
func checkRows(ctx context.Context, w Writer, group []*request) (met []*request, err error) {
	var look Look
	for _, r := range group {
		look.Seqs = append(look.Seqs, r.seqs()...)
	}
	if len(look.Seqs) == 0 {
		return group, nil
	}
	looked, err := w.Look(ctx, look)
	if err != nil {
		return group, err
	}
	rows := checked{bySeq: make(map[int64]*driver.Row, len(looked.Rows)), now: looked.Now}
	for i := range looked.Rows {
		rows.bySeq[looked.Rows[i].Seq] = &looked.Rows[i].Row
	}
	for _, r := range group {
		if r.err = rows.check(r); r.err == nil {
			rows.apply(r)
			met = append(met, r)
		} else if errors.Is(r.err, errLocked) {
			r.fault = Busy
		}
	}
	return met, nil
}

// seqs returns the numbers of the rows that w needs.
func (w *work) seqs() (seqs []int64) {
	if w.Settle != nil {
		seqs = append(seqs, w.Settle.Lease.Row.Seq)
	}
	if w.Note != nil {
		seqs = append(seqs, w.Note.Lease.Row.Seq)
	}
	if w.Wake != nil {
		seqs = append(seqs, w.Wake.Seq())
	}
	return seqs
}

// check reports why a request cannot go on.
func (c checked) check(r *request) error {
	if r.Settle != nil {
		switch row := c.bySeq[r.Settle.Lease.Row.Seq]; {
		case row == nil || row.Token != r.Settle.Lease.Token:
			return driver.ErrLeaseLost
		case row.Locked && r.IsRefusedBy(row):
			return driver.ErrErased
		}
	}
	if r.Note != nil {
		if _, err := r.Note.Apply(c.bySeq[r.Note.Lease.Row.Seq]); err != nil {
			return err
		}
	}
	for _, seq := range r.seqs() {
		if row := c.bySeq[seq]; row != nil && !row.Locked {
			return errLocked
		}
	}
	return nil
}

// apply gives a request its changes.
func (c checked) apply(r *request) {
	r.now = c.now
	r.changed = nil
	r.woken = nil
	change := func(of driver.Change) {
		if of.To != of.From || of.Metadata != nil {
			r.changed = append(r.changed, of)
			*c.bySeq[of.From.Seq] = of.To
		}
	}
	switch {
	case r.Settle == nil:
	case r.Settle.Removes():
		delete(c.bySeq, r.Settle.Lease.Row.Seq)
	default:
		change(changeOf(r.Settle, *c.bySeq[r.Settle.Lease.Row.Seq], c.now))
	}
	if r.Note != nil {
		row := c.bySeq[r.Note.Lease.Row.Seq]
		to, _ := r.Note.Apply(row)
		change(driver.Change{From: *row, To: to})
	}
	if r.Wake == nil {
		return
	}
	row := c.bySeq[r.Wake.Seq()]
	if !r.Wake.Reaches(row) {
		r.Wake = nil
		return
	}
	to := r.Wake.Apply(*row, c.now)
	if to.Due != row.Due {
		r.woken = []driver.Notice{{Topic: to.Topic, State: to.State, Due: to.Due}}
	}
	change(driver.Change{From: *row, To: to})
}

// changeOf rounds a wait as an insert does.
func changeOf(s *driver.Settlement, from driver.Row, now int64) driver.Change {
	c := s.Change(from, now)
	if s.Next != nil && c.To.Due > now {
		c.To.Due = now + Micros(s.Next.Wait)
	}
	return c
}

// merged has one change for each row, where several have followed each other.
func merged(changes []driver.Change) (list []driver.Change) {
	places := make(map[int64]int, len(changes))
	for _, c := range changes {
		at, isKnown := places[c.From.Seq]
		if !isKnown {
			places[c.From.Seq] = len(list)
			list = append(list, c)
			continue
		}
		list[at].To = c.To
		if c.Metadata != nil {
			list[at].Metadata = c.Metadata
		}
	}
	return list
}
