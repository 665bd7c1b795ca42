package sender

import (
	"context"
	"errors"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/flow"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// control gives a call under flow control its gates, with which it goes to the store.
func (s *Sender) control(c *call, now time.Time) error {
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
	var keys command.Keys
	if c.Keys != nil {
		var err error
		if keys, err = c.Keys(c.msg.Payload); err != nil {
			return err
		}
	}
	// Another service may have another store. Its workers give the command its gates.
	elsewhere := c.Queue != s.Queue && !s.Transport.Backend.InStore
	switch {
	case mark.Debounce > 0 && c.Due != nil:
		return errors.New("its mark has debounce=, which sets its time, so it cannot be sent with After or At")
	case elsewhere && mark.Order:
		return errors.New("its mark has order, which a broker does not keep; " +
			"send it from its own service, or give both services one database as their backend")
	case elsewhere:
	case s.Transport.Flow == nil:
		return command.NeedsStore("flow control (order, limit=, rate=, unique, debounce= or a priority)")
	default:
		flow.Stamp(c.msg, &c.Spec, keys, s.Values.Essential(), now)
	}
	return nil
}

// TwinsOf returns the gate of the commands whose twin a call would be.
func (s *Sender) TwinsOf(ctx context.Context, r Request) (wire.Gate, error) {
	if !r.Spec.Flow.HasTwins() {
		return "", errors.New("its mark has neither unique nor debounce=, so it has no key to go by; " +
			"cancel it through its ticket or the backlog")
	}
	r.Due, r.Dedupe, r.Priority = nil, nil, nil
	c, err := s.composeAt(ctx, r, s.Transport.Now(), nil)
	if err != nil {
		return "", err
	}
	twins := wire.GatesIn(c.msg.Metadata).Unique
	if twins == "" {
		return "", errors.New("it waits beyond a broker, in another service's store; withdraw it there")
	}
	return twins, nil
}
