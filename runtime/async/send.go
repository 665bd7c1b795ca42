package async

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

var errNilCommand = errors.New("async: the command is nil")

// Send queues cmd, and returns nil once the backend has it. Any result is
// discarded. An error that matches [ErrMayRun] leaves the outcome unknown;
// after any other, nothing was queued.
func Send[R any](ctx context.Context, bus *Bus, cmd Command[R], opts ...Option) error {
	if isNil(cmd) {
		return errNilCommand
	}
	s := specOf(cmd)
	err := bus.send(ctx, s, addressOf(cmd), resolve(ctx, opts))
	if err == nil {
		return nil
	}
	err = fmt.Errorf("async: send %s: %w", s.Name, err)
	if s.BestEffort {
		bus.reportLostSend(ctx, s.Name, err)
	}
	return err
}

func (b *Bus) send(ctx context.Context, s spec, args any, o options) error {
	msg, err := b.compose(ctx, s, args, o)
	if err != nil {
		return err
	}
	ctx, cancel := driver.WithDefaultTimeout(ctx, b.cfg.SendTimeout)
	defer cancel()
	return b.submit(ctx, s, msg)
}

// compose makes the message of one call.
func (b *Bus) compose(ctx context.Context, s spec, args any, o options) (*message.Message, error) {
	if err := b.checkOpen(); err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if s.Name == "" {
		return nil, errors.New("the command has no name")
	}
	payload, err := b.encode(s, args)
	if err != nil {
		return nil, err
	}
	now := b.driver.Now()
	due, err := o.dueTime(now)
	if err != nil {
		return nil, err
	}
	msg := message.NewMessage(wire.NewID(), payload)
	md := msg.Metadata
	md[wire.Command] = s.Name
	wire.SetCount(md, wire.FormatVersion, wire.Version)
	wire.SetTime(md, wire.Sent, now)
	if !due.IsZero() {
		wire.SetTime(md, wire.Due, due)
	}
	if err := writeContextValues(ctx, b.cfg.ContextValues, md); err != nil {
		return nil, err
	}
	if size := wire.Size(md); size > wire.MaxSentMetadata {
		return nil, fmt.Errorf("the metadata, with its context values, has %d bytes, over the limit of %d", size, wire.MaxSentMetadata)
	}
	return msg, nil
}

func (c *core) encode(s spec, ptr any) ([]byte, error) {
	data, err := s.Codec.Marshal(ptr)
	if err == nil && len(data) > c.cfg.MaxPayload {
		err = fmt.Errorf("the payload has %d bytes, over the limit of %d (Config.MaxPayload)", len(data), c.cfg.MaxPayload)
	}
	return data, err
}

// submit hands a new command to the backend.
func (b *Bus) submit(ctx context.Context, s spec, msg *message.Message) error {
	id := msg.UUID
	err := b.publish(ctx, wire.Topic(b.queue, s.Queue), msg)
	if err != nil && !driver.IsNotSent(err) {
		return &MayRunError{ID: id, Err: err}
	}
	return err
}

func (c *core) publish(ctx context.Context, topic string, msg *message.Message) error {
	msg.SetContext(ctx)
	return redact(c.backend.Publish(topic, msg))
}

// addressOf returns a pointer to cmd's struct, or to a copy of it.
func addressOf[R any](cmd Command[R]) any {
	v := reflect.ValueOf(cmd)
	if v.Kind() == reflect.Pointer {
		return cmd
	}
	ptr := reflect.New(v.Type())
	ptr.Elem().Set(v)
	return ptr.Interface()
}
