package workflow

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/encryption"
	"github.com/asyncgen/asyncgen/runtime/internal/meter"
	"github.com/asyncgen/asyncgen/runtime/internal/outcomes"
	"github.com/asyncgen/asyncgen/runtime/internal/transport"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

var (
	// ErrSuspended is the error of each call of a workflow that has been put aside.
	ErrSuspended = errors.New("the workflow has been put aside, and will run again from the top")
	// ErrNoSignal is the error of a wait for a signal that has timed out.
	ErrNoSignal = errors.New("no signal has come in time")
	// ErrOutside is the error for a step that is made with any other context than a workflow's.
	ErrOutside = errors.New("the context is not a workflow's; mark the method workflow, and pass its own context, " +
		"which is not the one that a Step's function gets")
	// ErrNoStep is the error for what a workflow cannot do itself, since it would not be told the same again.
	ErrNoStep = errors.New("a workflow cannot do that itself, since the answer would not be recorded; " +
		"do it inside async.Step, with the context that its function gets")
)

// Failure wraps the unlisted error of a call, or its refusal.
// A workflow that returns one is a dead letter at once.
type Failure struct{ Err error }

func (f *Failure) Error() string { return f.Err.Error() }
func (f *Failure) Unwrap() error { return f.Err }

// Refusal makes a [Failure] of the reason, if there is one, for which a workflow's command was not queued.
func Refusal(err error) error {
	if err == nil || errors.Is(err, errCancelled) || errors.Is(err, ErrSuspended) {
		return err
	}
	return &Failure{err}
}

// FunctionFailure wraps the unlisted error of a step's function. A workflow that returns one has failed, even beside a
// listed error or after its cancellation, since the function may have been a compensation.
type FunctionFailure struct{ error }

func (f FunctionFailure) Unwrap() error { return f.error }

// Workflows is those of one service, in one process. The service has a store.
type Workflows struct {
	Service   string
	Transport *transport.Transport
	Box       *encryption.Box
	Routes    *command.Table
	Outcomes  *outcomes.Tracker
	Retention outcomes.Retention
	Meter     *meter.Meter
	// Values names the context values that a signal shares with its workflow.
	Values []string
	// Remote returns the error that a command's failure stands for, or nil.
	Remote func(*command.Spec, *wire.Failure) error
	// Replay replays the dead letter that has a tracking number, if there is one.
	Replay func(ctx context.Context, id string) error
	// Timeout bounds one call to the store, and MaxPayload the result of a step.
	Timeout    time.Duration
	MaxPayload int
	// Durable says that the store is a database.
	Durable bool
	// Closing ends when no more steps are to start.
	Closing context.Context

	// running has the *Run of each journal whose workflow runs here.
	running sync.Map
	lending lending
}

func (w *Workflows) store() driver.Store { return w.Transport.Store }

// StoreID identifies the store in which a workflow's commands have to commit.
func (w *Workflows) StoreID() string { return w.store().ID() }

// isTest reports that a test has each command run, one at a time, and moves the clock.
func (w *Workflows) isTest() bool { return w.Transport.Stepper != nil }

// detached returns the context of a call to the store, which nothing but its timeout ends.
func (w *Workflows) detached(more time.Duration) (context.Context, context.CancelFunc) {
	return driver.WithTimeout(driver.Unbounded(context.Background()), w.Timeout+more)
}

// Is reports whether a message is a workflow, for this build or another. route may be nil.
func Is(route *command.Route, md message.Metadata) bool {
	return route != nil && route.Workflow || md[wire.Steps] != ""
}
