package async

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

var errNilCommand = errors.New("async: the command is nil")

// Send queues cmd, and returns nil once the backend has it. Any result is
// discarded. An error that matches [ErrMayRun] leaves the outcome unknown;
// after any other, nothing was queued.
//
// Where the command is [Inline], Send runs the method and returns its error.
func Send[R any](ctx context.Context, bus *Bus, cmd Command[R], opts ...Option) error {
	if isNil(cmd) {
		return errNilCommand
	}
	s := specOf(cmd)
	inline, err := bus.send(ctx, s, addressOf(cmd), resolve(ctx, opts))
	if err == nil {
		return inline
	}
	err = fmt.Errorf("async: send %s: %w", s.Name, err)
	if s.BestEffort {
		bus.reportLostSend(ctx, s.Name, err)
	}
	return err
}

// send returns the error of a method that ran inline apart from that of the sending.
func (b *Bus) send(ctx context.Context, s spec, args any, o options) (inline, err error) {
	c, err := b.compose(ctx, s, args, o)
	if err != nil {
		return nil, err
	}
	err = c.watch(ctx, observe.Send, func(ctx context.Context) (err error) {
		if route := c.switchedRoute(ctx); route != nil {
			inline = c.runSwitched(ctx, route).err
		} else {
			_, err = c.enqueue(ctx)
		}
		return err
	})
	return inline, err
}

// outgoing is one call on its way to the backend.
type outgoing struct {
	*Bus
	options
	spec  spec
	topic string
	msg   *message.Message
	// tracked gives it an outcome record, and waits says that its caller waits.
	tracked, waits bool
}

// compose makes the message of one call.
func (b *Bus) compose(ctx context.Context, s spec, args any, o options) (*outgoing, error) {
	if err := b.checkOpen(); err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if s.Name == "" {
		return nil, errors.New("the command has no name")
	}
	switch {
	case o.dedupe != nil && *o.dedupe == "":
		return nil, errors.New("the dedupe key is empty")
	case o.dedupe != nil && b.store == nil:
		return nil, needsStore("Dedupe")
	case driver.TxFrom(ctx) != nil && b.store == nil:
		return nil, needsStore("sending in the context's transaction")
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
	stamp(md, s.Name, now)
	if !due.IsZero() {
		wire.SetTime(md, wire.Due, due)
	}
	if err := writeContextValues(ctx, b.cfg.ContextValues, md); err != nil {
		return nil, err
	}
	if size := wire.Size(md); size > wire.MaxSentMetadata {
		return nil, fmt.Errorf("the metadata, with its context values, has %d bytes, over the limit of %d", size, wire.MaxSentMetadata)
	}
	return &outgoing{Bus: b, options: o, spec: s, topic: wire.Topic(b.queue, s.Queue), msg: msg}, nil
}

// stamp writes the metadata that each new command has.
func stamp(md message.Metadata, name string, now time.Time) {
	md[wire.Command] = name
	wire.SetCount(md, wire.FormatVersion, wire.Version)
	wire.SetTime(md, wire.Sent, now)
}

func (c *core) encode(s spec, ptr any) ([]byte, error) {
	data, err := s.Codec.Marshal(ptr)
	if err == nil && len(data) > c.cfg.MaxPayload {
		err = fmt.Errorf("the payload has %d bytes, over the limit of %d (Config.MaxPayload)", len(data), c.cfg.MaxPayload)
	}
	return data, err
}

// enqueue commits the call, and returns its tracking number, or that of the call that it repeats.
func (c *outgoing) enqueue(ctx context.Context) (string, error) {
	first, err := c.enqueueOver(ctx, 0)
	return first.ID, err
}

// enqueueOver takes the call's dedupe key from a record that has no more than that version.
func (c *outgoing) enqueueOver(ctx context.Context, version int64) (firstCall, error) {
	ctx, cancel := driver.WithDefaultTimeout(ctx, c.cfg.SendTimeout)
	defer cancel()
	own := firstCall{Dedupe: wire.Dedupe{ID: c.msg.UUID}}
	batch := driver.Batch{Put: []driver.Envelope{c.parcel(c.topic, c.msg)}}
	if c.tracked {
		batch.Set = []driver.Record{c.track(c.queue, c.msg)}
	}
	var err error
	if c.dedupe != nil {
		batch.Put[0].DedupeKey = *c.dedupe
		own, err = c.commitOnce(ctx, batch, version)
	} else if err = c.commit(ctx, batch); errors.Is(err, driver.ErrConflict) {
		// Nobody else knows this ID, so a commit that seemed lost has happened.
		err = nil
	}
	if err != nil && !driver.IsNotSent(err) {
		err = &MayRunError{ID: c.msg.UUID, Err: err}
	}
	return own, err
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
