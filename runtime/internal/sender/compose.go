package sender

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/batches"
	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// compose makes the message of one call, which is a member of the context's batch if it has one.
func (s *Sender) compose(ctx context.Context, r Request) (*call, error) {
	return s.composeAt(ctx, r, s.Transport.Now(), batches.StageFrom(ctx))
}

func (s *Sender) composeAt(ctx context.Context, r Request, now time.Time, stage *batches.Stage) (*call, error) {
	c, err := s.composePlain(ctx, r, now, stage)
	if err == nil && c.Dedupe != nil {
		c.digest, err = s.Box.Digest(ctx, c.Queue, c.msg.Payload)
	}
	if err == nil {
		err = s.Box.Encrypt(c.msg)
	}
	return c, err
}

// composePlain leaves the arguments as they are, even with a cipher.
func (s *Sender) composePlain(ctx context.Context, r Request, now time.Time, stage *batches.Stage) (*call, error) {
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
	case stage != nil && !stage.Takes(r.Queue, s.Transport.Store):
		return nil, errors.New(
			"its context is a batch's, whose members must be commands of the same service, sent through the same store")
	}
	c := &call{Request: r, topic: wire.Topic(r.Queue, r.Spec.Queue), stage: stage}
	payload, err := c.Spec.Encode(r.Args, s.MaxPayload)
	if err != nil {
		return nil, err
	}
	c.msg = message.NewMessage(wire.NewID(), payload)
	md := c.msg.Metadata
	wire.Stamp(md, r.Spec.Name, now)
	if stage != nil {
		md[wire.Batch] = stage.ID
	}
	if r.Due != nil {
		switch due := r.Due(now); {
		case due.Sub(now) > command.MaxDelay:
			return nil, errors.New("the delay is over the limit of ten years")
		case due.After(now):
			wire.SetTime(md, wire.Due, due)
		}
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
	if size := wire.Size(md); size > wire.MaxSentMetadata {
		return nil, driver.TooLarge(fmt.Errorf("the metadata, with its context values, has %d bytes, "+
			"over the limit of %d", size, wire.MaxSentMetadata))
	}
	return c, nil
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
		return command.NeedsStore("a mark with index= or keep=")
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

func (s *Sender) noteParent(ctx context.Context, md message.Metadata) {
	if parent := s.Runner.Current(ctx); parent != "" {
		md[wire.Parent] = parent
	}
}
