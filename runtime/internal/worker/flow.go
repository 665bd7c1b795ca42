package worker

import (
	"context"
	"errors"
	"fmt"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/codec"
	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/flow"
	"github.com/asyncgen/asyncgen/runtime/internal/guard"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// This file has what is particular to a command under flow control.

// takeTurn reads the facts of a delivery that flow control has leased.
func (c *Consumer) takeTurn(d *delivery) {
	d.turn, d.source, d.inRow = flow.TurnFrom(d.lease), c.transport.FlowSource(d.topic, d.msg.Metadata), true
	d.permit.slots, d.permit.has = d.queue.limits.slots, d.turn.HasWorker
	d.ungated = d.route != nil && !c.runner.Flow.Fits(d.route, d.msg.Metadata)
}

// gate makes the successor of a message that lacks the gates of this worker's mark.
func (c *Consumer) gate(d *delivery) {
	if d.previous != nil {
		<-d.previous
	}
	var keys command.Keys
	err := guard.Isolate(func() (err error) {
		if d.route.Keys != nil {
			keys, err = d.route.Keys(d.msg.Payload)
		}
		return err
	})
	if bad, ok := errors.AsType[*codec.PayloadError](err); ok {
		d.result = undecoded(bad)
	} else if err != nil {
		d.result = notRun(malformed, err)
	} else {
		d.gated = wire.Successor(d.msg)
		flow.Stamp(d.gated, &d.route.Spec, keys, c.runner.Values.Essential(), d.now)
	}
}

// joining is the place of a message among those of its feed that have to join a sequence.
// They do so one at a time, in the order of their delivery.
type joining struct {
	previous <-chan struct{}
	done     chan struct{}
}

type joiningKey struct{}

// join returns the context of a message from the queue's own topic.
func (q *queue) join(ctx context.Context, f *feed, msg *message.Message) context.Context {
	if route := q.consumer.runner.Routes.Route(msg.Metadata[wire.Command]); route == nil || !route.Flow.Order {
		return ctx
	}
	j := &joining{done: make(chan struct{})}
	if last := f.lastJoining.Swap(j); last != nil {
		j.previous = last.done
	}
	return context.WithValue(ctx, joiningKey{}, j)
}

func (j *joining) end() {
	if j.previous != nil {
		<-j.previous
	}
	close(j.done)
}

// CheckChain reports why a call that a method waits for could never have its turn.
func (*Runner) CheckChain(ctx context.Context, route *command.Route, msg *message.Message) error {
	var chain []message.Metadata
	for t := tryFrom(ctx); t != nil; t = t.job.caller {
		chain = append(chain, t.job.msg.Metadata)
	}
	return flow.CheckChain(route, msg.Metadata, chain)
}

// nestedInTurn runs a nested call that waits in the store.
func (r *Runner) nestedInTurn(
	ctx, waiting context.Context, route *command.Route, msg *message.Message, own *permit,
) (wire.Reply, error) {
	call := r.Flow.Call(wire.Topic(r.Queue, route.Queue), msg.UUID, func() bool {
		return r.Gate.Paused(route.QueueName())
	})
	defer func() {
		ctx, cancel := r.detached()
		defer cancel()
		call.End(ctx)
	}()
	for {
		// Whoever has the turn may need this worker.
		own.yield()
		lease, err := call.Await(waiting)
		if errors.Is(err, driver.ErrCancelled) {
			return wire.Reply{Error: &wire.Failure{Text: err.Error(), Cancelled: true}}, nil
		} else if err != nil {
			return wire.Reply{}, fmt.Errorf("it did not get its turn: %w", err)
		}
		release, waitedForRate, err := r.admitNested(waiting, route, own, true)
		if err != nil {
			return wire.Reply{}, err
		}
		if turn := flow.TurnFrom(lease); r.limiter(route.QueueName()).awaitTurn(turn, waitedForRate) && turn.Held() {
			defer release()
			ctx, stop := context.WithCancelCause(ctx)
			defer stop(nil)
			defer context.AfterFunc(lease, func() { stop(driver.ErrLeaseLost) })()
			lease.Value(driver.CancellableKey{}).(driver.Cancellable).OnCancel(func() { stop(driver.ErrCancelled) })
			return r.runHere(ctx, route, msg, nestedCall, own, true, turn).reply, nil
		}
		release()
	}
}
