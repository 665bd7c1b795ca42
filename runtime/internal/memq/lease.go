package memq

import (
	"context"
	"slices"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// leased is a lease, and its [driver.Keeper]. No lease runs out here unless it is dropped.
type leased struct {
	driver.Lease
	store *Store
}

func (l *leased) Held() bool { return l.Err() == nil }

// Recheck has nothing to ask, since a cancellation tells each lease itself.
func (*leased) Recheck(context.Context) error { return nil }

func (l *leased) Drop() {
	s := l.store
	s.mu.Lock()
	defer s.mu.Unlock()
	if r := s.held(&l.Lease); r != nil {
		s.update(r, r.Row, nil, nil)
	}
	l.End(nil)
}

// lease changes a row, and leases it.
func (s *Store) lease(r *row, to driver.Row) *driver.Lease {
	s.lastSeq++
	l := &leased{store: s}
	l.Row = to
	l.Row.Flagged = r.Flagged
	l.Token = s.lastSeq
	l.Keeper = l
	l.Message = r.message()
	l.Begin(s.life)
	to.Token = l.Token
	to.Started = s.micros()
	s.update(r, to, nil, &l.Lease)
	return &l.Lease
}

// held returns the row of a lease, or nil if that has another lease or none.
func (s *Store) held(l *driver.Lease) *row {
	if r := s.rows[l.Row.Seq]; r != nil && r.Token == l.Token {
		return r
	}
	return nil
}

// settle ends a lease that is held.
func (s *Store) settle(settlement *driver.Settlement) {
	r := s.rows[settlement.Lease.Row.Seq]
	if !settlement.Removes() {
		c := settlement.Change(r.Row, nowFor(settlement.Next, s.now()))
		s.update(r, c.To, c.Metadata, nil)
	}
	s.finish(r, settlement)
}

// finish does all of a settlement but the change of a row that stays.
func (s *Store) finish(r *row, settlement *driver.Settlement) {
	if settlement.Removes() {
		s.remember(r, settlement.Ending)
		s.remove(r)
	}
	if c := settlement.Count; c != nil {
		if s.tallies[c.Name] == nil {
			s.tallies[c.Name] = map[string]int{}
		}
		s.tallies[c.Name][c.Kind]++
	}
	settlement.Lease.End(nil)
}

// claimable returns the rows of a claim.
func (s *Store) claimable(c driver.Claim) (rows []*row) {
	t, now := s.topics[c.Topic], s.micros()
	if t == nil {
		return nil
	}
	start := driver.Row{Due: c.After.Due, Seq: c.After.Seq + 1}
	for r := range from(t.states[c.State], start, func(r *row) bool { return r.Due <= now && len(rows) < c.Limit }) {
		if r.lockedBy == nil && !slices.Contains(c.Except, r.Command) && c.Owning.Has(r.Own) {
			rows = append(rows, r)
		}
	}
	return rows
}

// Exchange implements [driver.Store].
func (s *Store) Exchange(
	_ context.Context, remove []*driver.Settlement, claims []driver.Claim,
) (x driver.Exchanged, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := context.Cause(s.life); err != nil {
		return x, err
	}
	x = driver.Exchanged{Removed: make([]error, len(remove)), Claimed: make([][]*driver.Lease, len(claims))}
	for i, settlement := range remove {
		if s.held(settlement.Lease) == nil {
			x.Removed[i] = driver.ErrLeaseLost
		} else {
			s.settle(settlement)
		}
	}
	for i, c := range claims {
		for _, r := range s.claimable(c) {
			x.Claimed[i] = append(x.Claimed[i], s.lease(r, r.Row))
		}
	}
	return x, nil
}
