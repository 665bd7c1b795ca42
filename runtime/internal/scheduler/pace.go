package scheduler

import (
	"context"
	"slices"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// This file has what a scheduler does only while its methods take less time than a commit.

const (
	// linger lets quick commands that started together also end in one commit.
	// They share the processors, so each of them adds lingerEach, for as long as some keep ending.
	linger, lingerEach = time.Millisecond, 50 * time.Microsecond
	// startPatience is how long the rows of a turn wait for workers. The rest are then given back, in their old places.
	startPatience = 50 * time.Millisecond
	// maxShortcuts is how many turns in a row may pass over the commands that have flow control.
	maxShortcuts = 15
)

// pace is what the last turns have shown.
type pace struct {
	// ahead is how many rows a turn claims beyond its workers.
	ahead int
	// shortcuts is how many more turns may claim only the commands without flow control, which takes half the work.
	shortcuts int
}

// overlap is a turn whose rows are handed out while the store works on the next turn.
type overlap struct {
	taken
	allStarted chan bool
}

// start hands out the rows of a turn that has worked. If methods are quick, and the turn has nearly maxPerTurn rows,
// start returns at once. The next turn then keeps the store busy while these rows keep the workers busy.
func (s *Scheduler) start(t taken) {
	if !s.endOverlap() {
		// These rows must not start before those that were given back.
		s.giveBack(t.outcome.Started, t.workers)
		return
	}
	if s.pace.ahead == 0 || len(t.outcome.Started) < maxPerTurn-s.cfg.Slots.size {
		allStarted := s.handOut(t.outcome.Started, t.workers)
		s.adjustPace(t, allStarted)
		return
	}
	o := &overlap{t, make(chan bool, 1)}
	s.overlap = o
	go func() { o.allStarted <- s.handOut(t.outcome.Started, t.workers) }()
}

// endOverlap waits for any rows that are being handed out, and reports whether each has got a worker.
func (s *Scheduler) endOverlap() (allStarted bool) {
	o := s.overlap
	if o == nil {
		return true
	}
	s.overlap = nil
	allStarted = <-o.allStarted
	s.adjustPace(o.taken, allStarted)
	return allStarted
}

// adjustPace follows the handing out of a turn's rows.
func (s *Scheduler) adjustPace(t taken, allStarted bool) {
	size, started := s.cfg.Slots.size, len(t.outcome.Started)
	// Quick methods can leave the workers in two groups that take turns, and one of those has half of them.
	isBusy := started >= max(2, min(size, maxPerTurn)/2)
	// Claiming ahead makes the runs of many gather keys slower.
	hasRuns := slices.ContainsFunc(t.outcome.Started, func(start Start) bool { return start.Followers > 0 })
	if !isBusy || hasRuns || !s.durable || !allStarted {
		s.pace = pace{}
		return
	}
	// With more workers than one turn takes, the next turn need not wait for these rows.
	// It is enough that all earlier ones have ended, and that the turn has settled some.
	isQuick := len(t.outcome.Settled) > 0 && s.running() <= started
	if started < maxPerTurn || size < 2*maxPerTurn {
		isQuick = s.linger(min(started, size, maxPerTurn))
	}
	if !isQuick || s.cfg.Queue == nil {
		s.pace = pace{ahead: s.pace.ahead / 2}
		return
	}
	s.pace.ahead = max(0, min(2*started, maxPerTurn)-size)
	switch {
	case t.isShortcut:
		s.pace.shortcuts--
	case s.controlled && !t.outcome.MetKeys:
		s.pace.shortcuts = maxShortcuts
	}
}

// linger waits a moment for so many commands that have just started, and reports whether all have ended. The first of
// them would otherwise get a commit to itself, and the rest would wait for that.
func (s *Scheduler) linger(started int) bool {
	deadline := time.Now().Add(linger + time.Duration(started)*lingerEach)
	timeout := time.NewTimer(linger)
	defer timeout.Stop()
	for before := s.running(); s.running() > 0; {
		select {
		case <-s.changed:
		case <-timeout.C:
			left, running := time.Until(deadline), s.running()
			if left <= 0 || running == before {
				return running == 0
			}
			before = running
			timeout.Reset(min(linger, left))
		}
	}
	return true
}

// running counts the deliveries that have not asked to be settled.
func (s *Scheduler) running() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.inHand - s.ending
}

// handOut delivers a turn's rows in order, of which so many have their workers. It reports whether all got one in time.
func (s *Scheduler) handOut(started []Start, workers int) (allStarted bool) {
	patience, cancel := driver.WithTimeout(s.fetching, startPatience)
	defer cancel()
	allStarted = true
	unwanted := 0
	for _, start := range started {
		switch {
		case unwanted > 0:
			unwanted--
			start.unwanted = true
		case !start.HasWorker:
		case workers > 0:
			workers--
		case !allStarted || !s.awaitWorker(patience):
			allStarted = false
			start.HasWorker = false
			start.unwanted = true
			unwanted = start.Followers
		}
		s.deliver(start)
	}
	return allStarted
}

// giveBack is handOut for rows that are not to start.
func (s *Scheduler) giveBack(started []Start, workers int) {
	s.cfg.Slots.add(workers)
	for _, start := range started {
		start.HasWorker = false
		start.unwanted = true
		s.deliver(start)
	}
}

func (s *Scheduler) awaitWorker(patience context.Context) bool {
	return patience.Err() == nil && s.cfg.Slots.Acquire(patience, false)
}
