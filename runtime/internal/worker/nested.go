package worker

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/flow"
	"github.com/asyncgen/asyncgen/runtime/internal/scheduler"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// This file runs a call that a method waits for, in that method's goroutine.

// nestedPatience bounds a nested call's wait for its turn, where its context has no deadline.
const nestedPatience = 30 * time.Second

// BeforeStoring reports why a nested call could never have its turn. It also waits out a pause, in which the
// call's row would look deserted.
func (r *Runner) BeforeStoring(ctx context.Context, route *command.Route, keys driver.Keys) error {
	var chain []flow.Caller
	for t := tryFrom(ctx); t != nil; t = t.job.caller {
		if row := t.job.row; row != nil {
			chain = append(chain, flow.Caller{Command: t.job.route.Name, Keys: row.Keys})
		}
		for turn := range strings.FieldsSeq(t.job.msg.Metadata[wire.Turns]) {
			chain = append(chain, flow.Caller{Command: "workflow", Keys: driver.Keys{Order: turn}})
		}
	}
	if err := r.Flow.CheckChain(route.Name, keys, chain); err != nil || !r.Gate.Paused(route.QueueName()) {
		return err
	}
	defer r.Yield(ctx)()
	return r.awaitResumed(ctx, route.QueueName())
}

func (r *Runner) awaitResumed(ctx context.Context, queue string) error {
	if !r.Gate.AwaitPaused(ctx, queue, false) {
		return fmt.Errorf("the queue %s is paused: %w", queue, ctx.Err())
	}
	return nil
}

// Current returns the tracking number of the command whose method ctx belongs to, or nothing.
func (*Runner) Current(ctx context.Context) string {
	if t := tryFrom(ctx); t != nil {
		return t.job.msg.UUID
	}
	return ""
}

// Nested runs a call that a method waits for, once its queue's pause and limits let it. After an error, it has not run.
//
// Meanwhile the calling method lends its own slot.
// So nobody has one slot while waiting for another, and calls cannot deadlock.
func (r *Runner) Nested(
	ctx context.Context, route *command.Route, msg *message.Message, stored bool,
) (wire.Reply, error) {
	waiting, cancel := driver.WithDefaultTimeout(ctx, nestedPatience)
	defer cancel()
	caller, own := permitFrom(ctx), new(permit)
	caller.lend(own, r.limiter(route.QueueName()).slots)
	defer caller.reclaim(waiting, own)
	j := r.jobHere(ctx, route, msg, nestedCall)
	if stored {
		return r.nestedInTurn(ctx, waiting, &j, own)
	}
	release, _, err := r.admitNested(waiting, route, own, false)
	if err != nil {
		return wire.Reply{}, err
	}
	defer release()
	return r.runHere(ctx, &j, own, true).reply, nil
}

// nestedInTurn runs a nested call that has a row. If it does not, it leaves that cancelled, for a worker to end.
func (r *Runner) nestedInTurn(ctx, waiting context.Context, j *job, own *permit) (wire.Reply, error) {
	call, err := r.Flow.Call(waiting, j.msg.UUID)
	for err == nil {
		// Whoever has the turn may need this worker.
		own.yield()
		var start scheduler.Start
		if start, err = call.Await(waiting); err != nil {
			err = fmt.Errorf("it did not get its turn: %w", err)
			break
		}
		var reply *wire.Reply
		if reply, err = r.runLeased(ctx, waiting, j, own, start); reply != nil {
			return *reply, nil
		}
		_ = r.settleHere(j, driver.Write{Settle: &driver.Settlement{Release: true}})
	}
	if errors.Is(err, driver.ErrCancelled) {
		return wire.Reply{Error: wire.Cancellation()}, nil
	}
	if call != nil {
		ctx, cancel := r.detached()
		defer cancel()
		call.Abandon(ctx)
	}
	return wire.Reply{}, err
}

// runLeased returns no reply if the call has not run. With no error either, it has missed its time and may try again.
func (r *Runner) runLeased(
	ctx, waiting context.Context, j *job, own *permit, start scheduler.Start,
) (*wire.Reply, error) {
	j.takeLease(start.Lease)
	if j.isCancelled() {
		return nil, driver.ErrCancelled
	}
	release, waitedForRate, err := r.admitNested(waiting, j.route, own, true)
	if err != nil {
		return nil, err
	}
	defer release()
	if !r.limiter(j.route.QueueName()).awaitWindow(start.Window, waitedForRate) || !start.Lease.Keeper.Held() {
		return nil, nil
	}
	var trying driver.Scope
	trying.BeginUnder(ctx, start.Lease)
	defer trying.End(nil)
	start.Lease.OnCancel(func() { trying.End(driver.ErrCancelled) })
	return new(r.runHere(&trying, j, own, true).reply), nil
}

// settleHere ends the lease of a nested call. If that fails, a worker finds the row deserted.
// It keeps the lease only after [driver.ErrErased], for another settlement.
func (r *Runner) settleHere(j *job, w driver.Write) error {
	ctx, cancel := r.detached()
	defer cancel()
	w.Settle.Lease = j.lease
	err := r.Flow.Settle(ctx, r.Transport.ForStore(w))
	if !errors.Is(err, driver.ErrErased) {
		r.logUnstored(ctx, j, err)
		j.lease.Keeper.Drop()
	}
	return err
}

// admitNested gets a slot for a nested call, and for a tx method the right to a transaction, which release gives back.
func (r *Runner) admitNested(
	waiting context.Context, route *command.Route, own *permit, hasTurn bool,
) (release func(), waitedForRate bool, err error) {
	queue, limits := route.QueueName(), r.limiter(route.QueueName())
	for admitted := false; !admitted; admitted = !r.Gate.Paused(queue) {
		if err := r.awaitResumed(waiting, queue); err != nil {
			return nil, false, err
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
