package gather

import (
	"math/bits"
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

// Patience returns how often running both halves may fail before that is an outage. A thorough search goes on for long
// enough to try single calls, so that many bad ones cannot take the good ones with them.
func Patience(calls int, isThorough bool) int {
	if isThorough {
		return bits.Len(uint(calls)) + 2
	}
	return 2
}

// Halve follows a run of several calls that has not passed. It tries their halves, and those of each half that does not
// pass, down to single calls. It reports true if it has given up, since both halves have failed so often running.
func Halve[T any](calls []T, patience int, try func([]T) Verdict) (isOutage bool) {
	suspects, bothFailed := [][]T{calls}, 0
	for len(suspects) > 0 && bothFailed < patience {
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
			bothFailed = 0
		case verdicts[0] == Failed && verdicts[1] == Failed:
			bothFailed++
		}
	}
	return len(suspects) > 0
}
