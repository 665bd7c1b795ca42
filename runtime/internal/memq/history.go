package memq

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

type history struct {
	// tracked is by ID. sweepAt is the number of those at which the expired ones are next dropped.
	tracked map[string]*ended
	sweepAt int
	// others is by service, the oldest first.
	others map[string][]*ended
}

type ended struct {
	*driver.Ending
	row         *row
	at, expires time.Time
}

// remember adds a row that is being removed to the history, unless e is nil.
func (s *Store) remember(r *row, e *driver.Ending) {
	if e == nil {
		return
	}
	now, h := s.now(), &s.history
	own := &ended{Ending: e, row: r, at: now, expires: now.Add(e.Keep)}
	if e.Tracked {
		if len(h.tracked) >= h.sweepAt {
			maps.DeleteFunc(h.tracked, func(_ string, e *ended) bool { return !e.expires.After(now) })
			h.sweepAt = 2*len(h.tracked) + sweepStep
		}
		h.tracked[e.ID] = own
		return
	}
	list := h.others[e.Service]
	list = append(list, own)
	for len(list) > 0 && (len(list) > e.Limit || !list[0].expires.After(now)) {
		list[0] = nil
		list = list[1:]
	}
	h.others[e.Service] = list
}

// Ended implements [driver.Store].
func (s *Store) Ended(_ context.Context, id string) (*driver.Ended, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.history.tracked[id]
	if e == nil || !e.expires.After(s.now()) {
		return nil, context.Cause(s.life)
	}
	return &driver.Ended{
		Ending:  *e.Ending,
		Entry:   driver.Entry{Message: e.row.message()},
		Started: e.row.Started,
		At:      e.at.UnixMicro(),
	}, context.Cause(s.life)
}

// AwaitEnd implements [driver.Store].
func (s *Store) AwaitEnd(ctx context.Context, id string) error {
	return s.awaitUntil(ctx, subject{id: id}, func() bool {
		return !slices.ContainsFunc(s.byID[id], func(r *row) bool { return r.State != driver.Dead && !r.IsWithdrawn() })
	})
}

// Tally implements [driver.Store].
func (s *Store) Tally(_ context.Context, name string) (map[string]int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.tallies[name]), context.Cause(s.life)
}

// DropTally implements [driver.Store].
func (s *Store) DropTally(_ context.Context, name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.tallies, name)
	return nil
}
