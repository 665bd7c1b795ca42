package outcomes

import (
	"context"
	"errors"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// ErrFinished matches the error for cancelling a command whose state is final.
var ErrFinished = errors.New("the command has already finished")

// Cancellation is the failure of a cancelled command.
func Cancellation() *wire.Failure {
	return &wire.Failure{Text: driver.ErrCancelled.Error(), Cancelled: true}
}

func (e entry) cancel(now time.Time) {
	e.end(wire.CancelledState, now, Cancellation())
	e.Unsettled = true
}

// Unfinished returns [ErrFinished] for a command whose state is final. It joins the context's transaction.
func (t *Tracker) Unfinished(ctx context.Context, queue, id string) error {
	e, err := t.lookUp(ctx, queue, id)
	if err == nil && e.Final() {
		return ErrFinished
	}
	return err
}

// Confirm stores the end of a command whose waiting message was cancelled, so that those who wait
// need no worker to learn of it.
func (t *Tracker) Confirm(ctx context.Context, queue, id string) error {
	e, err := t.lookUp(ctx, queue, id)
	if err != nil || !e.unstored {
		return err
	}
	return t.store(ctx, e)
}

// Cancel marks a command's outcome record, for the worker that has or gets its message.
// It joins the context's transaction.
// Since a worker writes that record before each try, and this writes only over what it has read, a command
// that was waiting never starts.
func (t *Tracker) Cancel(ctx context.Context, queue, id string) error {
	for {
		e, err := t.lookUp(ctx, queue, id)
		switch {
		case err != nil:
			return err
		case e.Final():
			return ErrFinished
		case e.Unsettled:
			return nil
		case e.State == wire.Running:
			e.Unsettled = true
		default:
			e.cancel(t.Now())
		}
		if err := t.Store.Swap(ctx, t.recordOf(e), e.version); !errors.Is(err, driver.ErrConflict) || ctx.Err() != nil {
			return redact.Error(err)
		}
	}
}
