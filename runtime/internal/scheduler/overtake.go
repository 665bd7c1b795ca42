package scheduler

import (
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// Blocking a row costs a write. So a few busy keys can have a backlog that takes seconds to block, with workers idle
// and other commands behind it. Reading is far quicker: a search finds the first row that is in no such crowd,
// and one claim starts from there. The cursor stays where it is, so no row is passed over for good.

const (
	// minCrowd is how many rows of a crowd one claim must have blocked.
	minCrowd = 200
	// searchDepth bounds the rows of one search, and the next waits searchRest times as long as it took.
	searchDepth, searchRest = 200_000, 4
)

// overtaking is guarded by the scheduler's lock.
type overtaking struct {
	// found is for the next claim of its state, or nil.
	found     *cursor
	searching bool
	notBefore time.Time
}

// searchPast starts a search behind a cursor, if its last claim has met a crowd.
func (s *Scheduler) searchPast(c *cursor, p Progress) {
	o := &s.overtaking
	var crowds []driver.Crowd
	for crowd, blocked := range p.Blocked {
		if blocked >= minCrowd {
			crowds = append(crowds, crowd)
		}
	}
	if !p.More || len(crowds) == 0 || o.searching || time.Now().Before(o.notBefore) {
		return
	}
	o.searching = true
	after := driver.Position{State: c.state, Place: c.at}
	others := driver.Filter{
		Topic: s.cfg.Topic, Part: driver.All, In: &after.State, Without: crowds, Within: searchDepth,
		Match: driver.Match{NoPayloads: true},
	}
	s.searches.Go(func() {
		began := time.Now()
		// After an error, the cursor gets there by itself.
		first, _ := s.cfg.Store.List(s.fetching, others, after.String(), 1)
		s.mu.Lock()
		defer s.mu.Unlock()
		*o = overtaking{notBefore: time.Now().Add(searchRest * time.Since(began))}
		if len(first) > 0 && first[0].Message != nil {
			o.found = newCursor(after.State)
			o.found.at = driver.Place{Due: first[0].Due, Seq: first[0].Seq - 1}
		}
	})
}

// instead returns the cursor for the next claim of c's state.
func (o *overtaking) instead(c *cursor) *cursor {
	if o.found != nil && o.found.state == c.state {
		c, o.found = o.found, nil
	}
	return c
}
