package sender

import (
	"context"
	"errors"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/batches"
	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Template checks a call as a send would, and returns it for a batch or a schedule to send later.
func (s *Sender) Template(ctx context.Context, r Request) (*wire.Template, error) {
	c, err := s.composeAt(ctx, r, s.Transport.Now(), "")
	if err != nil {
		return nil, err
	}
	md := c.msg.Metadata
	kept := wire.Inherited(md)
	wire.Carry(md, kept, wire.Priority, wire.ExpiresAfter)
	if wire.IsEncrypted(md) {
		wire.Carry(md, kept, wire.FormatVersion)
	}
	if md[wire.Due] != "" && r.Due != nil {
		kept[wire.Due] = md[wire.Due]
	}
	return &wire.Template{
		Command:  r.Spec.Name,
		Queue:    r.Spec.QueueName(),
		Payload:  string(c.msg.Payload),
		Metadata: kept,
	}, nil
}

// CommitTemplated commits a write, and tells the telemetry of its commands, which were made from templates.
func (s *Sender) CommitTemplated(ctx context.Context, b driver.Write) (err error) {
	b.Put = slices.Clone(b.Put)
	for i, e := range b.Put {
		name := e.Message.Metadata[wire.Command]
		if name == "" {
			continue
		}
		// Only a name from the program may become a label.
		step := observe.Step{Kind: observe.Send, Subject: observe.Subject{Topic: e.Topic}, Message: e.Message}
		route := s.Routes.Route(name)
		if route != nil {
			step.Command = route.Name
		}
		s.keepInStore(ctx, &b.Put[i], route)
		_, end := s.Meter.Begin(ctx, step)
		defer func() {
			end(observe.End{Err: err, Void: errors.Is(err, driver.ErrConflict)})
			if err == nil && route != nil {
				s.Meter.Count(&route.Spec, s.Queue, report.Activity{Sent: 1})
			}
		}()
	}
	return s.Transport.Commit(ctx, b)
}

// keepInStore gives a command that was made from a template its row, which its batch or its timer goes by.
// If route is nil, or cannot read it, its worker gives it its keys.
func (s *Sender) keepInStore(ctx context.Context, e *driver.Envelope, route *command.Route) {
	if s.Transport.Store == nil {
		return
	}
	e.Own = true
	e.Once = route != nil && route.Tx
	e.Keys.Priority = int(wire.Normal - wire.LevelIn(e.Message.Metadata, wire.Normal))
	if route != nil {
		_ = s.Flow.GiveKeys(ctx, e, route)
	}
}

// Resend queues a new command of a service from a template, and returns its tracking number.
func (s *Sender) Resend(ctx context.Context, service string, t *wire.Template) (string, error) {
	if batches.StageFrom(ctx) != nil {
		return "", errors.New("its context is a batch's, and it cannot be a member")
	}
	msg := t.Message(s.Transport.Now())
	s.noteParent(ctx, msg.Metadata)
	if err := s.encryptAnew(msg); err != nil {
		return "", err
	}
	ctx, cancel := driver.WithDefaultTimeout(ctx, s.Timeout)
	defer cancel()
	topic, commit := wire.Topic(service, t.Queue), s.CommitTemplated
	if service != s.Queue {
		commit = s.Transport.Commit
	}
	err := commit(ctx, driver.Write{Put: []driver.Envelope{{Topic: topic, Message: msg}}})
	switch {
	case err == nil:
		s.Roster.Queued(topic, service, t.Queue)
		return msg.UUID, nil
	case driver.IsNotSent(err):
		return "", err
	}
	return msg.UUID, &command.MayRunError{ID: msg.UUID, Err: err}
}

// encryptAnew has a stored message take the cipher's present key. A process with no cipher leaves it as it is.
func (s *Sender) encryptAnew(msg *message.Message) (err error) {
	if s.Box.Cipher == nil {
		return nil
	}
	if msg.Payload, err = s.Box.Payload(msg); err != nil {
		return err
	}
	return s.Box.Encrypt(msg)
}
