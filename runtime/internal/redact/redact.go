// Package redact hides the passwords of URLs in errors, which are logged and stored.
package redact

import (
	"regexp"

	"github.com/asyncgen/asyncgen/runtime/internal/guard"
)

var urlPassword = regexp.MustCompile(`(://[^\s/:@]*:)[^\s/]*@`)

// Text hides the password of any URL in text.
func Text(text string) string { return urlPassword.ReplaceAllString(text, "${1}xxxxx@") }

type redacted struct{ error }

func (e redacted) Error() string { return Text(guard.Text(e.error)) }
func (e redacted) Unwrap() error { return e.error }

// Error does the same for the text of err, which may be nil.
func Error(err error) error {
	if err == nil {
		return nil
	}
	return redacted{err}
}
