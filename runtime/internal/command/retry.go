package command

import (
	"errors"
	"time"
)

// PermanentError marks an error that no retry can mend.
type PermanentError struct{ Err error }

func (e PermanentError) Error() string { return e.Err.Error() }
func (e PermanentError) Unwrap() error { return e.Err }

// RetryAfterError marks an error with the wait until the next try.
type RetryAfterError struct {
	Err  error
	Wait time.Duration
}

func (e RetryAfterError) Error() string { return e.Err.Error() }
func (e RetryAfterError) Unwrap() error { return e.Err }

// WithoutRetryMarks returns the error of an inline call for its caller. The two marks above were about
// that call, and would not have come through a queue. An error that has neither is returned as it is.
func WithoutRetryMarks(err error) error {
	if errors.As(err, new(PermanentError)) || errors.As(err, new(RetryAfterError)) {
		return unmarked{err}
	}
	return err
}

// unmarked matches all that its error does, but for the marks. With Unwrap, it could not hide them.
type unmarked struct{ error }

func (e unmarked) Is(target error) bool { return errors.Is(e.error, target) }

func (e unmarked) As(target any) bool {
	switch target.(type) {
	case *PermanentError, *RetryAfterError:
		return false
	}
	return errors.As(e.error, target)
}
