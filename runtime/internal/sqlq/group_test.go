package sqlq

import (
	"fmt"
	"slices"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

func TestHowWaitingCallsAreGrouped(t *testing.T) {
	sets := func(keys ...string) (w work) {
		for _, key := range keys {
			w.Set = append(w.Set, driver.Record{Key: key})
		}
		return w
	}
	half := make([]byte, maxGroupBytes/2)
	inserts := work{Write: driver.Write{Put: []driver.Envelope{{Message: message.NewMessage("", half)}}}}
	writes := work{Write: driver.Write{Set: []driver.Record{{Value: half}}}}
	large := work{Write: driver.Write{Put: slices.Repeat(inserts.Put, 3)}}
	for name, test := range map[string]struct {
		waiting []work
		want    string
	}{
		"other keys":                   {[]work{sets("a"), sets("b"), {}}, "[[0 1 2]]"},
		"a key takes turns":            {[]work{sets("a"), sets("b", "a"), sets("c"), sets("a")}, "[[0 2] [1] [3]]"},
		"a call that waits has no key": {[]work{sets("a"), sets("a", "b"), sets("b")}, "[[0 2] [1]]"},
		"bytes":                        {[]work{inserts, writes, {}, inserts}, "[[0 1] [2 3]]"},
		"one call over the limit":      {[]work{large, {}}, "[[0] [1]]"},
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
