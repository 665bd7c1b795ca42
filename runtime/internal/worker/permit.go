package worker

import (
	"context"
	"sync"

	"github.com/asyncgen/asyncgen/runtime/internal/scheduler"
)

// permit is a try's right to a slot. The try has the slot while it runs, except while it waits
// in nested calls. A nil permit is that of a try outside any worker, and has nothing to lend.
type permit struct {
	mu    sync.Mutex
	slots *scheduler.Slots
	has   bool
	// loans counts the nested calls under way. While there is one, has is false.
	loans int
	ended bool
}

// acquire gets a slot, unless the permit has one. It is called before the try begins.
func (p *permit) acquire(ctx context.Context, from *scheduler.Slots, ahead bool) bool {
	p.slots = from
	p.has = p.has || from.Acquire(ctx, ahead)
	return p.has
}

// yield frees any slot of a permit whose try has not begun.
func (p *permit) yield() {
	if p.has {
		p.has = false
		p.slots.Release()
	}
}

// release ends the permit, and frees its slot.
func (p *permit) release() {
	if p.end() {
		p.slots.Release()
	}
}

// end reports whether the permit had its slot, which is then the caller's to free.
func (p *permit) end() (had bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	had, p.has, p.ended = p.has, false, true
	return had
}

// lend gives up the slot for a nested call, whose permit is to.
// If the call needs a slot of the same queue, it is handed this one.
func (p *permit) lend(to *permit, needs *scheduler.Slots) {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.loans++
	switch {
	case p.has && p.slots == needs:
		to.slots, to.has = needs, true
	case p.has:
		p.slots.Release()
	}
	p.has = false
}

// reclaim ends the permit of a nested call, which may be nil. After the last of them, it waits
// for a slot again. If ctx ends first, it goes on over the limit, since a call must return by its deadline.
func (p *permit) reclaim(ctx context.Context, from *permit) {
	got := from != nil && from.end()
	if got && (p == nil || p.slots != from.slots) {
		from.slots.Release()
		got = false
	}
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	// The loan lasts through this wait.
	// So the permit cannot get a slot meanwhile, which would be the one that is waited for.
	if p.loans == 1 && !p.ended && !got {
		p.mu.Unlock()
		if got = true; !p.slots.Acquire(ctx, true) {
			p.slots.Overdraw()
		}
		p.mu.Lock()
	}
	p.loans--
	if p.has = got && p.loans == 0 && !p.ended; got && !p.has {
		p.slots.Release()
	}
}
