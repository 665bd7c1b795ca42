package async

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/codec"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// State is how far a command has come.
type State string

// The states. The last three are final, and only a replay changes them.
const (
	StateQueued    State = wire.Queued
	StateRunning   State = wire.Running
	StateRetrying  State = wire.Retrying
	StateSucceeded State = wire.Succeeded
	StateRejected  State = wire.Rejected // the method returned an error of its errors= list
	StateDead      State = wire.Dead     // it is a dead letter, or a call that waits and has failed
)

// Final reports whether the command has finished.
func (s State) Final() bool { return (&wire.Outcome{State: string(s)}).Final() }

// Status is what is known of a command.
type Status[R any] struct {
	// ID is the tracking number.
	ID string
	// Command is the generated message, with the arguments.
	Command Command[R]
	State   State
	// Attempts counts the tries that have started, since the last replay.
	Attempts int

	// StartedAt is the start of the last try, and DueAt that of the next, if that is delayed.
	// Each time is zero where it does not apply.
	SentAt, DueAt, StartedAt, FinishedAt time.Time

	// Result is what the method returned, once the state is final.
	Result R
	// Err is the last try's error, in the form that [Call] returns it.
	Err error
}

// Ticket follows one command. It is safe for concurrent use.
type Ticket[R any] struct {
	bus *Bus
	id  string
	// command is the type of the generated message.
	command reflect.Type
}

// Submit queues cmd as [Send] does, and records its progress and outcome in the store.
func Submit[R any](ctx context.Context, bus *Bus, cmd Command[R], opts ...Option) (*Ticket[R], error) {
	if isNil(cmd) {
		return nil, errNilCommand
	}
	s := specOf(cmd)
	id, err := bus.submit(ctx, s, addressOf(cmd), resolve(ctx, opts))
	if err != nil {
		return nil, fmt.Errorf("async: submit %s: %w", s.Name, err)
	}
	return &Ticket[R]{bus: bus, id: id, command: reflect.TypeOf(cmd)}, nil
}

func (b *Bus) submit(ctx context.Context, s spec, args any, o options) (string, error) {
	c, err := b.compose(ctx, s, args, o)
	if err != nil {
		return "", err
	}
	if b.store == nil {
		return "", needsStore("Submit")
	}
	c.tracked = true
	var id string
	err = c.watch(ctx, observe.Send, func(ctx context.Context) (err error) {
		id, err = c.enqueue(ctx)
		return err
	})
	return id, err
}

// Track returns the ticket of a command that any process has submitted. The
// error matches [ErrNotFound] for a number that is unknown, expired or not a C's.
func Track[C Command[R], R any](ctx context.Context, bus *Bus, id string) (*Ticket[R], error) {
	t := &Ticket[R]{bus: bus, id: id, command: reflect.TypeFor[C]()}
	if _, err := t.Status(ctx); err != nil {
		return nil, err
	}
	return t, nil
}

// ID returns the tracking number. It is random, and cannot be guessed.
func (t *Ticket[R]) ID() string { return t.id }

// Status returns the command's state now.
func (t *Ticket[R]) Status(ctx context.Context) (Status[R], error) {
	o, _, err := t.bus.lookUp(ctx, t.id)
	return t.read(o, err)
}

// Wait returns what the method returned, once the state is final. For a dead
// command that is its last error. If ctx ends first, the error matches [ErrMayRun].
func (t *Ticket[R]) Wait(ctx context.Context) (R, error) {
	status, err := t.read(t.bus.awaitOutcome(ctx, t.id))
	if err != nil {
		return status.Result, err
	}
	return status.Result, status.Err
}

func (t *Ticket[R]) read(o *wire.Outcome, err error) (Status[R], error) {
	var status Status[R]
	if err == nil {
		status, err = statusOf[R](t.command, o, true)
	}
	if err != nil {
		return Status[R]{}, fmt.Errorf("async: track %q: %w", wire.Cut(t.id, wire.MaxID), err)
	}
	return status, nil
}

// blank returns a pointer to an empty message of the type, or of the type that it points to.
func blank[R any](command reflect.Type) Command[R] {
	if command.Kind() == reflect.Pointer {
		command = command.Elem()
	}
	return reflect.New(command).Interface().(Command[R])
}

func statusOf[R any](command reflect.Type, o *wire.Outcome, lenient bool) (Status[R], error) {
	cmd := blank[R](command)
	s := specOf(cmd)
	if !slices.Contains(s.names(), o.Command) {
		return Status[R]{}, fmt.Errorf("%w for %s: it belongs to another command", ErrNotFound, s.Name)
	}
	if err := codec.Decode(s.Codec, o.Arguments, cmd, lenient || s.Lenient); err != nil {
		return Status[R]{}, err
	}
	if command.Kind() != reflect.Pointer {
		cmd = reflect.ValueOf(cmd).Elem().Interface().(Command[R])
	}
	status := Status[R]{
		ID: o.ID, Command: cmd, State: State(o.State), Attempts: o.Attempts,
		SentAt: o.Sent, DueAt: o.Due, StartedAt: o.Started, FinishedAt: o.Finished,
	}
	status.Result, status.Err = decodeReply[R](s, o.Reply)
	return status, nil
}

// OnOutcome has fn told of each final outcome of a C, at least once: of plain
// sends and dead letters too. Call it in every worker, after the command's
// Register function and before Start.
//
// Each call of fn is a command of its own, which the final settlement queues. If
// fn fails it is tried again, up to twenty times, and the method is not.
func OnOutcome[C Command[R], R any](bus *Bus, fn func(context.Context, C, Status[R]) error) error {
	command := reflect.TypeFor[C]()
	s := specOf(blank[R](command))
	err := bus.checkOwner()
	switch {
	case err != nil:
	case fn == nil:
		err = errors.New("the function is nil")
	case bus.route(s.Name) == nil:
		err = errors.New("the command has no route on this bus; callbacks run in its workers, so register it first")
	default:
		err = bus.addRoutes(Route{spec: callbackSpec(s), run: func(ctx context.Context, payload []byte) verdict {
			var o wire.Outcome
			if err := codec.Decode(codec.JSON{}, payload, &o, true); err != nil {
				return verdict{err: err}
			}
			status, err := statusOf[R](command, &o, false)
			if err != nil {
				return verdict{err: err}
			}
			return verdict{err: fn(ctx, status.Command.(C), status), fromMethod: true}
		}})
	}
	if err != nil {
		return fmt.Errorf("async: on outcome of %s: %w", s.Name, err)
	}
	return nil
}

func callbackSpec(of spec) spec {
	s := spec{Name: of.Name + wire.OutcomeSuffix, Service: of.Service, Queue: of.Queue, Timeout: defaultTimeout, Codec: codec.JSON{}}
	for _, name := range of.Was {
		s.Was = append(s.Was, name+wire.OutcomeSuffix)
	}
	return s
}
