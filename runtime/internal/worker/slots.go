package worker

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/flow"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// lowPatience is how long a slot is kept from low commands for the next of the queue's
// own, which has yet to be fetched.
const lowPatience = 50 * time.Millisecond

// slots is a queue's workers: a semaphore whose waiters are served by level, and then in order.
// Those that go ahead come before all.
type slots struct {
	mu sync.Mutex
	// free is negative while more are in use than there are.
	free    int
	ahead   []*waiter
	waiting [wire.Levels][]*waiter
	passed  flow.Passed
	// expected has, for each command that is likely to be fetched, when that is given up. timer is set for the first.
	expected []time.Time
	timer    *time.Timer
}

// waiter is told, under the mutex, that it has a slot.
type waiter struct{ granted func() }

// acquire reports false if ctx ends before a slot is free.
func (s *slots) acquire(ctx context.Context, ahead bool) bool {
	s.mu.Lock()
	if !ahead && len(s.expected) > 0 {
		s.expected = s.expected[1:]
	}
	if s.takeFree(wire.Normal) {
		s.dispatch()
		s.mu.Unlock()
		return true
	}
	granted, line := make(chan struct{}), &s.waiting[wire.Normal]
	if ahead {
		line = &s.ahead
	}
	w := &waiter{func() { close(granted) }}
	*line = append(*line, w)
	s.dispatch()
	s.mu.Unlock()
	select {
	case <-granted:
		return true
	case <-ctx.Done():
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	at := slices.Index(*line, w)
	if at >= 0 {
		*line = slices.Delete(*line, at, at+1)
	}
	return at < 0
}

// takeFree takes a slot that nobody else is to have. Only low commands ever wait while one is free.
func (s *slots) takeFree(l wire.Level) bool {
	if s.free <= 0 || l == wire.Low && s.withholds() ||
		l != wire.Low && len(s.waiting[wire.Low]) > 0 && s.passed.IsOwed(wire.Low) {
		return false
	}
	s.free--
	s.passed.Served(l, s.levels())
	return true
}

func (s *slots) levels() (waiting [wire.Levels]bool) {
	for l, line := range s.waiting {
		waiting[l] = len(line) > 0
	}
	return waiting
}

// dispatch gives the free slots to waiters.
func (s *slots) dispatch() {
	for s.free > 0 {
		line := &s.ahead
		if len(*line) == 0 {
			waiting := s.levels()
			if waiting == [wire.Levels]bool{} {
				return
			}
			l := s.passed.Next(waiting)
			if l == wire.Low && s.withholds() {
				return
			}
			s.passed.Served(l, waiting)
			line = &s.waiting[l]
		}
		s.free--
		(*line)[0].granted()
		*line = (*line)[1:]
	}
}

// withholds reports that the free slots are kept from low commands, and sees to it that this ends.
func (s *slots) withholds() bool {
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

// expect says that a command of the queue's own topic is about to free its slot.
// The next one can be fetched only after that.
func (s *slots) expect() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.waiting[wire.Low]) > 0 {
		s.expected = append(s.expected, time.Now().Add(lowPatience))
	}
}

// overdraw takes a slot whether or not one is free.
func (s *slots) overdraw() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.free--
}

func (s *slots) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.free++
	s.dispatch()
}

// demand is the [flow.Workers] of some slots, whose mutex guards it.
type demand struct {
	slots *slots
	// waiters has, for each level, the one waiter that stands in line as often as it wants a slot.
	// has counts those that it was given.
	waiters [wire.Levels]*waiter
	has     [wire.Levels]int
}

func (s *slots) demand(granted func()) flow.Workers {
	d := &demand{slots: s}
	for l := range d.waiters {
		d.waiters[l] = &waiter{func() {
			d.has[l]++
			granted()
		}}
	}
	return d
}

func (d *demand) Want(n [wire.Levels]int) {
	s := d.slots
	s.mu.Lock()
	defer s.mu.Unlock()
	for l, want := range n {
		kept := min(d.has[l], want)
		s.free, d.has[l], want = s.free+d.has[l]-kept, kept, want-kept
		s.waiting[l] = slices.DeleteFunc(s.waiting[l], func(w *waiter) bool {
			if w == d.waiters[l] {
				want--
			}
			return w == d.waiters[l] && want < 0
		})
		for range want {
			s.waiting[l] = append(s.waiting[l], d.waiters[l])
		}
	}
	s.dispatch()
}

func (d *demand) Take(l wire.Level) bool {
	d.slots.mu.Lock()
	defer d.slots.mu.Unlock()
	if d.has[l] > 0 {
		d.has[l]--
		return true
	}
	return d.slots.takeFree(l)
}

func (d *demand) Free(n int) {
	for range n {
		d.slots.release()
	}
}
