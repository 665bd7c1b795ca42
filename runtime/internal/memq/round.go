package memq

import (
	"context"
	"iter"
	"maps"
	"math"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// round has the store's mutex, and so every lock but those of open transactions.
type round struct {
	*Store
	stored []driver.Envelope
}

// Round implements [driver.Store].
func (s *Store) Round(_ context.Context, fn func(driver.Round) error) error {
	r := &round{Store: s}
	defer func() { s.tellTest(r.stored) }()
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := context.Cause(s.life); err != nil {
		return err
	}
	return fn(r)
}

func (r *row) seen() driver.Row {
	seen := r.Row
	seen.Locked = r.lockedBy == nil
	return seen
}

func (r *round) Look(look driver.Look) (driver.Facts, error) {
	facts := driver.Facts{Now: r.micros(), Keys: look.Keys, Claimed: make([][]driver.Row, len(look.Claims))}
	add := func(rows iter.Seq[*row], limit int) {
		for row := range rows {
			facts.Rows = append(facts.Rows, row.seen())
			limit--
			if limit == 0 {
				return
			}
		}
	}
	facts.Rows = make([]driver.Row, 0, len(look.Seqs))
	for _, seq := range look.Seqs {
		if row := r.rows[seq]; row != nil {
			facts.Rows = append(facts.Rows, row.seen())
		}
	}
	for i, c := range look.Claims {
		rows := r.claimable(c)
		facts.Claimed[i] = make([]driver.Row, 0, len(rows))
		for _, row := range rows {
			facts.Claimed[i] = append(facts.Claimed[i], row.seen())
		}
	}
	for _, key := range look.Gates {
		if g, ok := r.gates[key]; ok && g.Expires > facts.Now {
			facts.Gates = append(facts.Gates, g)
		}
	}
	for _, h := range look.Sequences {
		start := driver.Row{Keys: driver.Keys{Order: h.Key}, Standing: driver.Standing{Turn: driver.Holds}}
		add(from(r.sequences, start, func(row *row) bool { return row.Order == h.Key && row.Turn <= 0 }), h.Limit)
		start.Turn = 1
		add(from(r.sequences, start, func(row *row) bool { return row.Order == h.Key }), h.Limit)
	}
	for _, h := range look.Duplicates {
		add(func(yield func(*row) bool) {
			last := &row{Row: driver.Row{Seq: math.MaxInt64, Keys: driver.Keys{Unique: h.Key}}}
			r.duplicates.DescendLessOrEqual(last, func(row *row) bool { return row.Unique == h.Key && yield(row) })
		}, h.Limit)
	}
	for _, h := range look.Members {
		add(r.joinable(h, facts.Now), h.Limit)
	}
	for _, h := range look.Waiters {
		for priority := -1; priority <= 1; priority++ {
			start := lineStart(h.Key, h.Topic)
			start.Priority = priority
			add(from(r.lines, start, func(row *row) bool {
				return row.Line == h.Key && row.Topic == h.Topic && row.Priority == priority
			}), h.Limit)
		}
	}
	for _, line := range look.Holders {
		add(from(r.lines, lineStart(line, ""), func(row *row) bool { return row.Line == line }), math.MaxInt)
	}
	return facts, nil
}

func (r *round) joinable(h driver.Head, now int64) iter.Seq[*row] {
	start := driver.Row{Keys: driver.Keys{Gather: h.Key}, Standing: driver.Standing{StartAt: h.From}}
	return func(yield func(*row) bool) {
		isMember := func(row *row) bool { return row.Gather == h.Key && row.StartAt <= now }
		for row := range from(r.gathered, start, isMember) {
			if row.Token == 0 && row.State != driver.Cancelled && !yield(row) {
				return
			}
		}
	}
}

// lineStart is the place before all rows of a line and a topic.
func lineStart(line, topic string) driver.Row {
	return driver.Row{
		Topic:    topic,
		Keys:     driver.Keys{Priority: math.MinInt},
		Standing: driver.Standing{Line: line, Since: math.MinInt64},
	}
}

func (r *round) Commit(c driver.Changes) (leases []*driver.Lease, err error) {
	for _, change := range c.Update {
		row := r.rows[change.From.Seq]
		lease := row.lease
		if change.To.Token != row.Token {
			lease = nil
		}
		r.update(row, change.To, change.Metadata, lease)
	}
	for _, w := range c.Writes {
		r.addEntries(w.Entries())
		r.finish(r.rows[w.Settle.Lease.Row.Seq], w.Settle)
		for _, record := range w.Set {
			if r.read(nil, record.Key).Version < record.Version {
				r.set(record)
			}
		}
		r.expire(w.Expire)
		for i := range w.Put {
			r.insert(newRow(&w.Put[i], r.now()))
		}
		r.stored = r.withStored(r.stored, w)
	}
	for _, change := range c.Leases {
		leases = append(leases, r.lease(r.rows[change.From.Seq], change.To))
	}
	now := r.micros()
	for _, g := range c.Gates {
		if _, exists := r.gates[g.Key]; !exists && len(r.gates)%sweepStep == sweepStep-1 {
			maps.DeleteFunc(r.gates, func(_ string, g driver.Gate) bool { return g.Expires <= now })
		}
		if r.gates[g.Key] = g; g.Expires <= now {
			delete(r.gates, g.Key)
		}
	}
	return leases, nil
}
