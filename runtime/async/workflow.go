package async

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/codec"
	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/meter"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
	"github.com/asyncgen/asyncgen/runtime/internal/workflow"
)

var (
	// ErrNoSignal is the error of [Await] when no signal has come in time.
	ErrNoSignal = workflow.ErrNoSignal
	// ErrSuspended matches the error of each call that a deferred function makes while its workflow is being put aside.
	// Such a call does nothing.
	ErrSuspended = workflow.ErrSuspended
	// ErrErased matches the error of a workflow's call or [Await] whose command has been erased by [Bus.Erase].
	ErrErased = driver.ErrErased
)

// Step runs fn once for a workflow, and records its result. When the workflow runs again from the top, Step returns
// that result and does not call fn. Use it for whatever is no command and may change: the clock, a query, an HTTP call.
//
// A step is known by its name, and by how many steps of that name came before it. The result is returned as it is
// decoded from JSON, also the first time, and has at most [Config.MaxPayload] bytes. fn may run again after a crash.
// It gets the context of an ordinary method, with which it can do what a workflow cannot.
//
// An error comes with the zero T, and keeps its text and the errors that the workflow's mark lists. It is recorded once
// the workflow goes on to another step. If the workflow returns instead, its next try calls fn again.
func Step[T any](ctx context.Context, name string, fn func(context.Context) (T, error)) (result T, err error) {
	switch pass := workflow.From(ctx); {
	case pass == nil:
		err = workflow.ErrOutside
	case fn == nil:
		err = errors.New("the function is nil")
	default:
		return workflow.Step(ctx, pass, name, fn)
	}
	return result, fmt.Errorf("async: step %q: %w", wire.Cut(name, wire.MaxID), err)
}

// Sleep makes a workflow wait for d, with no worker. name is the name of the step, as for [Step], and d counts from
// when the workflow first came to that step. If the workflow is cancelled meanwhile, the error matches [ErrCancelled].
func Sleep(ctx context.Context, name string, d time.Duration) error {
	err := workflow.ErrOutside
	if pass := workflow.From(ctx); pass != nil {
		err = pass.Sleep(ctx, name, d)
	}
	if err != nil {
		return fmt.Errorf("async: sleep %q: %w", wire.Cut(name, wire.MaxID), err)
	}
	return nil
}

// Await makes a workflow wait, with no worker, for a signal: a command C whose mark has signal=. It returns the oldest
// signal that has the key and the workflow's context values, apart from the incidental ones. The signal may have come
// before the workflow began. The key is written as in [BacklogQuery].
//
// The error is [ErrNoSignal] if no signal was stored within the timeout, which must be positive. Beside a broker, a
// signal from another language counts as stored once a worker has received it. If the workflow is cancelled meanwhile,
// the error matches [ErrCancelled].
func Await[C Command[struct{}]](ctx context.Context, key string, timeout time.Duration) (signal C, err error) {
	kind := reflect.TypeFor[C]()
	if kind.Kind() == reflect.Interface {
		return signal, errors.New("async: await: its type is an interface; give it the generated type of one signal")
	}
	s := specOf(blank[struct{}](kind))
	decode := func(payload []byte, lenient bool) error {
		cmd := blank[struct{}](kind)
		if err := codec.Decode(s.Codec, payload, cmd, lenient); err != nil {
			return err
		}
		signal = asType(cmd, kind).(C)
		return nil
	}
	err = workflow.ErrOutside
	if pass := workflow.From(ctx); pass != nil {
		err = pass.Await(ctx, workflow.Signal{Spec: &s, Key: key, Timeout: timeout, Decode: decode})
	}
	if err != nil && !errors.Is(err, ErrNoSignal) {
		err = fmt.Errorf("async: await %s: %w", s.Name, err)
	}
	return signal, err
}

// Named names the step of a workflow's call, which otherwise has its command's name. Use it when a deploy adds a second
// call of one command before the first. Outside a workflow it has no effect.
func Named(name string) Option {
	return func(o *options) { o.step = &name }
}

// StepKind says what a workflow has done in a step.
type StepKind string

// These are the kinds of step. Later releases may add more.
const (
	StepFunc    StepKind = wire.StepFunc   // [Step]
	StepSend    StepKind = wire.StepSend   // [Send], or a producer's method that does not wait
	StepCall    StepKind = wire.StepCall   // [Call], or a producer's method that waits
	StepSubmit  StepKind = wire.StepSubmit // [Submit], and any wait for its ticket
	StepSendAll StepKind = wire.StepAll    // [SendAll]
	StepBatch   StepKind = wire.StepBatch  // [Bus.Batch]
	StepTicket  StepKind = wire.StepTicket // a wait for a ticket that the workflow has not got from Submit
	StepSleep   StepKind = wire.StepSleep  // [Sleep]
	StepAwait   StepKind = wire.StepAwait  // [Await]
)

// StepInfo is a step that a workflow has recorded.
type StepInfo struct {
	// Name is the name that the workflow gave the step, or else the name of the step's command or signal.
	Name string
	Kind StepKind
	// State is [StateWaiting] until the step has its answer. It is [StateSucceeded] for a send once that is queued,
	// [StateDead] for a step that has failed, and [StateExpired] for an [Await] that has timed out.
	State State
	// ID is the tracking number of the step's command or signal, or the ID of its batch.
	ID string
	// Result is the JSON of what the step returned, and Error the text of its error.
	Result []byte
	Error  string
	// Encrypted says that this process cannot decrypt Result, which is then nil.
	Encrypted bool
	// DueAt is the end of a sleep, or the deadline for a signal. Each time is zero where it does not apply.
	StartedAt, DueAt, EndedAt time.Time
}

// Steps lists the steps of the workflow whose tracking number is id, in the order in which they were recorded. The
// steps last for as long as the workflow is unfinished, a dead letter or in the history. After that, the error matches
// [ErrNotFound].
func (b *Bus) Steps(ctx context.Context, id string) (steps []StepInfo, err error) {
	action := fmt.Sprintf("list the steps of %q", wire.Cut(id, wire.MaxID))
	err = b.operate(driver.WithTx(ctx, nil), action, func(ctx context.Context) error {
		if b.service.workflows == nil {
			return command.NeedsStore("a workflow")
		}
		found, err := b.service.workflows.List(ctx, b.queue, id)
		for _, s := range found {
			steps = append(steps, StepInfo{
				Name: s.Name, Kind: StepKind(s.Kind), State: State(s.State), ID: s.ID, Result: s.Result, Error: s.Error,
				Encrypted: s.Encrypted, StartedAt: s.Started, DueAt: s.Due, EndedAt: s.Ended,
			})
		}
		return err
	})
	return steps, err
}

// answered returns what a workflow is told of a command's reply. failed says that this is neither a result nor a listed
// error.
func answered[R any](s *command.Spec, reply wire.Reply, failed bool) (R, error) {
	result, err := decodeReply[R](s, reply)
	if failed {
		err = &workflow.Failure{Err: err}
	}
	return result, err
}

// waitInWorkflow is Wait, as a step.
func (t *Ticket[R]) waitInWorkflow(ctx context.Context, pass *workflow.Pass) (result R, err error) {
	var answer workflow.Answer
	if t.bus.queue != pass.Service {
		err = fmt.Errorf("it waits for another service: %w", workflow.ErrNoStep)
	} else {
		answer, err = pass.Wait(ctx, t.id)
	}
	if err != nil {
		return result, fmt.Errorf("async: wait for %q: %w", wire.Cut(t.id, wire.MaxID), err)
	}
	return answered[R](new(specOf(blank[R](t.message))), answer.Reply, answer.Failed)
}

func (s *service) wireWorkflows(m *meter.Meter, values command.ContextValues) {
	cfg := &s.cfg
	s.workflows = &workflow.Workflows{
		Service: cfg.Queue, Transport: s.transport, Box: s.box, Routes: s.routes, Outcomes: s.outcomes,
		Retention: cfg.retention(s.transport), Meter: m, Values: values.Essential(), Remote: remoteError,
		Timeout: cfg.SendTimeout, MaxPayload: cfg.MaxPayload, Closing: s.closing,
		Durable: s.transport.Store.Driver().Durable,
		Replay: func(ctx context.Context, id string) error {
			_, err := s.wireDeadLetters(ctx, cfg.Queue).Replay(ctx, report.Filter{ID: id})
			return err
		},
	}
}
