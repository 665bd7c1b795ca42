package sender

import (
	"context"
	"errors"

	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/flow"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// control gives a call under flow control its keys, with which it goes to the store.
func (s *Sender) control(ctx context.Context, c *call) error {
	mark, md := &c.Spec.Flow, c.msg.Metadata
	if c.Priority != nil && (mark.IsSet() || *c.Priority != wire.Normal) {
		if *c.Priority < wire.High || *c.Priority > wire.Low {
			return errors.New("the priority is not one of PriorityHigh, PriorityNormal and PriorityLow")
		}
		md[wire.Priority] = c.Priority.String()
	}
	if !flow.Wants(&c.Spec, md) {
		return nil
	}
	var texts command.Keys
	if c.Keys != nil {
		var err error
		if texts, err = c.Keys(c.msg.Payload); err != nil {
			return err
		}
	}
	elsewhere := s.isElsewhere(c)
	switch {
	case mark.Debounce > 0 && c.Due != nil:
		return errors.New("its mark has debounce=, which sets its time, so it cannot be sent with After or At")
	case elsewhere && mark.Order:
		return errors.New("its mark has order, which a broker does not keep; " +
			"send it from its own service, or give both services one database as their backend")
	case elsewhere:
		return nil
	case s.Transport.Store == nil:
		return command.NeedsStore("flow control (order, limit=, rate=, unique, debounce=, gather= or a priority)")
	}
	if err := flow.HideArguments(ctx, s.Box, c.Queue, mark, &texts); err != nil {
		return err
	}
	c.controlled = true
	c.keys = flow.KeysOf(c.Queue, &c.Spec, md, texts, s.Values.Essential())
	if c.keys.IsKeyed() {
		return s.Transport.NoFlow
	}
	return nil
}

// UniqueKeys returns the keys of the commands whose duplicate a call would be.
func (s *Sender) UniqueKeys(ctx context.Context, r Request) ([]string, error) {
	if !r.Spec.Flow.HasDuplicates() {
		return nil, errors.New("its mark has neither unique nor debounce=, so it has no key to go by; " +
			"cancel it through its ticket or the backlog")
	}
	r.Due = nil
	r.Dedupe = nil
	r.Priority = nil
	c, err := s.composePlain(ctx, r, s.Transport.Now(), "")
	switch {
	case err != nil:
		return nil, err
	case c.keys.Unique == "":
		return nil, errors.New("it waits beyond a broker, in another service's store; withdraw it there")
	case s.Box.Cipher == nil || !r.Spec.Flow.ComparesArguments():
		return []string{c.keys.Unique}, nil
	}
	// Those that were sent before the service had a cipher have another.
	texts, err := c.Keys(c.msg.Payload)
	plain := flow.KeysOf(c.Queue, &c.Spec, c.msg.Metadata, texts, s.Values.Essential())
	return []string{c.keys.Unique, plain.Unique}, err
}
