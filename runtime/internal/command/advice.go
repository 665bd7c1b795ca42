package command

import (
	"errors"
	"time"
)

// PermanentError is a method's advice that no retry can mend its error.
type PermanentError struct{ Err error }

func (e PermanentError) Error() string { return e.Err.Error() }
func (e PermanentError) Unwrap() error { return e.Err }

// RetryAfterError is a method's advice on when to try again.
type RetryAfterError struct {
	Err  error
	Wait time.Duration
}

func (e RetryAfterError) Error() string { return e.Err.Error() }
func (e RetryAfterError) Unwrap() error { return e.Err }

// WithoutAdvice returns the error of an inline call for its caller. The advice in it was about that
// call, and would not have come through a queue. An error that has none is returned as it is.
func WithoutAdvice(err error) error {
	if errors.As(err, new(PermanentError)) || errors.As(err, new(RetryAfterError)) {
		return unadvised{err}
	}
	return err
}

// unadvised matches all that its error does, but for the advice. With Unwrap, it could not hide that.
type unadvised struct{ error }

func (e unadvised) Is(target error) bool { return errors.Is(e.error, target) }

func (e unadvised) As(target any) bool {
	switch target.(type) {
	case *PermanentError, *RetryAfterError:
		return false
	}
	return errors.As(e.error, target)
}
