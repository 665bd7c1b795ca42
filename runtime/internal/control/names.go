package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/asyncgen/asyncgen/internal/suggest"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// All stands for every command, timer or queue.
const All = "*"

type unknownNameError string

func (e unknownNameError) Error() string { return string(e) }
func (unknownNameError) Unwrap() error   { return observe.ErrUnknownName }

// Pick returns the known names that name stands for. kind says what they are the names of.
func Pick(kind, name string, known []string) ([]string, error) {
	name = wire.Cut(name, wire.MaxID)
	switch {
	case name == All:
		return known, nil
	case slices.Contains(known, name):
		return []string{name}, nil
	case len(known) == 0:
		return nil, unknownNameError(fmt.Sprintf("there is no %s %q, nor any other that this process knows of",
			kind, name))
	}
	return nil, unknownNameError(fmt.Sprintf("there is no %s %q; did you mean %s?",
		kind, name, suggest.Nearest(name, known)))
}

// PickQueue is [Pick] for a service's queues. The name on the backend will do too.
func PickQueue(service, name string, known []string) ([]string, error) {
	i := slices.IndexFunc(known, func(queue string) bool { return wire.Topic(service, queue) == name })
	if i >= 0 && !slices.Contains(known, name) {
		name = known[i]
	}
	return Pick("queue", name, known)
}

// CheckNames waits for the record, and then finds misspellings in Config.Inline, Config.Timers and Config.Limits.
func (c *Control) CheckNames(ctx context.Context) error {
	state := c.loadedState(ctx)
	c.namesChecked.Do(func() {})
	return c.checkNames(&state.Value)
}

// checkNames only logs a name that is far from all known ones, since processes with
// different routes may share one Config.
func (c *Control) checkNames(announced *wire.Control) error {
	list := c.Catalogue(announced)
	known := list.switches()
	var errs []error
	check := func(field, kind string, names, valid []string, resembles func(string) bool) {
		for _, name := range names {
			_, err := Pick(kind, name, valid)
			if err != nil && resembles(name) {
				errs = append(errs, fmt.Errorf("%s: %w", field, err))
			} else if err != nil {
				c.cfg.Logger.Warn("async: a name in "+field+" is not registered in this process", "error", err.Error())
			}
		}
	}
	isLikeCommand := func(name string) bool { return resembles(name, known) }
	check("Config.Inline", "command or service", c.cfg.Inline, known, isLikeCommand)
	check("Config.Timers", "timer", c.cfg.Timers, list.Timers(), isLikeCommand)
	var limited []string
	for route := range c.cfg.Routes.All() {
		if route.Flow.Limit > 0 || route.Flow.Rate > 0 {
			limited = append(limited, cmp.Or(route.Flow.Group, route.Name))
		}
	}
	// Only the marks know the groups, so the name of one may be that of another process.
	check("Config.Limits", "group or command with limit= or rate=", c.cfg.Limits, slices.Sorted(slices.Values(limited)),
		func(name string) bool {
			_, elsewhere := announced.Commands[name]
			near := len(limited) > 0 && suggest.Distance(name, suggest.Nearest(name, limited)) <= 2
			return !elsewhere && (near || strings.Contains(name, ".") && isLikeCommand(name))
		})
	return errors.Join(errs...)
}

// resembles reports whether name was probably meant as one of known.
func resembles(name string, known []string) bool {
	dot := strings.LastIndexByte(name, '.')
	inService := strings.Count(name, ".") > 1 && slices.Contains(known, name[:dot])
	return len(known) > 0 && (dot < 0 || inService || suggest.Distance(name, suggest.Nearest(name, known)) <= 2)
}
