package worker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/flow"
	"github.com/asyncgen/asyncgen/runtime/internal/guard"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// nestedPatience bounds a nested call's wait for its turn, where its context has no deadline.
const nestedPatience = 30 * time.Second

// InMethod reports whether ctx is a method's.
func (*Runner) InMethod(ctx context.Context) bool { return tryFrom(ctx) != nil }

// Inline runs a call that the switch has made inline. own is the method's error, unless the
// caller must get that as if through a queue. The reply has the error too, and a result only if wantsResult.
func (r *Runner) Inline(
	ctx context.Context, route *command.Route, msg *message.Message, wantsResult bool,
) (reply wire.Reply, own error) {
	res := r.runHere(ctx, route, msg, inlineCall, permitFrom(ctx), wantsResult, nil)
	switch caller := tryFrom(ctx); {
	case res.err == nil && !wantsResult:
		return wire.Reply{}, nil
	case res.err == nil:
		return res.reply, nil
	case caller != nil && caller.job.route.Lists(res.err):
		// A queue carries only the errors that the called method lists.
		// Any other must not reject its caller here either.
		if _, listed := route.DecodeError(res.reply.Error); !caller.job.route.Lists(errors.Join(listed...)) {
			return res.reply, nil
		}
	}
	return res.reply, command.WithoutRetryMarks(res.err)
}

// Nested runs a call that a method waits for, once its queue's pause and limits let it. After an error, it has not run.
//
// Meanwhile the calling method lends its own slot.
// So nobody has one slot while waiting for another, and calls cannot deadlock.
func (r *Runner) Nested(ctx context.Context, route *command.Route, msg *message.Message) (wire.Reply, error) {
	waiting, cancel := driver.WithDefaultTimeout(ctx, nestedPatience)
	defer cancel()
	limits := r.limiter(route.QueueName())
	caller, own := permitFrom(ctx), new(permit)
	caller.lend(own, limits.slots)
	defer caller.reclaim(waiting, own)

	if msg.Metadata[wire.Flow] != "" {
		return r.nestedInTurn(ctx, waiting, route, msg, own)
	}
	release, _, err := r.admitNested(waiting, route, own, false)
	if err != nil {
		return wire.Reply{}, err
	}
	defer release()
	return r.runHere(ctx, route, msg, nestedCall, own, true, nil).reply, nil
}

// admitNested gets a slot for a nested call, and for a tx method the right to a transaction, which release gives back.
func (r *Runner) admitNested(
	waiting context.Context, route *command.Route, own *permit, hasTurn bool,
) (release func(), waitedForRate bool, err error) {
	queue, limits := route.QueueName(), r.limiter(route.QueueName())
	for admitted := false; !admitted; admitted = !r.Gate.Paused(queue) {
		if !r.Gate.AwaitPaused(waiting, queue, false) {
			return nil, false, fmt.Errorf("the queue %s is paused: %w", queue, waiting.Err())
		}
		ok := own.acquire(waiting, limits.slots, true)
		if ok {
			ok, waitedForRate = limits.awaitRate(waiting, true, hasTurn)
		}
		if !ok {
			return nil, false, fmt.Errorf("the queue %s is at its limit of workers or its rate: %w",
				queue, waiting.Err())
		}
	}
	if !route.Tx {
		return func() {}, waitedForRate, nil
	}
	if release = limits.awaitTx(waiting.Done()); release == nil {
		return nil, false, fmt.Errorf("the queue %s has all of its transactions open: %w", queue, waiting.Err())
	}
	return release, waitedForRate, nil
}

// Yield lends the slot of the method that ctx belongs to, if any, until resume.
func (*Runner) Yield(ctx context.Context) (resume func()) {
	p := permitFrom(ctx)
	p.lend(nil, nil)
	return func() { p.reclaim(ctx, nil) }
}

func permitFrom(ctx context.Context) *permit {
	if t := tryFrom(ctx); t != nil {
		return t.permit
	}
	return nil
}

// runHere makes one try in the caller's goroutine, through the same codec, middleware and transaction as a worker's.
func (r *Runner) runHere(
	caller context.Context, route *command.Route, msg *message.Message, from origin, p *permit, wantsResult bool,
	turn *flow.Turn,
) (res result) {
	// The sender has just made the message, so it can be read.
	j, _ := r.newJob(wire.Topic(r.Queue, route.Queue), msg, from)
	j.started, j.turn, j.caller = r.Transport.Now(), turn, tryFrom(caller)
	r.try(valueless{caller}, &j, p, wantsResult, func(end result) {
		res = end
		r.ended(&j, res.state(), "")
		if res.state() == wire.Dead {
			res.line(slog.LevelError, "async: inline call failed").Write(caller, r.Logger, j.topic, msg)
		}
		if j.outcomeWanted() && (res.kind != committed || from == inlineCall) {
			now := r.Transport.Now()
			r.storeOutcome(&j, p, j.finalBatch(j.outcome(res.state(), res.reply, now), now))
		}
	})
	return res
}

func (r *Runner) storeOutcome(j *job, p *permit, b driver.Write) {
	// Under the switch there may be no worker, so the callback is queued only if it fails here.
	if j.origin == inlineCall && !j.foreignCallback && len(b.Put) > 0 &&
		r.runHere(context.Background(), j.callback, b.Put[0].Message, inlineCall, p, false, nil).err == nil {
		return
	}
	ctx, cancel := r.detached()
	defer cancel()
	// The method has run, so its caller must not be told that it failed.
	if err := r.Transport.Commit(ctx, b); err != nil && !errors.Is(err, driver.ErrConflict) {
		command.LogLine{
			Level: slog.LevelError,
			Text:  "async: the outcome of an inline call could not be stored",
			Error: guard.Text(err),
		}.Write(ctx, r.Logger, j.topic, j.msg)
	}
}

// valueless ends with its context but has none of its values, as if a queue lay between.
type valueless struct{ context.Context }

func (valueless) Value(any) any { return nil }
