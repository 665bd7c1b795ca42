package control

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/asyncgen/asyncgen/runtime/internal/records"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Catalogue is a service's commands, by name.
type Catalogue map[string]wire.Listing

// Registered lists this process's routes, without callbacks.
func (c *Control) Registered() Catalogue {
	list := Catalogue{}
	for route := range c.cfg.Routes.All() {
		if !route.IsCallback() {
			list[route.Name] = route.Listing()
		}
	}
	return list
}

// Catalogue adds what this process has sent or registered to what the workers have announced.
func (c *Control) Catalogue(announced *wire.Control) Catalogue {
	list := Catalogue(c.cfg.Seen())
	maps.Copy(list, announced.Commands)
	maps.Copy(list, c.Registered())
	return list
}

// Announce tells the other processes what is registered on the queues that this one consumes.
// It tries until it has, or ctx ends.
func (c *Control) Announce(ctx context.Context, queues []string) {
	registered := c.Registered()
	isConsumed := func(queue string) bool { return slices.Contains(queues, queue) }
	announce := func(control *wire.Control) error {
		list := Catalogue{}
		maps.Copy(list, control.Commands)
		maps.DeleteFunc(list, func(_ string, l wire.Listing) bool { return isConsumed(l.Queue) })
		for name, listing := range registered {
			if slices.ContainsFunc(listing.Queues(), isConsumed) {
				list[name] = listing
			}
		}
		if maps.Equal(list, control.Commands) {
			return records.ErrUnchanged
		}
		control.Commands = list
		return nil
	}
	c.cfg.Outage.Retry(ctx, "list the commands in the store", func() error { return c.change(ctx, announce) })
}

// Knows reports whether a worker has registered a command under a name, present or earlier.
// It does too if no worker has ever run.
func (c *Control) Knows(announced *wire.Control, name string) bool {
	if len(announced.Commands) == 0 || c.cfg.Routes.Route(name) != nil {
		return true
	}
	for current, listing := range announced.Commands {
		if current == name || slices.Contains(strings.Fields(listing.Was), name) {
			return true
		}
	}
	return false
}

// switches lists the names that the switch takes: commands and services.
func (list Catalogue) switches() []string {
	names := slices.Collect(maps.Keys(list))
	for _, listing := range list {
		if listing.Service != "" {
			names = append(names, listing.Service)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Timers names the commands that are timers, in order.
func (list Catalogue) Timers() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(list)), func(name string) bool {
		return list[name].Timer == wire.Plan{}
	})
}

// Queues lists the service's queues, the main one first.
func (c *Control) Queues(announced *wire.Control) []string {
	names := slices.Concat(c.cfg.Queues, announced.Paused)
	for _, list := range []Catalogue{announced.Commands, c.Catalogue(announced)} {
		for _, listing := range list {
			names = append(names, listing.Queues()...)
		}
	}
	return mainFirst(names)
}

// Of returns the record and the queues of this service, or of another as far as the store tells of them.
func (c *Control) Of(ctx context.Context, service string) (*wire.Control, []string, error) {
	if service == c.cfg.Queue {
		state, err := c.Read(ctx)
		return &state.Value, c.Queues(&state.Value), err
	}
	other, err := records.Load[wire.Control](ctx, c.cfg.Records, wire.ControlKey(service))
	names := slices.Clone(other.Value.Paused)
	for _, listing := range other.Value.Commands {
		names = append(names, listing.Queues()...)
	}
	return &other.Value, mainFirst(names), err
}

func mainFirst(names []string) []string {
	slices.Sort(names)
	return append([]string{wire.MainQueue},
		slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == wire.MainQueue })...)
}
