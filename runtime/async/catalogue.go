package async

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/asyncgen/asyncgen/internal/suggest"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// all stands for every command, timer or queue.
const all = "*"

// wasOn joins a command's name and one of its earlier queues, as a key of [wire.Control.Commands].
// A field of its own would be dropped by each older release that rewrites the record.
const wasOn = " was on "

// catalogue is a service's commands, by name.
type catalogue map[string]wire.Listing

func listingOf(s spec) wire.Listing {
	return wire.Listing{Service: s.Service, Queue: cmp.Or(s.Queue, MainQueue)}
}

// registered lists this process's routes, without callbacks and earlier names.
func (c *core) registered() catalogue {
	list := catalogue{}
	for name, route := range *c.routes.Load() {
		if name == route.spec.Name && !strings.HasSuffix(name, wire.OutcomeSuffix) {
			listing := listingOf(route.spec)
			listing.Timer = route.plan
			list[name] = listing
		}
	}
	return list
}

// catalogue adds what this process has sent or registered to what the workers have announced.
func (c *core) catalogue(announced *wire.Control) catalogue {
	list := catalogue{}
	for name, m := range c.meters.all() {
		if m.switchable {
			list[name] = m.listing
		}
	}
	maps.Copy(list, announced.Commands)
	maps.DeleteFunc(list, func(name string, _ wire.Listing) bool { return strings.Contains(name, wasOn) })
	maps.Copy(list, c.registered())
	return list
}

// announce tells the other processes what is registered on the queues that this one consumes.
func (c *consumer) announce(ctx context.Context) error {
	registered := c.registered()
	consumed := func(key string, l wire.Listing) bool {
		name, _, earlier := strings.Cut(key, wasOn)
		return c.consumes(l.Queue) || earlier && c.consumes(registered[name].Queue)
	}
	return c.changeControls(ctx, func(control *wire.Control) error {
		list := catalogue{}
		maps.Copy(list, control.Commands)
		maps.DeleteFunc(list, consumed)
		for name, listing := range registered {
			if consumed(name, listing) {
				list[name] = listing
			}
			for _, queue := range c.route(name).spec.WasQueues {
				if key, earlier := name+wasOn+queue, (wire.Listing{Queue: queue}); queue != MainQueue && consumed(key, earlier) {
					list[key] = earlier
				}
			}
		}
		if maps.Equal(list, control.Commands) {
			return errUnchanged
		}
		control.Commands = list
		return nil
	})
}

// switches lists the names that the switch takes: commands and services.
func (list catalogue) switches() []string {
	names := slices.Collect(maps.Keys(list))
	for _, listing := range list {
		if listing.Service != "" {
			names = append(names, listing.Service)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (list catalogue) timers() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(list)), func(name string) bool { return list[name].Timer == wire.Plan{} })
}

// knownQueues lists the service's queues, the main one first.
func (c *core) knownQueues(announced *wire.Control) []string {
	_, left := c.routedQueues()
	names := slices.Concat(slices.Collect(maps.Keys(c.cfg.Queues)), announced.Paused, left)
	for key, listing := range announced.Commands {
		if strings.Contains(key, wasOn) {
			names = append(names, listing.Queue)
		}
	}
	for _, listing := range c.catalogue(announced) {
		names = append(names, listing.Queue)
	}
	slices.Sort(names)
	return append([]string{MainQueue}, slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == MainQueue })...)
}

type unknownNameError string

func (e unknownNameError) Error() string { return string(e) }
func (unknownNameError) Unwrap() error   { return observe.ErrUnknownName }

// pick returns the known names that name stands for.
func pick(kind, name string, known []string) ([]string, error) {
	name = wire.Cut(name, wire.MaxID)
	switch {
	case name == all:
		return known, nil
	case slices.Contains(known, name):
		return []string{name}, nil
	case len(known) == 0:
		return nil, unknownNameError(fmt.Sprintf("there is no %s %q, nor any other that this process knows of", kind, name))
	}
	return nil, unknownNameError(fmt.Sprintf("there is no %s %q; did you mean %s?", kind, name, suggest.Nearest(name, known)))
}

// checkConfiguredNames finds misspellings in Config.Inline and Config.Timers.
// Processes with different routes may share one Config, so a name that is far from all known ones is only logged.
func (c *core) checkConfiguredNames(announced *wire.Control) error {
	list := c.catalogue(announced)
	known := list.switches()
	var errs []error
	check := func(field, kind string, names, valid []string) {
		for _, name := range names {
			_, err := pick(kind, name, valid)
			if err != nil && resembles(name, known) {
				errs = append(errs, fmt.Errorf("%s: %w", field, err))
			} else if err != nil {
				c.cfg.Logger.Warn("async: a name in "+field+" is not registered in this process", "error", err.Error())
			}
		}
	}
	check("Config.Inline", "command or service", c.cfg.Inline, known)
	check("Config.Timers", "timer", slices.Sorted(maps.Keys(c.cfg.Timers)), list.timers())
	return errors.Join(errs...)
}

// resembles reports whether name was probably meant as one of known.
func resembles(name string, known []string) bool {
	dot := strings.LastIndexByte(name, '.')
	inService := strings.Count(name, ".") > 1 && slices.Contains(known, name[:dot])
	return len(known) > 0 && (dot < 0 || inService || suggest.Distance(name, suggest.Nearest(name, known)) <= 2)
}
