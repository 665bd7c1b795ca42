package scheduler

import (
	"context"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// This file has what a scheduler does only while its methods take less time than a commit.

const (
	// linger lets quick commands that started together also end in one commit.
	linger = time.Millisecond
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

// adjustPace follows a turn that has worked.
func (s *Scheduler) adjustPace(t turn, outcome Outcome, allStarted bool) {
	size := s.cfg.Slots.size
	isBusy := len(outcome.Started) > max(1, size/2)
	if !isBusy || !s.durable || !allStarted {
		s.pace = pace{}
		return
	}
	if isQuick := s.linger(); !isQuick || s.cfg.Queue == nil {
		s.pace = pace{ahead: s.pace.ahead / 2}
		return
	}
	s.pace.ahead = max(0, min(2*len(outcome.Started), maxPerTurn)-size)
	switch {
	case t.isShortcut:
		s.pace.shortcuts--
	case s.controlled && !outcome.MetKeys:
		s.pace.shortcuts = maxShortcuts
	}
}

// linger waits a moment for the commands that have just started, and reports whether all have ended. The first of them
// would otherwise get a commit to itself, and the rest would wait for that.
func (s *Scheduler) linger() bool {
	timeout := time.NewTimer(linger)
	defer timeout.Stop()
	for {
		s.mu.Lock()
		busy := s.inHand > len(s.pending)
		s.mu.Unlock()
		if !busy {
			return true
		}
		select {
		case <-s.changed:
		case <-timeout.C:
			return false
		}
	}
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

func (s *Scheduler) awaitWorker(patience context.Context) bool {
	return patience.Err() == nil && s.cfg.Slots.Acquire(patience, false)
}
