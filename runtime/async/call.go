package async

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// callTimeout bounds a call that waits, where its context has no deadline.
const callTimeout = 30 * time.Second

// Call queues cmd, waits for a worker's reply, and returns what the method
// returned. The method's error passes errors.Is and errors.As for the
// command's listed errors; any other arrives as a [*RemoteError].
//
// If ctx ends first, or 30 seconds pass where it has no deadline, or the reply is
// lost, the error matches [ErrMayRun]. No worker starts the call after its deadline.
// A call inside a transaction, or with a delay, is refused.
//
// Made with a method's context, a call to a command that is registered on bus
// runs at once in the same goroutine, so that workers cannot all wait for each other.
//
// Where the command is [Inline], Call runs the method and returns its own error.
func Call[R any](ctx context.Context, bus *Bus, cmd Command[R], opts ...Option) (R, error) {
	var result R
	if isNil(cmd) {
		return result, errNilCommand
	}
	s := specOf(cmd)
	var reply wire.Reply
	var inline error
	c, err := bus.composeCall(ctx, s, addressOf(cmd), resolve(ctx, opts))
	if err == nil {
		err = c.watch(ctx, observe.Call, func(ctx context.Context) (err error) {
			if route := c.switchedRoute(ctx); route != nil {
				v := c.runSwitched(ctx, route)
				reply, inline = c.makeReply(s, v.result, v.err), v.err
			} else {
				reply, err = c.call(ctx)
			}
			return err
		})
	}
	if err != nil {
		return result, fmt.Errorf("async: call %s: %w", s.Name, err)
	}
	result, err = decodeReply[R](s, reply)
	if inline != nil {
		return result, inline
	}
	return result, err
}

func (b *Bus) composeCall(ctx context.Context, s spec, args any, o options) (*outgoing, error) {
	if driver.TxFrom(ctx) != nil {
		return nil, errors.New("a call that waits cannot be made inside a transaction, since no worker sees it before the commit; use Submit")
	}
	c, err := b.compose(ctx, s, args, o)
	if err != nil {
		return nil, err
	}
	if c.msg.Metadata[wire.Due] != "" {
		return nil, errors.New("a call that waits cannot be delayed; use Send or Submit")
	}
	c.waits, c.tracked = true, o.dedupe != nil
	return c, nil
}

func (c *outgoing) call(ctx context.Context) (wire.Reply, error) {
	var route *Route
	if _, inMethod := InfoFrom(ctx); inMethod && c.queue == c.cfg.Queue {
		route = c.route(c.spec.Name)
	}
	if route != nil && !c.tracked {
		return c.callInline(ctx, route), nil
	}
	return c.await(ctx, route)
}

// await queues the call and waits for its answer. With a route, it queues only the dedupe key, and runs the call here.
func (c *outgoing) await(caller context.Context, route *Route) (wire.Reply, error) {
	sendCtx, cancelSend := driver.WithDefaultTimeout(caller, c.cfg.SendTimeout)
	defer cancelSend()
	ctx, cancel := driver.WithDefaultTimeout(caller, callTimeout)
	defer cancel()
	deadline, _ := ctx.Deadline()
	md, id := c.msg.Metadata, c.msg.UUID
	wire.SetTime(md, wire.Deadline, deadline)

	answer := func() (wire.Reply, error) { return c.callInline(caller, route), nil }
	if route != nil {
		// The message comes too late to run. It only closes the record, should this process die.
		wire.SetTime(md, wire.Due, deadline)
	} else {
		line, err := c.replyLine(sendCtx)
		if err != nil {
			return wire.Reply{}, err
		}
		line.addressTo(md)
		replies := line.expect(id)
		defer line.forget(id)
		answer = func() (wire.Reply, error) { return c.receive(ctx, line, replies) }
	}

	first, err := c.enqueueOver(sendCtx, 0)
	for ; err == nil && first.ID != id; first, err = c.enqueueOver(ctx, first.version) {
		outcome, err := c.awaitOutcome(ctx, first.ID)
		if err != nil {
			return wire.Reply{}, err
		}
		// A first call that never ran leaves its key to this one.
		if !outcome.Dropped {
			return outcome.Reply, nil
		}
	}
	if err != nil {
		return wire.Reply{}, err
	}
	return answer()
}

func (c *outgoing) receive(ctx context.Context, line *replyLine, replies <-chan []byte) (reply wire.Reply, err error) {
	var data []byte
	select {
	case data = <-replies:
	case <-line.lost:
		err = cmp.Or(context.Cause(c.life), errors.New("the reply was lost with its connection"))
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil && len(replies) == 0 {
		return reply, &MayRunError{ID: c.msg.UUID, Err: err}
	}
	if err != nil {
		data = <-replies
	}
	if err := json.Unmarshal(data, &reply); err != nil {
		return reply, &MayRunError{ID: c.msg.UUID, Err: fmt.Errorf("the reply cannot be read: %w", err)}
	}
	return reply, nil
}

func (c *core) makeReply(s spec, result any, failure error) wire.Reply {
	var reply wire.Reply
	if result != nil {
		var err error
		if reply.Result, err = c.encode(s, result); err != nil {
			reply.Result = nil
			if failure == nil {
				failure = fmt.Errorf("async: %s ran, but its result cannot be returned: %w", s.Name, err)
			}
		}
	}
	if failure != nil {
		reply.Error = encodeFailure(s.Errors, failure)
		reply.Error.Text = wire.Cut(reply.Error.Text, max(c.cfg.MaxPayload, wire.MaxError))
	}
	return reply
}

func decodeReply[R any](s spec, reply wire.Reply) (R, error) {
	var result R
	// Lenient, since a newer worker may add a field, and the method has already run.
	if reply.Result != nil {
		if err := s.Codec.Unmarshal(reply.Result, &result, true); err != nil {
			var zero R
			return zero, fmt.Errorf("async: %s ran, but its result cannot be read: %w", s.Name, err)
		}
	}
	if reply.Error != nil {
		return result, decodeFailure(s.Errors, reply.Error)
	}
	return result, nil
}
