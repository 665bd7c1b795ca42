package flow

import (
	"sync"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// maxHold is how long a round may keep workers from the queue's other commands.
const maxHold = time.Second

// heldWorkers are those that one round has taken.
// It lets go of them if the store is slow, since a broker's commands do not need that.
type heldWorkers struct {
	workers Workers
	from    func(wire.Level) bool
	timer   *time.Timer

	mu sync.Mutex
	// spare are those that an earlier try of the round has taken.
	taken, spare int
	ended        bool
}

func holdWorkers(workers Workers, from func(wire.Level) bool) *heldWorkers {
	h := &heldWorkers{workers: workers, from: from}
	h.timer = time.AfterFunc(maxHold, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		if !h.ended {
			workers.Want([wire.Levels]int{})
			h.free()
		}
	})
	return h
}

func (h *heldWorkers) take(l wire.Level) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.spare > 0:
		h.spare--
	case !h.from(l):
		return false
	}
	h.taken++
	return true
}

// undo keeps them for the round's next try. A worker that was freed would be set aside for a lower level.
func (h *heldWorkers) undo() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.spare += h.taken
	h.taken = 0
}

func (h *heldWorkers) free() {
	h.workers.Free(h.taken + h.spare)
	h.taken, h.spare = 0, 0
}

// end returns how many it still has, which are then the caller's.
func (h *heldWorkers) end() (taken, spare int) {
	h.timer.Stop()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ended = true
	return h.taken, h.spare
}
