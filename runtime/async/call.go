package async

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/codec"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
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
//
// Made with a method's context, a call to a command that is registered on bus
// runs at once in the same goroutine, so that workers cannot all wait for each other.
func Call[R any](ctx context.Context, bus *Bus, cmd Command[R], opts ...Option) (R, error) {
	var result R
	if isNil(cmd) {
		return result, errNilCommand
	}
	s := specOf(cmd)
	reply, err := bus.call(ctx, s, addressOf(cmd), resolve(ctx, opts))
	if err != nil {
		return result, fmt.Errorf("async: call %s: %w", s.Name, err)
	}
	return decodeReply[R](s, reply)
}

func (b *Bus) call(ctx context.Context, s spec, args any, o options) ([]byte, error) {
	msg, err := b.compose(ctx, s, args, o)
	if err != nil {
		return nil, err
	}
	if msg.Metadata[wire.Due] != "" {
		return nil, errors.New("a call that waits cannot be delayed; use Send")
	}
	if _, inMethod := InfoFrom(ctx); inMethod && b.queue == b.cfg.Queue {
		if route := b.route(s.Name); route != nil {
			return b.callInline(ctx, route, msg), nil
		}
	}
	sendCtx, cancelSend := driver.WithDefaultTimeout(ctx, b.cfg.SendTimeout)
	defer cancelSend()
	ctx, cancel := driver.WithDefaultTimeout(ctx, callTimeout)
	defer cancel()

	line, err := b.replyLine(sendCtx)
	if err != nil {
		return nil, err
	}
	id := msg.UUID
	answer := line.expect(id)
	defer line.forget(id)
	deadline, _ := ctx.Deadline()
	wire.SetTime(msg.Metadata, wire.Deadline, deadline)
	msg.Metadata[wire.ReplyTo] = line.address
	if err := b.submit(sendCtx, s, msg); err != nil {
		return nil, err
	}
	select {
	case reply := <-answer:
		return reply, nil
	case <-line.lost:
		err = errors.New("the reply was lost with its connection")
		if b.life.Err() != nil {
			err = ErrClosed
		}
	case <-ctx.Done():
		err = ctx.Err()
	}
	select {
	case reply := <-answer:
		return reply, nil
	default:
		return nil, &MayRunError{ID: id, Err: err}
	}
}

// callInline runs one try here, through the same codec and middleware as a worker's.
func (b *Bus) callInline(caller context.Context, route *Route, msg *message.Message) []byte {
	info := Info{ID: msg.UUID, Command: route.spec.Name, Attempt: 1, MaxAttempts: 1}
	var reply []byte
	b.try(valueless{caller}, route, msg, info, func(result any, err error) {
		reply = b.encodeReply(route.spec, result, err)
	})
	return reply
}

// valueless ends with its context but has none of its values, as if a queue lay between.
type valueless struct{ context.Context }

func (valueless) Value(any) any { return nil }

func (c *core) encodeReply(s spec, result any, failure error) []byte {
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
	// Each raw part of reply came from an encoder, so this cannot fail.
	data, _ := codec.JSON{}.Marshal(&reply)
	return data
}

func decodeReply[R any](s spec, data []byte) (R, error) {
	var result R
	var reply wire.Reply
	err := json.Unmarshal(data, &reply)
	if err == nil && reply.Result != nil {
		// Lenient, since a newer worker may add a field, and the method has already run.
		err = s.Codec.Unmarshal(reply.Result, &result, true)
	}
	if err != nil {
		var zero R
		return zero, fmt.Errorf("async: %s ran, but its reply cannot be read: %w", s.Name, err)
	}
	if reply.Error != nil {
		return result, decodeFailure(s.Errors, reply.Error)
	}
	return result, nil
}
