package memq

import (
	"context"
	"slices"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// journal has the entries of one, by their numbers. A number that has none has no head.
type journal []driver.JournalEntry

// Entries implements [driver.Store].
func (s *Store) Entries(_ context.Context, name string, from, limit int) (list []driver.JournalEntry, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	j := s.journals[name]
	for i := from; i < len(j) && len(list) < limit; i++ {
		if j[i].Head != nil {
			list = append(list, j[i])
		}
	}
	return list, context.Cause(s.life)
}

// EraseEntries implements [driver.Store].
func (s *Store) EraseEntries(_ context.Context, service, index string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, j := range s.journals {
		for i, e := range j {
			if e.Service == service && slices.Contains(e.Indexes[:], index) {
				j[i] = driver.JournalEntry{Journal: e.Journal, Number: e.Number, Head: e.Head, Erased: true}
			}
		}
	}
	return context.Cause(s.life)
}

func (s *Store) addEntries(entries []driver.JournalEntry) {
	for _, e := range entries {
		j := s.journals[e.Journal]
		j = append(j, make(journal, max(0, e.Number+1-len(j)))...)
		j[e.Number] = e
		s.journals[e.Journal] = j
	}
}

// rowOf returns the row that has a number, or nil.
func (s *Store) rowOf(seq int64) *driver.Row {
	if r := s.rows[seq]; r != nil {
		return &r.Row
	}
	return nil
}

// awaitWoken waits until no transaction has the row that a write is to wake.
func (s *Store) awaitWoken(ctx context.Context, w *driver.Wake) error {
	for w != nil && s.rows[w.Seq()] != nil && s.rows[w.Seq()].lockedBy != nil {
		if err := s.pause(ctx, s.rows[w.Seq()].lockedBy.ended); err != nil {
			return err
		}
	}
	return nil
}

// note carries out one that has been checked.
func (s *Store) note(n *driver.Note) {
	r := s.rows[n.Lease.Row.Seq]
	if to, _ := n.Apply(&r.Row); to != r.Row {
		s.update(r, to, nil, r.lease)
	}
	s.addEntries(n.Entries)
}

func (s *Store) wake(w *driver.Wake) {
	if !w.Reaches(s.rowOf(w.Seq())) {
		return
	}
	r := s.rows[w.Seq()]
	if to := w.Apply(r.Row, s.micros()); to != r.Row {
		s.update(r, to, nil, r.lease)
	}
	s.addEntries(w.Entries)
}

func (s *Store) dropJournal(r *row) {
	if len(s.journals) > 0 {
		delete(s.journals, r.Journal())
	}
}
