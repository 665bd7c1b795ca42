package worker

import (
	"slices"
	"sync"
)

// slots is a queue's workers: a semaphore whose waiters are served in order, those that go ahead before the rest.
type slots struct {
	mu sync.Mutex
	// free is negative while more are in use than there are.
	free        int
	ahead, rest []chan struct{}
}

// acquire reports false if interrupt closes first.
func (s *slots) acquire(ahead bool, interrupt <-chan struct{}) bool {
	s.mu.Lock()
	if s.free > 0 {
		s.free--
		s.mu.Unlock()
		return true
	}
	granted, line := make(chan struct{}), &s.rest
	if ahead {
		line = &s.ahead
	}
	*line = append(*line, granted)
	s.mu.Unlock()
	select {
	case <-granted:
		return true
	case <-interrupt:
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	at := slices.Index(*line, granted)
	if at >= 0 {
		*line = slices.Delete(*line, at, at+1)
	}
	return at < 0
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
	for _, line := range [...]*[]chan struct{}{&s.ahead, &s.rest} {
		if s.free >= 0 && len(*line) > 0 {
			close((*line)[0])
			*line = (*line)[1:]
			return
		}
	}
	s.free++
}

// permit is a try's right to a slot. The try has the slot while it runs, except while it waits
// in nested calls. A nil permit is that of a try outside any worker, and has nothing to lend.
type permit struct {
	mu    sync.Mutex
	slots *slots
	has   bool
	// loans counts the nested calls under way. While there is one, has is false.
	loans int
	ended bool
}

// acquire gets a slot, unless the permit has one. It is called before the try begins.
func (p *permit) acquire(from *slots, ahead bool, interrupt <-chan struct{}) bool {
	p.slots = from
	p.has = p.has || from.acquire(ahead, interrupt)
	return p.has
}

// release ends the permit, and frees its slot.
func (p *permit) release() {
	if p.end() {
		p.slots.release()
	}
}

// end reports whether the permit had its slot, which is then the caller's to free.
func (p *permit) end() (had bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	had, p.has, p.ended = p.has, false, true
	return had
}

// lend gives up the slot for a nested call, whose permit is to. If the call needs a slot of the same queue, it is handed this one.
func (p *permit) lend(to *permit, needs *slots) {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	switch p.loans++; {
	case p.has && p.slots == needs:
		to.slots, to.has = needs, true
	case p.has:
		p.slots.release()
	}
	p.has = false
}

// reclaim ends the permit of a nested call, which may be nil. After the last of them, it waits
// for a slot again. If interrupt closes first, it goes on over the limit, since a call must return by its deadline.
func (p *permit) reclaim(from *permit, interrupt <-chan struct{}) {
	got := from != nil && from.end()
	if got && (p == nil || p.slots != from.slots) {
		from.slots.release()
		got = false
	}
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	// The loan lasts through this wait. So the permit cannot get a slot meanwhile, which would be the one that is waited for.
	if p.loans == 1 && !p.ended && !got {
		p.mu.Unlock()
		if got = true; !p.slots.acquire(true, interrupt) {
			p.slots.overdraw()
		}
		p.mu.Lock()
	}
	p.loans--
	if p.has = got && p.loans == 0 && !p.ended; got && !p.has {
		p.slots.release()
	}
}
