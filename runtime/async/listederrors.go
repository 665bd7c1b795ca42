package async

import (
	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/guard"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// KnownError is an entry of a command's errors= list. Generated code makes them.
type KnownError struct {
	listed command.ListedError
}

// ErrorValue lists a sentinel error under a name that is stable on the wire.
func ErrorValue(name string, sentinel error) KnownError {
	return KnownError{command.ListValue(name, sentinel)}
}

// ErrorType lists the error type E under a name that is stable on the wire.
func ErrorType[E error](name string) KnownError { return KnownError{command.ListType[E](name)} }

// RemoteError is an error that a method returned through the queue. It wraps
// those of the command's listed errors that the original matched.
type RemoteError struct {
	// Text is the original's text.
	Text   string
	listed []error
}

func (e *RemoteError) Error() string { return e.Text }

// Unwrap returns the listed errors that the original matched.
func (e *RemoteError) Unwrap() []error { return e.listed }

// remoteError is nil without a failure.
func remoteError(s *command.Spec, failure *wire.Failure) error {
	if failure == nil {
		return nil
	}
	if failure.Cancelled {
		return ErrCancelled
	}
	if failure.Expired {
		return ErrExpired
	}
	text, listed := s.DecodeError(failure)
	// A listed error that was returned bare comes back bare, for callers that compare with ==.
	if len(listed) == 1 && guard.Text(listed[0]) == text {
		return listed[0]
	}
	return &RemoteError{Text: text, listed: listed}
}
