package sqlq

import "time"

const (
	// A committer waits for the callers of a group of at least minRegulars, for a third of the time that their commit
	// took, and at most maxRegularsWait.
	minRegulars     = 4
	maxRegularsWait = 2 * time.Millisecond
	// After a wait in vain, so many commits go without one.
	regularsPause = 16
)

// regulars are callers that call again as soon as they have their answers. Unless a committer waits a moment for them,
// they fall into two groups that take turns, and each call waits for two commits.
type regulars struct {
	// expected is how many calls the next group is likely to get within wait, or 0.
	expected int
	wait     time.Duration
	pause    int
}

// expect follows a commit that has taken so long. So many calls are answered, and so many others waiting.
func (r *regulars) expect(answered, waiting int, took time.Duration) {
	r.expected = 0
	switch {
	case r.pause > 0:
		r.pause--
	case answered >= minRegulars:
		r.expected = waiting + answered - answered/8
		r.wait = min(took/3, maxRegularsWait)
	}
}

// await returns when count gives the expected number, or that has taken too long. arrived tells of each call.
func (r *regulars) await(count func() int, arrived signal) {
	expected := r.expected
	r.expected = 0
	if count() >= expected {
		return
	}
	timeout := time.After(r.wait)
	for count() < expected {
		select {
		case <-arrived:
		case <-timeout:
			r.pause = regularsPause
			return
		}
	}
}
