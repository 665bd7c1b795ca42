package sender

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/batches"
	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
	"github.com/asyncgen/asyncgen/runtime/internal/workflow"
)

// compose makes the message of one call, which is a member of the context's batch if it has one.
func (s *Sender) compose(ctx context.Context, r Request) (*call, error) {
	return s.composeStaged(ctx, r, s.Transport.Now(), batches.StageFrom(ctx))
}

var errForeignMember = errors.New(
	"its context is a batch's, whose members must be commands of the same service, sent through the same store")

// composeStaged makes a member of a stage, unless that is nil.
func (s *Sender) composeStaged(ctx context.Context, r Request, now time.Time, stage *batches.Stage) (*call, error) {
	if stage == nil {
		return s.composeAt(ctx, r, now, "")
	}
	if !stage.Takes(r.Queue, s.Transport.Store) {
		return nil, errForeignMember
	}
	c, err := s.composeAt(ctx, r, now, stage.ID)
	if err == nil {
		c.stage = stage
	}
	return c, err
}

// composeAt makes a member of the batch that has an ID, unless that is empty.
func (s *Sender) composeAt(ctx context.Context, r Request, now time.Time, batch string) (*call, error) {
	c, err := s.composePlain(ctx, r, now, batch)
	if err == nil && c.Dedupe != nil {
		c.digest, err = s.Box.Digest(ctx, c.Queue, c.msg.Payload)
	}
	if err == nil {
		err = s.Box.Encrypt(c.msg)
	}
	return c, err
}

// composePlain leaves the arguments as they are, even with a cipher.
func (s *Sender) composePlain(ctx context.Context, r Request, now time.Time, batch string) (*call, error) {
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case r.Spec.Name == "":
		return nil, errors.New("the command has no name")
	case r.Dedupe != nil && *r.Dedupe == "":
		return nil, errors.New("the dedupe key is empty")
	case r.Dedupe != nil && s.Keys == nil:
		return nil, command.NeedsStore("Dedupe")
	case driver.TxFrom(ctx) != nil && s.Transport.Store == nil:
		return nil, command.NeedsStore("sending in the context's transaction")
	case batch != "" && r.Spec.IsSignal():
		return nil, errors.New("it is a signal, which cannot be a member of a batch")
	}
	c := &call{Request: r, topic: wire.Topic(r.Queue, r.Spec.Queue), via: s.Transport}
	payload, err := c.Spec.Encode(r.Args, s.MaxPayload)
	if err != nil {
		return nil, err
	}
	c.arguments = payload
	c.msg = message.NewMessage(wire.NewID(), payload)
	md := c.msg.Metadata
	wire.Stamp(md, r.Spec.Name, now)
	if batch != "" {
		md[wire.Batch] = batch
	}
	if r.Spec.Workflow {
		wire.SetCount(md, wire.Steps, 0)
	}
	if r.Due != nil {
		switch due := r.Due(now); {
		case due.Sub(now) > command.MaxDelay:
			return nil, errors.New("the delay is over the limit of ten years")
		case due.After(now):
			wire.SetTime(md, wire.Due, due)
		}
	}
	if err := c.noteExpiry(); err != nil {
		return nil, err
	}
	if err := s.Values.Write(ctx, md); err != nil {
		return nil, err
	}
	if err := s.control(ctx, c); err != nil {
		return nil, err
	}
	if err := s.remember(ctx, c); err != nil {
		return nil, err
	}
	if err := s.address(c); err != nil {
		return nil, err
	}
	if size := wire.Size(md); size > wire.MaxSentMetadata {
		return nil, driver.TooLarge(fmt.Errorf("the metadata, with its context values, has %d bytes, "+
			"over the limit of %d", size, wire.MaxSentMetadata))
	}
	return c, nil
}

func (c *call) noteExpiry() error {
	switch after := *cmp.Or(c.Expires, &c.Spec.Expires); {
	case after == 0 && c.Expires == nil:
	case after <= 0 || after > command.MaxDelay:
		return fmt.Errorf("it is to expire after %v; give a time that is positive, and at most ten years", after)
	case after < c.Spec.Flow.Debounce:
		return fmt.Errorf("it is to expire after %v, which is before the end of its debounce=", after)
	case after <= c.Spec.Flow.GatherWait:
		return fmt.Errorf("it is to expire after %v, which is before the end of the wait of its gather=", after)
	default:
		wire.SetExpiresAfter(c.msg.Metadata, after)
	}
	return nil
}

// isElsewhere reports a call for a service that may have another store. Its workers then give it its keys and indexes.
func (s *Sender) isElsewhere(c *call) bool { return c.Queue != s.Queue && !s.Transport.Backend.InStore }

// remember gives a call what the history finds it by.
func (s *Sender) remember(ctx context.Context, c *call) error {
	s.noteParent(ctx, c.msg.Metadata)
	switch {
	case !c.Spec.NeedsRow() || s.isElsewhere(c):
		return nil
	case s.Transport.Store == nil:
		return command.NeedsStore("a mark with " + command.RowOptions)
	}
	c.remembered = true
	if c.Indexes == nil {
		return nil
	}
	values, err := c.Indexes()
	if err == nil {
		c.Spec.Indexes.Write(c.msg.Metadata, values)
	}
	return err
}

// address gives a signal the key by which a workflow finds it.
func (s *Sender) address(c *call) error {
	if !c.Spec.IsSignal() {
		return nil
	}
	keys, err := c.Keys(c.arguments)
	md := c.msg.Metadata
	switch {
	case err != nil:
		return err
	case keys.Signal == "":
		return fmt.Errorf("the signal's key, %s, is empty, so no workflow could await it", c.Spec.Signal.Path)
	case s.isElsewhere(c):
		return nil
	}
	c.waitKey = workflow.SignalKey(c.Queue, c.Spec.Name, keys.Signal, md, s.Values.Essential())
	// Waking its workflow takes no time, and should not wait behind a backlog.
	c.keys.Priority = 1
	return nil
}

func (s *Sender) noteParent(ctx context.Context, md message.Metadata) {
	if parent := s.Runner.Current(ctx); parent != "" {
		md[wire.Parent] = parent
	}
}
