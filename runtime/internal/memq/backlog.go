package memq

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// match is a row, and how a transaction sees it.
type match struct{ stored, seen *row }

// matches returns a filter's rows in the order of a listing, as a transaction sees them. That may be nil.
func (s *Store) matches(tx *transaction, f driver.Filter) (found []match) {
	offer := func(r *row) {
		m := match{r, r}
		if tx != nil {
			m.seen = cmp.Or(tx.changed[r], r)
		}
		if f.Has(&m.seen.Row, m.seen.message()) {
			found = append(found, m)
		}
	}
	var candidates []*row
	switch {
	case f.ID != "":
		candidates = s.byID[f.ID]
	case f.Seqs != nil:
		for _, seq := range f.Seqs {
			if r := s.rows[seq]; r != nil {
				candidates = append(candidates, r)
			}
		}
	case f.WaitKey != "":
		start := driver.Row{WaitKey: f.WaitKey}
		candidates = slices.Collect(from(s.waits, start, func(r *row) bool { return r.WaitKey == f.WaitKey }))
	case f.OverdueBy != 0:
		candidates = slices.Collect(
			from(s.expiring, driver.Row{}, func(r *row) bool { return r.Expires <= f.OverdueBy }),
		)
	case f.Topic == "":
		candidates = slices.Collect(maps.Values(s.rows))
	default:
		candidates = slices.Collect(s.topics[f.Topic].all())
	}
	if tx != nil {
		candidates = slices.Concat(candidates, tx.added)
	}
	for _, r := range candidates {
		offer(r)
	}
	slices.SortStableFunc(found, func(a, b match) int {
		if f.WaitKey != "" {
			return cmp.Compare(a.seen.Seq, b.seen.Seq)
		}
		if f.Order != "" {
			return cmp.Or(cmp.Compare(a.seen.Turn, b.seen.Turn), cmp.Compare(a.seen.Seq, b.seen.Seq))
		}
		return a.seen.Position().Compare(b.seen.Position())
	})
	return found
}

// Count implements [driver.Store].
func (s *Store) Count(ctx context.Context, f driver.Filter) (int, error) {
	tx, _ := s.join(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	return min(len(s.matches(tx, f)), cmp.Or(f.UpTo, math.MaxInt)), context.Cause(s.life)
}

// List implements [driver.Store].
func (s *Store) List(ctx context.Context, f driver.Filter, after string, limit int) (page []driver.Found, err error) {
	last, err := driver.ParsePosition(after)
	if err != nil {
		return nil, err
	}
	tx, _ := s.join(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	found, beyond := s.matches(tx, f), 1
	if f.Backward {
		slices.Reverse(found)
		beyond = -1
	}
	for _, m := range found {
		if at := m.seen.Position(); len(page) < limit && (after == "" || at.Compare(last) == beyond) {
			msg := m.seen.message()
			msg.Payload = bytes.Clone(msg.Payload)
			entry := driver.Entry{Cursor: fmt.Sprint(at), Message: msg}
			page = append(page, driver.Found{Entry: entry, Row: m.seen.Row})
		}
	}
	return page, context.Cause(s.life)
}

// NextTopic implements [driver.Store].
func (s *Store) NextTopic(_ context.Context, after string) (next string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, t := range s.topics {
		for range t.all() {
			if name > after && (next == "" || name < next) {
				next = name
			}
			break
		}
	}
	return next, context.Cause(s.life)
}

// Lines implements [driver.Store].
func (s *Store) Lines(_ context.Context, after driver.Line) (lines []driver.Line, err error) {
	const page = 200
	s.mu.Lock()
	defer s.mu.Unlock()
	for more := true; more && len(lines) < page; {
		more = false
		for r := range from(s.lines, lineStart(after.Name, after.Topic+"\x00"), func(*row) bool { return !more }) {
			after = driver.Line{Name: r.Line, Topic: r.Topic}
			lines = append(lines, after)
			more = true
		}
	}
	return lines, context.Cause(s.life)
}

// Standings implements [driver.Store].
func (s *Store) Standings(
	_ context.Context, sequences, keys []string,
) (rows []driver.Row, gates []driver.Gate, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range sequences {
		start := driver.Row{Keys: driver.Keys{Order: key}, Standing: driver.Standing{Turn: driver.Holds}}
		for r := range from(s.sequences, start, func(r *row) bool { return r.Order == key }) {
			rows = append(rows, r.Row)
			break
		}
	}
	for _, key := range keys {
		if g, ok := s.gates[key]; ok && g.Expires > s.micros() {
			gates = append(gates, g)
		}
	}
	return rows, gates, context.Cause(s.life)
}

// Unended implements [driver.Store].
func (s *Store) Unended(_ context.Context, batches []string) ([]string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	hasEnded := func(id string) bool { return s.members[id] == 0 }
	return slices.DeleteFunc(slices.Clone(batches), hasEnded), context.Cause(s.life)
}

// Cancel implements [driver.Store].
func (s *Store) Cancel(ctx context.Context, filters ...driver.Filter) (int, error) {
	return s.change(ctx, filters, func(f driver.Filter, r *row, waits bool) bool {
		switch {
		case r.Flagged || r.Cancelling || !waits && (f.Waiting || f.Target != ""):
			return false
		case waits && r.State != driver.InBroker:
			r.Row = r.CancelledAt(s.micros())
		default:
			r.Flagged = true
		}
		return true
	})
}

// Reschedule implements [driver.Store].
func (s *Store) Reschedule(ctx context.Context, f driver.Filter, due time.Time) (int, error) {
	at := due.Add(time.Microsecond - 1).UnixMicro()
	if !due.After(s.now()) {
		at = s.micros()
	}
	return s.change(ctx, []driver.Filter{f}, func(_ driver.Filter, r *row, waits bool) bool {
		if !waits || r.State == driver.InBroker || r.WaitKey != "" && r.KeepsItsTime(r.message().Metadata) {
			return false
		}
		to, moves := r.Rescheduled(s.micros(), at)
		if moves {
			md := r.message().Metadata
			wire.SetTime(md, wire.Due, due)
			to.SetExpires(md)
			r.Row = to
			r.metadata = encode(md)
		}
		return moves || !f.OnlyMoved
	})
}

// change has fn change a copy of each match, and counts those for which it reports true. waits says that no worker and
// no other transaction has the row.
// Until the transaction ends, it keeps such a row from workers, as a database's lock would.
func (s *Store) change(
	ctx context.Context, filters []driver.Filter, fn func(f driver.Filter, r *row, waits bool) bool,
) (n int, err error) {
	tx, err := s.join(ctx)
	if err != nil {
		return 0, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if tx == nil {
		tx = newTransaction()
		defer s.applyChanges(tx, true)
	}
	if driver.Closed(tx.ended) {
		return 0, errTxEnded
	}
	for _, f := range filters {
		for _, m := range s.matches(tx, f) {
			r, next := m.stored, *m.seen
			waits := r.Token == 0 && (r.lockedBy == nil || r.lockedBy == tx)
			if !fn(f, &next, waits) {
				continue
			}
			n++
			if r.Seq == 0 {
				// The transaction has added it.
				*r = next
				continue
			}
			tx.changed[r] = &next
			if waits {
				r.lockedBy = tx
			}
		}
	}
	return n, nil
}

func (s *Store) applyChanges(tx *transaction, commit bool) {
	bySeq := func(a, b *row) int { return cmp.Compare(a.Seq, b.Seq) }
	for _, r := range slices.SortedFunc(maps.Keys(tx.changed), bySeq) {
		next, locked := tx.changed[r], r.lockedBy == tx
		if locked {
			r.lockedBy = nil
		}
		switch {
		case s.rows[r.Seq] == nil || !commit && !locked:
		case !commit:
			// Claims have passed over it.
			s.update(r, r.Row, nil, nil)
		case locked && !next.Flagged:
			r.metadata = next.metadata
			s.update(r, next.Row, nil, nil)
		default:
			s.flag(r)
		}
	}
}

func (s *Store) flag(r *row) {
	r.Flagged = r.State.IsUnfinished() && !r.Cancelling
	switch {
	case r.lease != nil:
		r.lease.Cancel()
	case r.lockedBy == nil:
		s.update(r, r.Row, nil, nil)
		s.signal(subject{id: r.ID})
	}
}

// Next returns the row that a test should run next, among those that it wants, and reports false if there is none.
// A row that is due goes by its state and then by its time. If none is due, it is the first that will be.
func (s *Store) Next(wants func(*driver.Row) bool) (next driver.Row, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.micros()
	rank := func(r *driver.Row) driver.Position {
		switch {
		case r.Due > now:
			return driver.Position{State: driver.Dead, Place: r.Place()}
		case r.State == driver.New:
			return driver.Position{State: driver.Cancelled, Place: r.Place()}
		}
		return r.Position()
	}
	for _, t := range s.topics {
		for _, state := range t.states[:driver.Blocked] {
			for r := range from(state, driver.Row{Due: math.MinInt64}, func(*row) bool { return true }) {
				if r.lockedBy != nil || !wants(&r.Row) {
					continue
				}
				if !found || rank(&r.Row).Compare(rank(&next)) < 0 {
					next = r.Row
					found = true
				}
				break
			}
		}
	}
	return next, found
}
