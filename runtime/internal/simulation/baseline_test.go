package simulation

import (
	"slices"
	"strings"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// The rules of storage.
//
//  19. Once all has ended and expired, the store has only the records of the service's controls and of its digest key.
//  20. On a store alone, the mark that a tx command is done goes with its row, unless it was in a crash or replayed.

const (
	// reminded is longer than any reminder waits, and forgotten longer than anything is kept.
	reminded  = 8 * 24 * time.Hour
	forgotten = 400 * 24 * time.Hour
)

// checkBaseline has those rules and rule 13. No process runs while the days pass, since each has timers of a second.
func (w *world) checkBaseline() {
	w.checkDoneMarks()
	w.killAll()
	w.pass(w.model.gatesKeep())
	for _, left := range w.memory.Contents() {
		key, isGate := strings.CutPrefix(left, "gate ")
		if isGate && !slices.Contains(w.model.orphaned, key) {
			w.model.violate("the %s is left after all commands have ended", left)
		}
	}
	if w.many || w.hasWorkflows {
		w.pass(max(reminded, expired))
		for slot := range w.live {
			w.start(slot)
		}
		w.calm()
		w.killAll()
	}
	w.pass(forgotten)
	for _, left := range w.memory.Contents() {
		if left != "record "+wire.ControlKey(queue) && left != "record "+wire.DigestKeyKey(queue) {
			w.model.violate("the %s is left after all has expired", left)
		}
	}
}

func (w *world) checkDoneMarks() {
	for _, c := range w.model.commands {
		if w.wiring != storeOnly || !c.tx || c.copies > 0 || c.deletedByHand {
			continue
		}
		mark, _ := w.memory.Get(w.t.Context(), wire.DoneKey(queue, c.id))
		if mark.Version > 0 {
			w.model.violate("#%d has left the mark that it is done, though it cannot come again", c.n)
		}
	}
}
