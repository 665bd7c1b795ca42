package memq

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// lastFirst returns the rows that match, from the last that was sent to the first.
func lastFirst(among iter.Seq[*row], matches func(*row) bool) (rows []*row) {
	for r := range among {
		if !r.Erased && matches(r) {
			rows = append(rows, r)
		}
	}
	slices.SortFunc(rows, func(a, b *row) int { return cmp.Compare(b.Seq, a.Seq) })
	return rows
}

// Unindexed implements [driver.Store].
func (s *Store) Unindexed(_ context.Context, u driver.Unindexed) (seqs []int64, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	among := maps.Values(s.rows)
	if u.OnlyUnread {
		among = maps.Keys(s.unread)
	}
	for _, r := range lastFirst(among, func(r *row) bool {
		return slices.Contains(u.Topics, r.Topic) && slices.Contains(u.Commands, r.Command)
	}) {
		if _, has := r.message().Metadata[wire.IndexPrefix+u.Index]; !has {
			seqs = append(seqs, r.Seq)
		}
	}
	return seqs, context.Cause(s.life)
}

// Erase implements [driver.Store].
func (s *Store) Erase(ctx context.Context, e driver.Erasure, done func([]driver.Row)) error {
	for misses := 0; s.life.Err() == nil; misses++ {
		erased, isComplete := s.eraseFree(&e)
		done(erased)
		if isComplete {
			return nil
		}
		if !driver.Pause(ctx, misses) {
			return fmt.Errorf("another transaction has one of the commands: %w", ctx.Err())
		}
	}
	return context.Cause(s.life)
}

// eraseFree erases the matches that no transaction has.
func (s *Store) eraseFree(e *driver.Erasure) (erased []driver.Row, isComplete bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	isComplete = true
	for _, r := range lastFirst(maps.Values(s.rows), func(r *row) bool {
		return e.Owns(&r.Row) && (slices.Contains(e.Also, r.Seq) || wire.HasIndexEntry(r.message().Metadata, e.Index))
	}) {
		c, ok := driver.Erased(r.Row, r.message().Metadata, s.micros())
		if !ok || r.lockedBy != nil {
			isComplete = false
			continue
		}
		erased = append(erased, r.Row)
		r.payload = nil
		s.dropJournal(r)
		s.update(r, c.To, c.Metadata, r.lease)
		if r.State.IsUnfinished() {
			s.flag(r)
		}
	}
	return erased, isComplete
}
