package wire

import (
	"slices"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"
)

// maxPattern bounds the part of an error by which dead letters are grouped.
const maxPattern = 300

// Cause is what the dead letters of one group have in common.
type Cause struct{ Command, Reason, Pattern string }

// ID names a cause. It is never stored.
func (c Cause) ID() string {
	return Digest([]byte(c.Command + "\x00" + c.Reason + "\x00" + c.Pattern))[:16]
}

// CauseOf returns that of a dead letter. Its pattern is the error's first line, without the words that
// are likely to differ from one command to the next: those with a digit or an @, unless they are a status code.
func CauseOf(md message.Metadata) Cause {
	death := ShownDeath(md)
	text, _, _ := strings.Cut(death.ErrorWithoutArguments(), "\n")
	words, isCode := strings.Fields(Cut(text, maxPattern)), false
	for i, word := range words {
		if !isCode && strings.ContainsAny(word, "0123456789@") {
			words[i] = "…" + word[len(strings.TrimRight(word, ":,;")):]
		}
		isCode = slices.Contains([]string{"status", "code", "http", "sqlstate"},
			strings.ToLower(strings.Trim(word, "(:")))
	}
	return Cause{md[Command], death.Reason, strings.Join(words, " ")}
}
