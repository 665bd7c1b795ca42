package sqlq

import (
	"fmt"
	"slices"
	"testing"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

func TestHowWaitingCallsAreGrouped(t *testing.T) {
	sets := func(keys ...string) (w work) {
		for _, key := range keys {
			w.set = append(w.set, driver.Record{Key: key})
		}
		return w
	}
	half := make([]byte, maxGroupBytes/2)
	inserts, writes := work{insert: []Row{{Payload: half}}}, work{set: []driver.Record{{Value: half}}}
	for name, test := range map[string]struct {
		waiting []work
		want    string
	}{
		"other keys":                   {[]work{sets("a"), sets("b"), {}}, "[[0 1 2]]"},
		"a key takes turns":            {[]work{sets("a"), sets("b", "a"), sets("c"), sets("a")}, "[[0 2] [1] [3]]"},
		"a call that waits has no key": {[]work{sets("a"), sets("a", "b"), sets("b")}, "[[0 2] [1]]"},
		"bytes":                        {[]work{inserts, writes, {}, inserts}, "[[0 1] [2 3]]"},
		"one call over the limit":      {[]work{{insert: slices.Repeat(inserts.insert, 3)}, {}}, "[[0] [1]]"},
	} {
		if got := fmt.Sprint(groupsOf(test.waiting)); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
	if got := groupsOf(make([]work, maxGroup+1)); len(got) != 2 || !slices.Equal(got[1], []int{maxGroup}) {
		t.Errorf("one call too many gave %d groups", len(got))
	}
}

// groupsOf returns the indexes of the calls in each commit.
func groupsOf(waiting []work) (groups [][]int) {
	l, indexes := new(committer), map[*request]int{}
	for i, w := range waiting {
		l.waiting = append(l.waiting, &request{work: w})
		indexes[l.waiting[i]] = i
	}
	for len(l.waiting) > 0 && len(groups) < len(waiting) {
		group, _ := l.take()
		var members []int
		for _, r := range group {
			members = append(members, indexes[r])
		}
		groups = append(groups, members)
	}
	return groups
}

func TestLockedRowsAreSetAsideAsWhatTheyWere(t *testing.T) {
	w := work{acks: []Lease{{1, 11}, {2, 12}}, nacks: []Lease{{3, 13}, {4, 14}}}
	// The last token is a neighbour's in the group.
	locked := w.stillLocked(attempt{locked: []int64{12, 13, 99}})
	if got := fmt.Sprint(w.acks, w.nacks, locked.acks, locked.nacks); got != "[{1 11}] [{4 14}] [{2 12}] [{3 13}]" {
		t.Errorf("got %s", got)
	}
}
