package sender

import (
	"context"
	"errors"
	"slices"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Template checks a call as a send would, and returns it for a batch or a schedule to send later.
func (s *Sender) Template(ctx context.Context, r Request) (*wire.Template, error) {
	c, err := s.composeAt(ctx, r, s.Transport.Now(), nil)
	if err != nil {
		return nil, err
	}
	md := c.msg.Metadata
	kept := wire.Inherited(md)
	if md[wire.Priority] != "" {
		kept[wire.Priority] = md[wire.Priority]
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
		s.keepInStore(&b.Put[i], route)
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
func (s *Sender) keepInStore(e *driver.Envelope, route *command.Route) {
	if s.Transport.Store == nil {
		return
	}
	e.Own = true
	e.Once = route != nil && route.Tx
	e.Keys.Priority = int(wire.Normal - wire.LevelIn(e.Message.Metadata, wire.Normal))
	if route != nil {
		_ = s.Flow.GiveKeys(e, route)
	}
}
