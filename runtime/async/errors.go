package async

import (
	"errors"
	"fmt"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/backlog"
	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/dedupe"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/outcomes"
	"github.com/asyncgen/asyncgen/runtime/internal/schedules"
)

var (
	// ErrMayRun matches the error of a call whose command may have been queued,
	// and so may run or have run. The error is a [*MayRunError]. After any other
	// error from [Send], nothing was queued.
	ErrMayRun = errors.New("the command may still run")
	// ErrClosed matches the error of an operation on a closed bus.
	ErrClosed = errors.New("the bus is closed")
	// ErrTooLarge matches the error of a call whose message is over a limit of size, such as
	// [Config.MaxPayload] or one that the backend's server has made known. Nothing was queued.
	ErrTooLarge = driver.ErrTooLarge
	// ErrNotFound matches the error for a tracking number that is unknown, expired or of another command.
	ErrNotFound = outcomes.ErrNotFound
	// ErrKeyReused matches the error of a call whose [Dedupe] key belongs to a different call.
	ErrKeyReused = dedupe.ErrKeyReused
	// ErrLeaseLost is the [context.Cause] of a method's context that was cancelled since its worker
	// could not keep the command, as when it cannot reach the backend. Another worker will run it.
	ErrLeaseLost = driver.ErrLeaseLost
	// ErrCancelled matches the error of a cancelled command, which its ticket, its callback and a caller that waits all
	// get. It is also the [context.Cause] of the method's context, if the command was running.
	ErrCancelled = driver.ErrCancelled
	// ErrExpired matches the error of a command that has not started in time, or of a signal that no workflow has taken
	// in time. The ticket, the callback and a caller that waits all get it.
	ErrExpired = errors.New("the command has expired")
	// ErrFinished matches the error of [Ticket.Cancel] for a command whose state is final.
	ErrFinished = backlog.ErrFinished
	// ErrTimerBusy matches the error of [Bus.FireTimer] while the timer's last tick is unfinished.
	ErrTimerBusy = schedules.ErrBusy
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

// exported turns the internal error for a command that may have been queued into ours.
func exported(err error) error {
	if mayRun, ok := errors.AsType[*command.MayRunError](err); ok {
		return &MayRunError{ID: mayRun.ID, Err: mayRun.Err}
	}
	return err
}

// Permanent marks a method's error as one that no retry can mend, so the command becomes a dead letter at once.
// Permanent(nil) is nil.
//
// Permanent, [RetryAfter] and [Snooze] apply only to the command whose method returns them, and not to a command that
// has called it.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return command.PermanentError{Err: err}
}

// RetryAfter marks a method's error so that the next try comes after wait,
// in place of the mark's backoff= or [Config.Backoff]. The failed try still counts as an attempt.
// RetryAfter(nil, wait) is nil.
func RetryAfter(err error, wait time.Duration) error {
	if err == nil {
		return nil
	}
	return command.RetryAfterError{Err: err, Wait: wait}
}

// Snooze returns the error with which a method asks to be run again after wait, with no attempt spent. A tx method is
// rolled back. In an inline call, or where the wait would pass the deadline of a waiting caller, the error counts as a
// failure.
func Snooze(wait time.Duration) error { return command.SnoozeError{Wait: wait} }

// SnoozeAll is like [Snooze], and also holds back for wait every command that shares the rate of the method's command,
// or else its limit, under the same key. After the wait, one command is tried alone. The others follow unless that
// command returns SnoozeAll too.
//
// If the mark has neither rate= nor limit=, the error counts as a failure, and says why.
func SnoozeAll(wait time.Duration) error { return command.SnoozeError{Wait: wait, All: true} }
