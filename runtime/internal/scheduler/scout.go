package scheduler

import (
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// Claims go in the order of sending. So while every worker is busy, a key's many rows would keep a later key waiting.
// The scheduler therefore uses some of its idle time to show flow control the rows further back.
// That blocks all but the first of each key, and the keys then take turns.

// scoutAfter is how much idle time the next look needs, and maxIdle how much can be saved up.
const scoutAfter, maxIdle = 20 * time.Millisecond, 100 * time.Millisecond

// scout is how far one state's rows have been shown. It never goes back, since a row that it misses is only less fair.
type scout struct {
	at driver.Place
	// wanted says that there may be rows after that.
	wanted bool
}

// toScout returns a cursor whose rows wait for workers and have not all been shown, or nil.
func (s *Scheduler) toScout() *cursor {
	for _, c := range s.cursors {
		if s.controlled && c.state.Starts() && c.state != driver.First && c.wanted && c.scout.wanted {
			return c
		}
	}
	return nil
}

// idle waits as await does. If rows are waiting for workers meanwhile, it may show some to flow control instead.
func (s *Scheduler) idle(wait time.Duration) {
	room, untilRoom := s.room()
	s.mu.Lock()
	c := s.toScout()
	s.mu.Unlock()
	began := time.Now()
	switch isPaused := room == 0 && untilRoom == driver.Forever; {
	case c == nil || isPaused:
		s.await(wait)
	case s.idleTime < scoutAfter:
		s.await(min(wait, scoutAfter-s.idleTime))
		s.idleTime = min(s.idleTime+time.Since(began), maxIdle)
	default:
		s.showRows(c)
		s.idleTime -= min(2*time.Since(began), time.Second)
	}
}

func (s *Scheduler) showRows(c *cursor) {
	s.mu.Lock()
	c.scout.wanted = false
	if c.scout.at.Compare(c.at) < 0 {
		c.scout.at = c.at
	}
	s.mu.Unlock()
	claim := driver.Claim{
		Topic: s.cfg.Topic, State: c.state, After: c.scout.at, Limit: maxPerTurn,
		Except: s.cfg.Queue.Elsewhere(), Owning: s.cfg.Owning,
	}
	t, err := s.take(turn{Request: Request{Topic: s.cfg.Topic, Claims: []driver.Claim{claim}, Scouting: true}})
	outcome := t.outcome
	s.handOut(outcome.Started, t.workers)
	if err != nil || outcome.Claims[0].Last == (driver.Place{}) {
		// The next notice asks for another look.
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	c.scout.at = outcome.Claims[0].Last
	c.scout.wanted = c.scout.wanted || outcome.Claims[0].More
}
