package scheduler

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const (
	// lowPatience is how long a slot is kept from low commands for a broker's next, which has yet to be fetched.
	lowPatience = 50 * time.Millisecond
	// maxReserved is how long a turn may keep slots from others, such as a broker's commands, while the store is slow.
	maxReserved = time.Second
)

// Slots is a queue's workers in one process: a semaphore that serves by level, and then in order.
// Those that go ahead come before all. A scheduler's demand stands at each level at which it may have rows.
type Slots struct {
	size int

	mu sync.Mutex
	// free is negative while more are in use than there are.
	free int
	// ahead and normal have a channel for each waiter, which closes when that has a slot.
	ahead, normal []chan struct{}
	demand        *demand
	// reserved is the last turn's, or nil.
	reserved *reservation
	passed   Passed
	// demandsTurn says that the demand is served next at the normal level, which it shares with the waiters.
	demandsTurn bool
	// expected has, for each command that is likely to be fetched, when that is given up. timer is set for the first.
	expected []time.Time
	timer    *time.Timer
}

// NewSlots returns so many free slots.
func NewSlots(size int) *Slots { return &Slots{size: size, free: size, demand: new(demand)} }

// Acquire reports false if ctx ends before a slot is free.
func (s *Slots) Acquire(ctx context.Context, ahead bool) bool {
	s.mu.Lock()
	if !ahead && len(s.expected) > 0 {
		s.expected = s.expected[1:]
	}
	if s.free > 0 && s.demand.wanted == [wire.Levels]int{} {
		s.free--
		s.mu.Unlock()
		return true
	}
	if r := s.reserved; ahead && r != nil && r.n > 0 {
		// It need not wait for the store. The turn's row gets the next slot, or is given back.
		r.n--
		s.mu.Unlock()
		return true
	}
	granted, line := make(chan struct{}), &s.normal
	if ahead {
		line = &s.ahead
	}
	*line = append(*line, granted)
	s.dispatch()
	s.mu.Unlock()
	select {
	case <-granted:
		return true
	case <-ctx.Done():
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	at := slices.Index(*line, granted)
	if at >= 0 {
		*line = slices.Delete(*line, at, at+1)
	}
	return at < 0
}

// Release frees a slot.
func (s *Slots) Release() { s.add(1) }

// Overdraw takes a slot whether or not one is free.
func (s *Slots) Overdraw() { s.add(-1) }

func (s *Slots) add(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.free += n
	s.dispatch()
}

// Expect says that a broker's command is about to free its slot. The next one can be fetched only after that.
func (s *Slots) Expect() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.demand.wanted[wire.Low] > 0 {
		s.expected = append(s.expected, time.Now().Add(lowPatience))
	}
}

// dispatch gives the free slots away.
func (s *Slots) dispatch() {
	for d := s.demand; s.free > 0; s.free-- {
		if len(s.ahead) > 0 {
			close(s.ahead[0])
			s.ahead = s.ahead[1:]
			continue
		}
		var waiting [wire.Levels]bool
		for l := range wire.Levels {
			waiting[l] = d.has[l] < d.wanted[l] || l == wire.Normal && len(s.normal) > 0
		}
		l := s.passed.Next(waiting)
		if waiting == [wire.Levels]bool{} || l == wire.Low && s.withholds() {
			return
		}
		s.passed.Served(l, waiting)
		if l == wire.Normal && len(s.normal) > 0 && (!s.demandsTurn || d.has[l] >= d.wanted[l]) {
			close(s.normal[0])
			s.normal = s.normal[1:]
			s.demandsTurn = true
			continue
		}
		s.demandsTurn = s.demandsTurn && l != wire.Normal
		d.has[l]++
		raise(d.granted)
	}
}

// withholds reports that the free slots are kept from low commands, and sees to it that this ends.
func (s *Slots) withholds() bool {
	for len(s.expected) > 0 && time.Until(s.expected[0]) <= 0 {
		s.expected = s.expected[1:]
	}
	if s.free > len(s.expected) || s.passed.IsOwed(wire.Low) {
		return false
	}
	if s.timer == nil {
		s.timer = time.AfterFunc(time.Until(s.expected[0]), func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.timer = nil
			s.dispatch()
		})
	}
	return true
}

// demand is a scheduler's wish for slots. Their mutex guards it.
type demand struct {
	slots   *Slots
	granted chan<- struct{}
	// wanted is how many it could use at each level, and has how many are set aside for it.
	wanted, has [wire.Levels]int
}

func (s *Slots) newDemand(granted chan<- struct{}) *demand {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.demand = &demand{slots: s, granted: granted}
	return s.demand
}

// want changes the wish, or with nil ends it. It frees the slots that are set aside beyond that.
func (d *demand) want(wanted *[wire.Levels]int) {
	s := d.slots
	s.mu.Lock()
	defer s.mu.Unlock()
	d.wanted = [wire.Levels]int{}
	if wanted != nil {
		d.wanted = *wanted
	}
	for l := range wire.Levels {
		kept := min(d.has[l], d.wanted[l])
		s.free += d.has[l] - kept
		d.has[l] = kept
	}
	s.dispatch()
}

// take returns up to most of the slots that are set aside. If there are any, the wish ends until
// the turn is over, so that no slot is set aside for a scheduler that is waiting for its store.
func (d *demand) take(most int) (taken [wire.Levels]int) {
	s := d.slots
	s.mu.Lock()
	defer s.mu.Unlock()
	if d.has == [wire.Levels]int{} {
		return taken
	}
	for l := range wire.Levels {
		taken[l] = min(d.has[l], most)
		most -= taken[l]
		s.free += d.has[l] - taken[l]
	}
	d.wanted = [wire.Levels]int{}
	d.has = [wire.Levels]int{}
	s.dispatch()
	return taken
}

// reservation is the slots that one turn has. A nil one has none. Their mutex guards n.
type reservation struct {
	slots *Slots
	n     int
	timer *time.Timer
}

func (s *Slots) reserve(free [wire.Levels]int) *reservation {
	n := free[wire.High] + free[wire.Normal] + free[wire.Low]
	if n == 0 {
		return nil
	}
	r := &reservation{slots: s, n: n}
	r.timer = time.AfterFunc(maxReserved, func() { r.keep(0) })
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reserved = r
	return r
}

// end keeps up to so many of the slots, frees the rest, and returns how many it has kept.
// A turn that was too slow has lost all of them.
func (r *reservation) end(needed int) (kept int) {
	if r == nil {
		return 0
	}
	r.timer.Stop()
	return r.keep(needed)
}

func (r *reservation) keep(needed int) (kept int) {
	s := r.slots
	s.mu.Lock()
	defer s.mu.Unlock()
	kept = min(needed, r.n)
	s.free += r.n - kept
	r.n = 0
	s.dispatch()
	return kept
}
