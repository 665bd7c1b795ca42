package wire

import "testing"

func TestCutGivesValidTextWithinTheLimit(t *testing.T) {
	for _, test := range []struct {
		text  string
		limit int
		want  string
	}{
		{"abcdef", 6, "abcdef"},
		{"abcdefg", 6, "abc…"},
		{"éééé", 6, "é…"},
		{"a\xffb", 6, "a\uFFFDb"},
		// The replacement is longer than the byte that it stands for.
		{"abcde\xff", 6, "abc…"},
		{"abcd", 3, "…"},
	} {
		if got := Cut(test.text, test.limit); got != test.want {
			t.Errorf("Cut(%q, %d) = %q, want %q", test.text, test.limit, got, test.want)
		}
	}
}
