package asynctest

import (
	"fmt"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// maxSnoozes ends a run in which one command keeps snoozing.
// To snooze for a second at a time for two hours stays within it.
const maxSnoozes = 10_000

// snoozes finds a command that snoozes without end. A snooze spends no attempt, so nothing else would end it.
type snoozes struct {
	mu sync.Mutex
	// first has, by tracking number, the count that a command had when the run first tried it.
	first   map[string]int
	endless error
}

// reset begins a run.
func (s *snoozes) reset() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.first, s.endless = nil, nil
}

// note is told of each try.
func (s *snoozes) note(msg *message.Message) {
	count := wire.Count(msg.Metadata, wire.Snoozes)
	if count == 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.first == nil {
		s.first = map[string]int{}
	}
	if first, seen := s.first[msg.UUID]; !seen {
		s.first[msg.UUID] = count
	} else if count-first >= maxSnoozes {
		s.endless = fmt.Errorf("asynctest: %s %s has snoozed %d times, and may never end; "+
			"use Step or Advance to run it for a while",
			msg.Metadata[wire.Command], msg.UUID, maxSnoozes)
	}
}

func (s *snoozes) check() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.endless
}
