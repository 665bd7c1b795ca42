package async

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/backlog"
	"github.com/asyncgen/asyncgen/runtime/internal/codec"
	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/encryption"
	"github.com/asyncgen/asyncgen/runtime/internal/progress"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
	"github.com/asyncgen/asyncgen/runtime/internal/workflow"
)

// State is how far a command has come.
type State string

// These are the states, whose values are "queued", "running" and so on. The last five are final, and only the replay
// of a dead letter changes a final state.
const (
	StateQueued    State = wire.Queued
	StateRunning   State = wire.Running
	StateRetrying  State = wire.Retrying
	StateWaiting   State = wire.Waiting // it is a workflow that waits for a call, a time or a signal
	StateSucceeded State = wire.Succeeded
	StateRejected  State = wire.Rejected // the method returned an error of its errors= list
	StateDead      State = wire.Dead     // it is a dead letter, or a call that waits and has failed
	StateCancelled State = wire.CancelledState
	StateExpired   State = wire.Expired // it did not start in time
)

// Final reports whether the command has finished.
func (s State) Final() bool { return wire.IsFinal(string(s)) }

// Status is what is known of a command.
type Status[R any] struct {
	// ID is the tracking number.
	ID string
	// Command is the generated message, with the arguments. [TrackCommand] gives it with its type.
	Command Command[R]
	State   State
	// Attempts counts the tries that have started since the last replay, less those that snoozed.
	Attempts int

	// SentAt is the time of the call, and FinishedAt the time of the end. StartedAt is the start of the last try. DueAt
	// is the time of the next try, if that is delayed. Each time is zero where it does not apply.
	SentAt, DueAt, StartedAt, FinishedAt time.Time

	// Result is what the method returned, once the state is final.
	Result R
	// Err is the last try's error, in the form that [Call] returns it.
	Err error
	// Progress is what the method has last given [SetProgress], or zero.
	Progress Progress
}

// Ticket follows one command. It is safe for concurrent use.
type Ticket[R any] struct {
	bus *Bus
	id  string
	// message is the type of the generated message.
	message reflect.Type
}

// Submit queues cmd as [Send] does, and returns a ticket, which reads its progress and outcome from the store.
func Submit[R any](ctx context.Context, bus *Bus, cmd Command[R], opts ...Option) (*Ticket[R], error) {
	if command.IsNil(cmd) {
		return nil, errNilCommand
	}
	r := requestOf(ctx, bus, cmd, opts)
	var id string
	err := bus.checkOpen()
	if err == nil {
		id, err = bus.service.sender.Submit(ctx, r)
	}
	if err != nil {
		return nil, fmt.Errorf("async: submit %s: %w", r.Spec.Name, exported(err))
	}
	return &Ticket[R]{bus: bus, id: id, message: reflect.TypeOf(cmd)}, nil
}

// Track returns the ticket of a command that any process has submitted. The error matches [ErrNotFound] if the tracking
// number is unknown, has expired, or belongs to another command than C.
func Track[C Command[R], R any](ctx context.Context, bus *Bus, id string) (*Ticket[R], error) {
	t := &Ticket[R]{bus: bus, id: id, message: reflect.TypeFor[C]()}
	if _, err := t.Status(ctx); err != nil {
		return nil, err
	}
	return t, nil
}

// TrackCommand returns the arguments and the status of a command that any process has submitted. It fails as [Track]
// does.
func TrackCommand[C Command[R], R any](ctx context.Context, bus *Bus, id string) (cmd C, status Status[R], err error) {
	if status, err = (&Ticket[R]{bus: bus, id: id, message: reflect.TypeFor[C]()}).Status(ctx); err == nil {
		cmd = status.Command.(C)
	}
	return cmd, status, err
}

// ID returns the tracking number. It is a UUID of version 7, which cannot be guessed.
func (t *Ticket[R]) ID() string { return t.id }

// Status returns the command's state now.
func (t *Ticket[R]) Status(ctx context.Context) (Status[R], error) {
	if err := t.bus.checkUse(ctx); err != nil {
		return t.read(nil, err)
	}
	return t.read(t.bus.service.outcomes.LookUp(driver.WithTx(ctx, nil), t.bus.queue, t.id))
}

// Wait blocks until the command's state is final, and returns what the method returned. The error is the last try's for
// a dead command, [ErrCancelled] for a cancelled one, and [ErrExpired] for an expired one. If ctx ends first, the error
// matches [ErrMayRun].
//
// A method that waits lets another command have its worker meanwhile. A workflow waits as it does for a [Call].
func (t *Ticket[R]) Wait(ctx context.Context) (R, error) {
	if pass := workflow.From(ctx); pass != nil {
		return t.waitInWorkflow(ctx, pass)
	}
	var o *wire.Outcome
	err := t.bus.checkOpen()
	if err == nil {
		resume := t.bus.service.runner.Yield(ctx)
		o, err = t.bus.service.outcomes.Await(ctx, t.bus.service.life, t.bus.queue, t.id)
		resume()
	}
	status, err := t.read(o, exported(err))
	if err != nil {
		return status.Result, err
	}
	return status.Result, status.Err
}

// Cancel ends the command, from any process. It joins the context's transaction. The error matches [ErrFinished] if the
// command's state is final.
//
// A waiting command never starts. A running command has its context cancelled within two seconds, with the cause
// [ErrCancelled], and is not retried. It counts as running until its method returns, and nil or a listed error from the
// method still stands. A workflow that has recorded a step meets the cancellation at its next step, and runs on so that
// it can compensate.
func (t *Ticket[R]) Cancel(ctx context.Context) error {
	action := fmt.Sprintf("cancel %q", wire.Cut(t.id, wire.MaxID))
	return t.bus.withBacklog(driver.ToWrite(ctx), action, func(ctx context.Context, l backlog.Backlog) error {
		return l.CancelTicket(ctx, t.id)
	})
}

func (t *Ticket[R]) read(o *wire.Outcome, err error) (Status[R], error) {
	var status Status[R]
	if err == nil {
		err = t.bus.service.box.DecryptOutcome(o)
	}
	if err == nil {
		status, err = statusOf[R](t.bus.service.box, t.message, o, true)
	}
	if err != nil {
		return Status[R]{}, fmt.Errorf("async: track %q: %w", wire.Cut(t.id, wire.MaxID), err)
	}
	return status, nil
}

// blank returns a pointer to an empty message of the type, or of the type that it points to.
func blank[R any](message reflect.Type) Command[R] {
	if message.Kind() == reflect.Pointer {
		message = message.Elem()
	}
	return reflect.New(message).Interface().(Command[R])
}

// asType returns a message that blank has made, as the type that it was given.
func asType[R any](cmd Command[R], message reflect.Type) Command[R] {
	if message.Kind() == reflect.Pointer {
		return cmd
	}
	return reflect.ValueOf(cmd).Elem().Interface().(Command[R])
}

func statusOf[R any](box *encryption.Box, message reflect.Type, o *wire.Outcome, lenient bool) (Status[R], error) {
	cmd := blank[R](message)
	s := specOf(cmd)
	if !slices.Contains(s.Names(), o.Command) {
		return Status[R]{}, fmt.Errorf("%w for %s: it belongs to another command", ErrNotFound, s.Name)
	}
	if err := codec.Decode(s.Codec, o.Arguments, cmd, lenient || s.Lenient); err != nil {
		return Status[R]{}, err
	}
	// A cursor that cannot be decrypted is left out.
	reached, _ := progress.Open(box, o.Progress)
	status := Status[R]{
		ID: o.ID, Command: asType(cmd, message), State: State(o.State), Attempts: o.Attempts,
		Progress: Progress(reached),
		SentAt:   o.Sent, DueAt: o.Due, StartedAt: o.Started, FinishedAt: o.Finished,
	}
	status.Result, status.Err = decodeReply[R](&s, o.Reply)
	return status, nil
}
