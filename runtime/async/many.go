package async

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/sender"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
	"github.com/asyncgen/asyncgen/runtime/internal/workflow"
)

// SendAll queues cmds in order, each with opts, far faster than a loop of [Send]. It joins the context's transaction,
// never runs a command inline, and refuses [Dedupe]. If one command is invalid, SendAll queues none, and the error
// gives that command's index. For several types of command, make C a [Command].
//
// With a store, all commands are queued or none. On a broker alone, some may be queued after an error, which then
// matches [ErrMayRun].
func SendAll[C Command[R], R any](ctx context.Context, bus *Bus, cmds []C, opts ...Option) error {
	err := bus.checkOpen()
	if err == nil {
		err = bus.service.sender.SendAll(ctx, len(cmds), func(i int) (sender.Request, error) {
			if command.IsNil(cmds[i]) {
				return sender.Request{}, errors.New("it is nil")
			}
			return requestOf[R](ctx, bus, cmds[i], opts), nil
		})
	}
	if err != nil {
		return fmt.Errorf("async: send all: %w", exported(err))
	}
	return nil
}

// Batch calls add, and makes each command that is sent with add's context a member of a new batch, also through a
// producer. The members are queued together once add has returned nil. If add fails or the process dies, no member is
// queued. The command then, which may be nil, is queued exactly once, when all members have ended in any way.
//
// Batch needs a store, and joins the context's transaction, but begins none for add. With add's context, [Call], a send
// through [Bus.To], another Batch, and a send after add has returned are errors. A member may come from [Submit] or
// have [Dedupe], but not both, and its ticket can be read once Batch has returned.
//
// An error that matches [ErrMayRun] comes with the batch's ID, by which [Bus.BatchProgress] tells whether the batch
// exists.
func (b *Bus) Batch(
	ctx context.Context, then Command[struct{}], add func(ctx context.Context) error,
) (id string, err error) {
	var following *sender.Request
	if !command.IsNil(then) {
		following = new(requestOf(ctx, b, then, nil))
	}
	switch err = b.checkOwner(); {
	case err != nil:
	case add == nil:
		err = errors.New("the function is nil")
	case b.service.batches == nil:
		err = command.NeedsStore("a batch")
	case resolve(ctx, nil).dedupe != nil:
		err = errors.New("its context has Dedupe, whose one key would drop all members but the first; " +
			"give each member its own")
	case workflow.From(ctx) != nil:
		id, err = b.service.sender.BatchInWorkflow(ctx, workflow.From(ctx), resolve(ctx, nil).step, following, add)
	default:
		id, err = b.service.sender.Batch(ctx, following, add)
	}
	if err != nil {
		return id, fmt.Errorf("async: batch: %w", exported(err))
	}
	return id, nil
}

// BatchProgress counts the members of a batch by their states.
type BatchProgress struct {
	// Total counts all members, and Pending the members that have not ended.
	Total, Pending int
	// The other fields count the members that have ended in each state. Dead includes any member whose row was deleted
	// by hand.
	Succeeded, Rejected, Dead, Cancelled, Expired int
}

// BatchProgress counts a batch's members by state. Any process of the service can call it. The error matches
// [ErrNotFound] if the ID is unknown, or the batch finished more than [Config.OutcomeRetention] ago.
func (b *Bus) BatchProgress(ctx context.Context, id string) (BatchProgress, error) {
	id = wire.Cut(id, wire.MaxID)
	err := b.checkUse(ctx)
	if err == nil && b.service.batches == nil {
		err = command.NeedsStore("a batch")
	}
	if err == nil {
		p, found, failure := b.service.batches.Progress(ctx, b.queue, id)
		if failure == nil && found {
			return BatchProgress(p), nil
		}
		err = cmp.Or(failure, ErrNotFound)
	}
	return BatchProgress{}, fmt.Errorf("async: progress of the batch %q: %w", id, err)
}
