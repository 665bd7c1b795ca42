package flow

import (
	"testing"

	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// setAside has the workers that wait for each level. One that is freed goes to the lowest.
type setAside [wire.Levels]int

func (*setAside) Want([wire.Levels]int) {}
func (s *setAside) Free(n int)          { s[wire.Low] += n }

func (s *setAside) Take(l wire.Level) bool {
	if s[l] == 0 {
		return false
	}
	s[l]--
	return true
}

func TestARoundThatIsTriedAgainKeepsItsWorkersFromLowerLevels(t *testing.T) {
	workers := &setAside{wire.High: 2}
	held := holdWorkers(workers, workers.Take)
	held.take(wire.High)
	held.take(wire.High)
	held.undo()
	if !held.take(wire.High) || workers[wire.Low] != 0 {
		t.Errorf("the second try got no worker, or some are set aside: %v", *workers)
	}
	if taken, spare := held.end(); taken != 1 || spare != 1 {
		t.Errorf("it has taken %d, and has %d to spare", taken, spare)
	}
}
