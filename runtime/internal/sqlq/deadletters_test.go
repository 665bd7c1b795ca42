package sqlq

import (
	"fmt"
	"testing"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

func TestFiltersNumberTheirParametersAndShareNone(t *testing.T) {
	both := match("t", driver.Match{ID: "i", Command: "c"})
	for _, test := range []struct {
		filter filter
		want   string
	}{
		{match("t", driver.Match{}), "topic = $1 [t]"},
		{match("t", driver.Match{Command: "c"}), "topic = $1 AND command = $2 [t c]"},
		{both.and("seq = $%d", "x"), "topic = $1 AND command = $2 AND id = $3 AND seq = $4 [t c i x]"},
		{both.and("due = $%d", "y"), "topic = $1 AND command = $2 AND id = $3 AND due = $4 [t c i y]"},
		{
			match("t", driver.Match{}).and("(due, seq) > ($%d, $%d)", "x", "y"),
			"topic = $1 AND (due, seq) > ($2, $3) [t x y]",
		},
	} {
		if got := fmt.Sprintf("%s %s", test.filter.where, test.filter.args); got != test.want {
			t.Errorf("got %s, want %s", got, test.want)
		}
	}
}
