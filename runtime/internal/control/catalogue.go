package control

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/asyncgen/asyncgen/runtime/internal/records"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// wasOn joins a command's name and one of its earlier queues, as a key of [wire.Control.Commands].
// A field of its own would be dropped by each older release that rewrites the record.
const wasOn = " was on "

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
	maps.DeleteFunc(list, func(name string, _ wire.Listing) bool { return strings.Contains(name, wasOn) })
	maps.Copy(list, c.Registered())
	return list
}

// Announce tells the other processes what is registered on the queues that this one consumes.
// It tries until it has, or ctx ends.
func (c *Control) Announce(ctx context.Context, queues []string) {
	registered := c.Registered()
	consumed := func(key string, l wire.Listing) bool {
		name, _, earlier := strings.Cut(key, wasOn)
		return slices.Contains(queues, l.Queue) || earlier && slices.Contains(queues, registered[name].Queue)
	}
	announce := func(control *wire.Control) error {
		list := Catalogue{}
		maps.Copy(list, control.Commands)
		maps.DeleteFunc(list, consumed)
		for name, listing := range registered {
			if consumed(name, listing) {
				list[name] = listing
			}
			for _, queue := range c.cfg.Routes.Route(name).WasQueues {
				if key, earlier := name+wasOn+queue, (wire.Listing{Queue: queue}); queue != wire.MainQueue && consumed(key, earlier) {
					list[key] = earlier
				}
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

// Knows reports whether a worker has registered a command under a name, present or earlier. It does too if no worker has ever run.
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
	return slices.DeleteFunc(slices.Sorted(maps.Keys(list)), func(name string) bool { return list[name].Timer == wire.Plan{} })
}

// Queues lists the service's queues, the main one first.
func (c *Control) Queues(announced *wire.Control) []string {
	_, left := c.cfg.Routes.Queues()
	names := slices.Concat(c.cfg.Queues, announced.Paused, left)
	for key, listing := range announced.Commands {
		if strings.Contains(key, wasOn) {
			names = append(names, listing.Queue)
		}
	}
	for _, listing := range c.Catalogue(announced) {
		names = append(names, listing.Queue)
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
		names = append(names, listing.Queue)
	}
	return &other.Value, mainFirst(names), err
}

func mainFirst(names []string) []string {
	slices.Sort(names)
	return append([]string{wire.MainQueue}, slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == wire.MainQueue })...)
}
