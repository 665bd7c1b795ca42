package directive

import (
	"regexp"
	"strings"

	"github.com/asyncgen/asyncgen/internal/suggest"
)

// lookalike splits a comment into leading spaces, two joined words, and the rest.
var lookalike = regexp.MustCompile(
	`^(?://+|/\*+)([\s\p{Zs}]*)[@+#]?(?:go:)?(\pL+)(\s*[:：]+\s*|[-_.;=/ ]?)(\pL*)((?s).*?)(?:\*+/)?$`)

// NearMiss reports whether a comment that is no mark was meant as one. A
// sentence that only mentions the directive was not.
func NearMiss(comment string) bool {
	m := lookalike.FindStringSubmatch(comment)
	if m == nil || Is(comment) {
		return false
	}
	indent, first, joint, second, rest := m[1], m[2], m[3], m[4], m[5]
	distance := suggest.Distance(first+second, "asynccommand")
	colon := strings.ContainsAny(joint, ":：")
	ours := strings.EqualFold(first, "async") || strings.EqualFold(first, "asyncgen")
	if indent == "" && colon && (ours && strings.TrimSpace(joint) == joint || distance <= 2) {
		// It has the form of a directive, which prose does not.
		return true
	}
	return (colon || indent == "") && (distance <= 1 || ours && strings.EqualFold(second, "command")) &&
		startsWithOption(rest)
}

// startsWithOption also holds for no text at all.
func startsWithOption(text string) bool {
	words := strings.Fields(text)
	if len(words) == 0 || words[0] == "//" {
		return true
	}
	name, _, hasValue := strings.Cut(words[0], "=")
	if hasValue {
		return name != ""
	}
	// "wait" may begin a sentence, so a flag counts only if no plain word follows.
	return suggest.Distance(name, suggest.Nearest(name, optionNames())) <= 1 &&
		startsWithOption(strings.Join(words[1:], " "))
}
