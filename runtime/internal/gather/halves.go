package gather

import (
	"math/rand/v2"
	"slices"
)

// Verdict is what a run says of its calls.
type Verdict int

const (
	// Passed says that the method has worked.
	Passed Verdict = iota
	// Failed says that the method has returned an error.
	Failed
	// Unclear says that the method has not run, because of one of the calls.
	Unclear
	// Void says that none of them was left to run.
	Void
	// Stop says that no more runs are to be made.
	Stop
)

// Care says when a search may take its failures for an outage.
type Care int

const (
	// Quick gives up once both halves have failed twice running.
	Quick Care = iota
	// Thorough then goes on if any run has passed, or if one of some single calls does.
	Thorough
	// Complete never gives up.
	Complete
)

const patience, maxProbes = 2, 16

// Halve follows a run of several calls that has not passed. It tries their halves, and those of each half that does not
// pass, down to single calls. It reports true if it has given up.
func Halve[T any](calls []T, care func() Care, try func([]T) Verdict) (isOutage bool) {
	suspects, bothFailed, hasPassed := [][]T{calls}, 0, false
	for len(suspects) > 0 {
		if bothFailed >= patience && care() == Quick {
			return true
		}
		if bothFailed >= patience && care() == Thorough && !hasPassed {
			if verdict := probe(slices.Concat(suspects...), try); verdict != Passed {
				return verdict != Stop
			}
			hasPassed = true
		}
		whole := suspects[len(suspects)-1]
		suspects = suspects[:len(suspects)-1]
		var verdicts []Verdict
		for _, half := range [][]T{whole[:len(whole)/2], whole[len(whole)/2:]} {
			verdict := try(half)
			if verdict == Stop {
				return false
			}
			if (verdict == Failed || verdict == Unclear) && len(half) > 1 {
				suspects = append(suspects, half)
			}
			verdicts = append(verdicts, verdict)
		}
		switch {
		case slices.Contains(verdicts, Passed):
			bothFailed, hasPassed = 0, true
		case verdicts[0] == Failed && verdicts[1] == Failed:
			bothFailed++
		}
	}
	return false
}

// probe tries single calls until one passes. It takes one by chance from each stretch, so that neither a cluster of bad
// calls nor a regular pattern can hide the good ones.
func probe[T any](calls []T, try func([]T) Verdict) Verdict {
	probes := min(len(calls), maxProbes)
	chance := rand.New(rand.NewPCG(uint64(len(calls)), 0))
	for i := range probes {
		stretch := calls[i*len(calls)/probes : (i+1)*len(calls)/probes]
		chosen := chance.IntN(len(stretch))
		if verdict := try(stretch[chosen : chosen+1]); verdict == Passed || verdict == Stop {
			return verdict
		}
	}
	return Failed
}
