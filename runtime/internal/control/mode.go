package control

import (
	"context"
	"maps"
	"slices"

	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// The modes, as async.Mode describes them.
const (
	Queued     = "queued"
	Inline     = "inline"
	Configured = "configured"
)

// SetMode switches a command, a service or "*", and removes the narrower switches within it.
func (c *Control) SetMode(ctx context.Context, name, mode string) error {
	return c.change(ctx, func(control *wire.Control) error {
		list := c.Catalogue(control)
		_, err := Pick("command or service", name, slices.AppendSeq(list.switches(), maps.Keys(control.Modes)))
		if err != nil {
			return err
		}
		modes := map[string]string{}
		for key, value := range control.Modes {
			if name != All && key != name && list[key].Service != name {
				modes[key] = value
			}
		}
		if mode != Configured {
			modes[name] = mode
		}
		control.Modes = modes
		return nil
	})
}

// Mode follows the narrowest switch, or else the configuration.
func (c *Control) Mode(control *wire.Control, command, service string) (mode string, switched bool) {
	mode = Queued
	for _, name := range [...]string{command, service, All} {
		if set, ok := control.Modes[name]; ok {
			return set, true
		}
		if slices.Contains(c.cfg.Inline, name) {
			mode = Inline
		}
	}
	return mode, false
}

// IsInline reports whether the command is inline by a switch or the configuration, as far as is known.
func (c *Control) IsInline(s *command.Spec) bool {
	mode, _ := c.Mode(&c.State().Value, s.Name, s.Service)
	return mode == Inline
}

// InlineRoute returns the route on which the switch has the command run inline, or nil.
func (c *Control) InlineRoute(ctx context.Context, s *command.Spec) *command.Route {
	route, state := c.cfg.Routes.Route(s.Name), c.State()
	if route != nil {
		state = c.loadedState(ctx)
		// A process that runs everything inline may never call CheckNames.
		c.namesChecked.Do(func() {
			if err := c.checkNames(&state.Value); err != nil {
				c.cfg.Logger.ErrorContext(ctx, "async: the configuration has an unknown name", "error", err.Error())
			}
		})
	}
	if mode, _ := c.Mode(&state.Value, s.Name, s.Service); mode != Inline {
		return nil
	}
	if route == nil {
		if _, told := state.told.LoadOrStore(s.Name, true); !told {
			c.cfg.Logger.WarnContext(ctx, "async: command stays queued, "+
				"since this process has no implementation registered to run inline", "command", s.Name)
		}
	}
	return route
}
