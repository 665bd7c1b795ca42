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

// SnoozeError asks for another try after a wait, with no attempt spent.
type SnoozeError struct {
	Wait time.Duration
	// All also holds back the commands that share its rate, or else its limit.
	All bool
}

func (e SnoozeError) Error() string { return "the method snoozed for " + e.Wait.String() }

// WithoutRetryMarks returns the error of an inline call for its caller. The marks above were about
// that call, and would not have come through a queue. An error that has none is returned as it is.
func WithoutRetryMarks(err error) error {
	if errors.As(err, new(PermanentError)) || errors.As(err, new(RetryAfterError)) || errors.As(err, new(SnoozeError)) {
		return unmarked{err}
	}
	return err
}

// unmarked matches all that its error does, but for the marks. With Unwrap, it could not hide them.
type unmarked struct{ error }

func (e unmarked) Is(target error) bool { return errors.Is(e.error, target) }

func (e unmarked) As(target any) bool {
	switch target.(type) {
	case *PermanentError, *RetryAfterError, *SnoozeError:
		return false
	}
	return errors.As(e.error, target)
}
