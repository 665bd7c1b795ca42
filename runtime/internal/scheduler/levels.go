package scheduler

import "github.com/asyncgen/asyncgen/runtime/internal/wire"

// maxPassed is how often in a row a level may be passed over. Two levels may reach that together, and
// commands do not start in quite the order in which they were chosen, so this keeps each within one start in 16.
const maxPassed = 12

// Passed counts, for each level, how often in a row a better one was served while it waited.
type Passed [wire.Levels]int

// IsOwed reports a level whose turn it is, whatever else waits.
func (p *Passed) IsOwed(l wire.Level) bool { return p[l] >= maxPassed }

// Next returns the level to serve among those that wait, of which there is at least one.
func (p *Passed) Next(waiting [wire.Levels]bool) (next wire.Level) {
	for l := wire.Low; l >= wire.High; l-- {
		if waiting[l] {
			if next = l; p.IsOwed(l) {
				break
			}
		}
	}
	return next
}

// Served counts a start of one level, while others wait.
func (p *Passed) Served(served wire.Level, waiting [wire.Levels]bool) {
	for l := range wire.Levels {
		if !waiting[l] || l == served {
			p[l] = 0
		} else if l > served {
			p[l]++
		}
	}
}
