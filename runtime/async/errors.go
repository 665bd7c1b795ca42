package async

import (
	"errors"
	"fmt"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

var (
	// ErrMayRun matches the error of a call whose command may have been queued,
	// and so may run or have run. The error is a [*MayRunError]. After any other
	// error from [Send], nothing was queued.
	ErrMayRun = errors.New("the command may still run")
	// ErrClosed matches the error of an operation on a closed bus.
	ErrClosed = errors.New("the bus is closed")
	// ErrNotFound matches the error for a tracking number that is unknown, expired or of another command.
	ErrNotFound = errors.New("no such tracking number")
	// ErrKeyReused matches the error of a call whose [Dedupe] key belongs to a different call.
	ErrKeyReused = errors.New("the dedupe key is in use")
	// ErrLeaseLost is the [context.Cause] of a method's context that was cancelled since its worker
	// could not keep the command, as when it cannot reach the backend. Another worker will run it.
	ErrLeaseLost = driver.ErrLeaseLost
	// ErrTimerBusy matches the error of [Bus.FireTimer] while the timer's last tick is unfinished.
	ErrTimerBusy = errors.New("its last tick is unfinished")
)

// MayRunError is the error that matches [ErrMayRun].
type MayRunError struct {
	// ID is the command's tracking number.
	ID string
	// Err is why the outcome is unknown.
	Err error
}

func (e *MayRunError) Error() string {
	return fmt.Sprintf("%v; %v, as %s", e.Err, ErrMayRun, e.ID)
}

// Unwrap returns [ErrMayRun] and the cause.
func (e *MayRunError) Unwrap() []error { return []error{ErrMayRun, e.Err} }

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

// Permanent marks a method's error as one that no retry can mend, so the
// command becomes a dead letter at once. Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanentError{err}
}

type retryAfterError struct {
	error
	wait time.Duration
}

func (e retryAfterError) Unwrap() error { return e.error }

// RetryAfter marks a method's error so that the next try comes after wait,
// in place of [Config.Backoff]. The failed try still counts as an attempt.
// RetryAfter(nil, wait) is nil.
func RetryAfter(err error, wait time.Duration) error {
	if err == nil {
		return nil
	}
	return retryAfterError{err, wait}
}

// storeError is a try that the store kept from starting, or whose commit is in doubt. It spends no attempt.
type storeError struct{ error }

func (e storeError) Unwrap() error { return e.error }

func needsStore(what string) error {
	return errors.New(what + " needs a store; set Config.Store, or use the SQLite or PostgreSQL backend")
}

// panicError is a recovered panic.
type panicError struct {
	text  string
	stack string
}

func (e *panicError) Error() string { return e.text }
