package worker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/guard"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
	"github.com/asyncgen/asyncgen/runtime/internal/workflow"
)

// result is how a run ended. It is plain data, so deciding on it calls none of the user's code.
type result struct {
	kind kind
	// text is the error's, and stack that of a panic. detail may quote the arguments, so it is never logged.
	text, stack, detail string
	// snoozesAll says that the method has returned SnoozeAll.
	permanent, snoozesAll bool
	// untold says that the transaction which has committed has left the callback to the settlement.
	untold bool
	// wait is the time until the next try, if waitSet.
	// For the kind locked, it is how long the lock has been held, and for runsElsewhere how long a lease lasts.
	wait    time.Duration
	waitSet bool
	// aside is set for the kind putAside. givesUp says that a cancelled workflow is not to be tried again.
	aside   *workflow.Aside
	givesUp bool
	// hasSetProgress says that the method has called SetProgress.
	hasSetProgress bool
	// reply has the error, and the method's result if anyone wants that.
	reply wire.Reply
	// err is the error itself, for telemetry and for the caller of an inline command.
	err error
}

type kind int

// The method, or middleware in its place, has returned:
const (
	failed kind = iota + 1
	succeeded
	// rejected is a listed error.
	rejected
	// snoozed asks for another try, after wait.
	snoozed
	// putAside is a workflow that waits or was stopped, and diverged one that differs from its journal.
	putAside
	diverged
	// committed is success whose transaction has written all that there is to write.
	committed
	// inDoubt is a transaction whose commit failed, and may yet have happened.
	inDoubt
)

// The method has not run:
const (
	// unreadable is a payload that does not fit the command, and malformed one that is not JSON.
	unreadable kind = iota + inDoubt + 1
	malformed
	// undecrypted is a payload that this worker cannot decrypt now.
	undecrypted
	// alreadyDone is a command that another delivery has taken further, and locked a tx command that one is running.
	alreadyDone
	locked
	storeDown
	// interrupted is a command that met a pause, a shutdown, a cancellation or the loss of its lease, and
	// late one that met its deadline.
	interrupted
	late
	// behindSuspect is a command that was in several crashes, while another such runs.
	behindSuspect
	// overlapping is a tick while another runs.
	overlapping
	// These three are found by a lease in a record: another delivery runs this try, has
	// vanished during it, or has ended it.
	runsElsewhere
	crashed
	repeat
)

// ran reports whether the method has returned.
func (r *result) ran() bool { return r.kind >= failed && r.kind <= inDoubt }

// hasFailed reports whether the method has returned an error that is neither listed nor a snooze.
func (r *result) hasFailed() bool { return r.kind == failed || r.kind == inDoubt }

// state is that of a command whose last try this was.
func (r *result) state() string {
	switch r.kind {
	case succeeded, committed, alreadyDone:
		return wire.Succeeded
	case rejected:
		return wire.Rejected
	}
	return wire.Dead
}

// notRun is the result of trouble of our own.
func notRun(k kind, err error) result {
	text := guard.Text(err)
	return result{kind: k, text: text, err: err, reply: wire.Reply{Error: &wire.Failure{Text: text}}}
}

// describe reads all that will be needed of a try's error. timedOut says that the try's timeout has passed.
// If a method of the error panics, that panic takes its place.
func describe(s *command.Spec, err error, timedOut bool) (r result) {
	read := func(err error) {
		if command.IsNil(err) {
			err = fmt.Errorf("the method returned a nil %T as a non-nil error", err)
		}
		if snooze, _ := errors.AsType[command.SnoozeError](err); snooze.All && s.Flow.Limit == 0 && s.Flow.Rate == 0 {
			err = fmt.Errorf("the method returned SnoozeAll(%v), but its mark has neither rate= nor limit=",
				snooze.Wait)
		}
		if timedOut && errors.Is(err, context.DeadlineExceeded) {
			err = fmt.Errorf("timed out after %v: %w", s.Timeout, err)
		}
		r = result{kind: failed, err: err, text: guard.Text(err), reply: wire.Reply{Error: s.EncodeError(err)}}
		if s.Lists(err) {
			r.kind = rejected
		}
		if p, ok := errors.AsType[*guard.Panic](err); ok {
			r.stack = p.Stack
		}
		_, r.permanent = errors.AsType[command.PermanentError](err)
		if errors.As(err, new(workflow.FunctionFailure)) {
			r.kind = failed
		}
		if errors.As(err, new(*workflow.Failure)) {
			// Another try would be told the same, and a listed error beside it must not hide it.
			r.kind = failed
			r.permanent = true
		}
		advice, ok := errors.AsType[command.RetryAfterError](err)
		r.wait, r.waitSet = advice.Wait, ok
		if snooze, ok := errors.AsType[command.SnoozeError](err); ok && r.kind == failed && !r.permanent {
			r.kind = snoozed
			r.wait = snooze.Wait
			r.snoozesAll = snooze.All
		}
	}
	if trouble := guard.Isolate(func() error {
		read(err)
		return nil
	}); trouble != nil {
		read(fmt.Errorf("a method of the %T that it returned failed: %w", err, trouble))
	}
	return r
}
