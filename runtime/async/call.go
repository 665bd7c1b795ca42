package async

import (
	"context"
	"fmt"

	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/sender"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Call queues cmd, waits for a worker's reply, and returns what the method returned. The method's error passes
// errors.Is and errors.As for the command's listed errors; any other error arrives as a [*RemoteError].
//
// If ctx ends first, or 30 seconds pass where ctx has no deadline, or the reply is lost, the error matches [ErrMayRun].
// No worker starts the command after that deadline. Call refuses a transaction, a delay, and a command that is marked
// unique or debounce=.
//
// With a method's context, a command that is registered on bus runs in the caller's goroutine, so that workers cannot
// all wait for each other. Such a call still waits for a pause, for the queue's workers and rate, and for its turn
// under flow control. It fails at once if one of its own callers has that turn. If its [Dedupe] key belongs to a queued
// command, it waits for that command.
//
// With a workflow's context, Call is a step. The workflow then waits with no worker and no deadline, and the command
// has the attempts of a send.
//
// Where the command is [Inline], Call runs the method and returns the method's own error, less any [Permanent],
// [RetryAfter] or [Snooze].
func Call[R any](ctx context.Context, bus *Bus, cmd Command[R], opts ...Option) (R, error) {
	var result R
	if command.IsNil(cmd) {
		return result, errNilCommand
	}
	r := requestOf(ctx, bus, cmd, opts)
	var answer sender.Answer
	err := bus.checkOpen()
	if err == nil {
		answer, err = bus.service.sender.Call(ctx, r)
	}
	if err != nil {
		return result, fmt.Errorf("async: call %s: %w", r.Spec.Name, exported(err))
	}
	result, err = answered[R](&r.Spec, answer.Reply, answer.Failed)
	if answer.Own != nil {
		return result, answer.Own
	}
	return result, err
}

func decodeReply[R any](s *command.Spec, reply wire.Reply) (R, error) {
	var result R
	// Lenient, since a newer worker may add a field, and the method has already run.
	if reply.Result != nil {
		if err := s.Codec.Unmarshal(reply.Result, &result, true); err != nil {
			var zero R
			return zero, fmt.Errorf("async: %s ran, but its result cannot be read: %w", s.Name, err)
		}
	}
	return result, remoteError(s, reply.Error)
}
