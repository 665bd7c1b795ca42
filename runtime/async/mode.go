package async

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Mode says how a command's calls run.
type Mode string

// The modes.
const (
	// Queued calls go through the backend.
	Queued Mode = "queued"
	// Inline calls run once, in the caller's goroutine, and return the method's
	// error. They have no retries and leave no dead letter.
	Inline Mode = "inline"
	// Configured removes a switch, so that a wider one or [Config.Inline] decides again.
	Configured Mode = "configured"
)

// SetMode switches a command ("mail.Mailer.Send"), a service ("mail.Mailer") or
// everything ("*"), and removes the narrower switches within it. With a store
// the switch persists, and reaches each process within two seconds.
//
// Commands that are already queued still run. [Submit], ticks, and calls with a
// delay, a dedupe key or a transaction stay queued, as do all calls in a process
// that has not registered the implementation.
func (b *Bus) SetMode(ctx context.Context, name string, mode Mode) error {
	err := b.checkOwner()
	switch {
	case err != nil:
	case mode != Queued && mode != Inline && mode != Configured:
		err = fmt.Errorf("the mode %q is not one of %s, %s and %s", mode, Inline, Queued, Configured)
	default:
		err = b.changeControls(ctx, func(control *wire.Control) error { return b.setMode(control, name, mode) })
	}
	if err != nil {
		return fmt.Errorf("async: set mode: %w", err)
	}
	return nil
}

func (c *core) setMode(control *wire.Control, name string, mode Mode) error {
	list := c.catalogue(control)
	if _, err := pick("command or service", name, slices.AppendSeq(list.switches(), maps.Keys(control.Modes))); err != nil {
		return err
	}
	modes := map[string]string{}
	for key, value := range control.Modes {
		if name != all && key != name && list[key].Service != name {
			modes[key] = value
		}
	}
	if mode != Configured {
		modes[name] = string(mode)
	}
	control.Modes = modes
	return nil
}

// modeOf follows the narrowest switch, or else the configuration.
func (c *core) modeOf(control *wire.Control, command, service string) (mode Mode, switched bool) {
	mode = Queued
	for _, name := range [...]string{command, service, all} {
		if set, ok := control.Modes[name]; ok {
			return Mode(set), true
		}
		if slices.Contains(c.cfg.Inline, name) {
			mode = Inline
		}
	}
	return mode, false
}

// switchedRoute returns the route on which the switch has this call run inline, or nil.
func (c *outgoing) switchedRoute(ctx context.Context) *Route {
	if c.queue != c.cfg.Queue || c.dedupe != nil || c.msg.Metadata[wire.Due] != "" || driver.TxFrom(ctx) != nil {
		return nil
	}
	route, state := c.route(c.spec.Name), c.controls()
	if route != nil {
		state = c.awaitControls(ctx)
		// A process that runs everything inline may never call Start, which would report these.
		c.namesChecked.Do(func() {
			if err := c.checkConfiguredNames(&state.value); err != nil {
				c.cfg.Logger.ErrorContext(ctx, "async: the configuration has an unknown name", "error", err.Error())
			}
		})
	}
	if mode, _ := c.modeOf(&state.value, c.spec.Name, c.spec.Service); mode != Inline {
		return nil
	}
	if route == nil {
		if _, told := state.told.LoadOrStore(c.spec.Name, true); !told {
			c.cfg.Logger.WarnContext(ctx, "async: command stays queued, since this process has no implementation registered to run inline", "command", c.spec.Name)
		}
	}
	return route
}
