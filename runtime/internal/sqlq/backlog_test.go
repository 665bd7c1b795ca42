package sqlq

import (
	"fmt"
	"testing"
)

func TestFiltersNumberTheirParametersAndShareNone(t *testing.T) {
	topic := filter{}.and("topic = $%d", "t")
	both := topic.and("command = $%d", "c").and("id = $%d", "i")
	for _, test := range []struct {
		filter filter
		want   string
	}{
		{topic, "topic = $1 [t]"},
		{both.and("seq = $%d", "x"), "topic = $1 AND command = $2 AND id = $3 AND seq = $4 [t c i x]"},
		{both.and("due = $%d", "y"), "topic = $1 AND command = $2 AND id = $3 AND due = $4 [t c i y]"},
		{topic.and("(due, seq) > ($%d, $%d)", "x", "y"), "topic = $1 AND (due, seq) > ($2, $3) [t x y]"},
	} {
		if got := fmt.Sprintf("%s %s", test.filter.where, test.filter.args); got != test.want {
			t.Errorf("got %s, want %s", got, test.want)
		}
	}
}
