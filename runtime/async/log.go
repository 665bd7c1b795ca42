package async

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"

	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// log writes the one line of a failure.
func (j *job) log(level slog.Level, text string, err error, more ...slog.Attr) {
	attrs := append([]slog.Attr{
		slog.String("command", wire.Cut(j.head.Command, wire.MaxID)),
		slog.String("id", wire.Cut(j.msg.UUID, wire.MaxID)),
		slog.Int("attempt", j.head.Attempt),
		slog.String("error", wire.Cut(hidePasswords(errorText(err)), wire.MaxError)),
		slog.String("queue", j.topic),
	}, more...)
	j.cfg.Logger.LogAttrs(j.msg.Context(), level, text, attrs...)
}

// logFailure tells of an error that leaves no dead letter, and so is the only place for a panic's stack.
func (j *job) logFailure(text string, err error) {
	var more []slog.Attr
	if p, ok := errors.AsType[*panicError](err); ok {
		more = append(more, slog.String("stack", p.stack))
	}
	j.log(slog.LevelError, text, err, more...)
}

// reportLostSend tells of an error that a besteffort method cannot return.
func (b *Bus) reportLostSend(ctx context.Context, command string, err error) {
	cfg := Config{Logger: slog.Default()}
	if b != nil && b.core != nil {
		cfg = b.cfg
	}
	cfg.Logger.ErrorContext(ctx, "async: best-effort send failed", "command", command, "error", err.Error())
	if cfg.OnSendError != nil {
		cfg.OnSendError(ctx, command, err)
	}
}

// errorText survives an Error method that panics, as one on a nil pointer may.
func errorText(err error) string { return fmt.Sprint(err) }

var urlPassword = regexp.MustCompile(`(://[^\s/:@]*:)[^\s/]*@`)

func hidePasswords(text string) string { return urlPassword.ReplaceAllString(text, "${1}xxxxx@") }

type redactedError struct{ error }

func (e redactedError) Error() string { return hidePasswords(errorText(e.error)) }
func (e redactedError) Unwrap() error { return e.error }

// redact hides the password of any URL in the text of a backend's error.
func redact(err error) error {
	if err == nil {
		return nil
	}
	return redactedError{err}
}
