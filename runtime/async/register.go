package async

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/flow"
	"github.com/asyncgen/asyncgen/runtime/internal/schedules"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Register adds the routes of one implementation: all of them, or with an error
// none. Call it through the generated Register function of a service.
func Register[T any](bus *Bus, impl T, routes ...Route) error {
	if err := register(bus, impl, routes); err != nil {
		name := reflect.TypeFor[T]().String()
		if len(routes) > 0 {
			name = routes[0].route.Name
		}
		return fmt.Errorf("async: register %s: %w", name, err)
	}
	return nil
}

// RegisterSignals is [Register] for an interface that has only signals, and so no implementation.
func RegisterSignals(bus *Bus, routes ...Route) error { return Register(bus, struct{}{}, routes...) }

func register[T any](bus *Bus, impl T, routes []Route) error {
	if err := bus.checkOwner(); err != nil {
		return err
	}
	if err := checkImplementation(impl); err != nil {
		return err
	}
	return bus.service.addRoutes(routes...)
}

func (s *service) addRoutes(routes ...Route) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closing.Err() != nil:
		return ErrClosed
	case s.consumer != nil:
		return errors.New("the bus has started; register before Start or Run")
	}
	var checked []*command.Route
	for _, r := range routes {
		route := &r.route
		if route.Tx && s.transport.Store == nil {
			return command.NeedsStore(route.Name + " is marked tx, which")
		}
		if route.Flow.IsSet() && s.transport.Store == nil {
			return command.NeedsStore(
				route.Name + " is marked with order, limit=, rate=, unique, debounce=, gather= or priority=, which")
		}
		if route.NeedsRow() && s.transport.Store == nil {
			return command.NeedsStore(route.Name + " is marked with " + command.RowOptions + ", which")
		}
		if route.Workflow && s.transport.NoFlow != nil {
			return fmt.Errorf("%s is marked workflow: %w", route.Name, s.transport.NoFlow)
		}
		gathersBadly := route.Flow.Gather > 0 && (route.Workflow || route.Flow.Order || route.Flow.HasDuplicates())
		if route.Workflow && route.Tx || gathersBadly || route.IsSignal() != (route.Run == nil) {
			return fmt.Errorf("the options of %s do not go together; run go generate", route.Name)
		}
		if route.Flow.NeedsLocks() && s.transport.NoFlow != nil {
			return fmt.Errorf("%s is marked with flow control: %w", route.Name, s.transport.NoFlow)
		}
		err := flow.Configure(&route.Spec, s.cfg.flowLimits())
		if err != nil {
			return err
		}
		if route.Timer, err = schedules.Plan(route.Timer, wire.Plan(s.cfg.Timers[route.Name])); err != nil {
			return fmt.Errorf("the timer %s: %w", route.Name, err)
		}
		if route.Timer != (wire.Plan{}) && s.transport.Store == nil && !s.cfg.SingleProcess {
			return fmt.Errorf("%w; if no other process will ever run it, set Config.SingleProcess",
				command.NeedsStore(route.Name+" is a timer, which"))
		}
		checked = append(checked, route)
	}
	if err := flow.Agree(slices.AppendSeq(slices.Clone(checked), s.routes.All())); err != nil {
		return err
	}
	return s.routes.Add(checked...)
}

func checkImplementation[T any](impl T) error {
	if command.IsNil(impl) {
		return errors.New("the implementation is nil")
	}
	if t := reflect.Indirect(reflect.ValueOf(impl)).Type(); t.Kind() == reflect.Struct {
		for field := range t.Fields() {
			if field.Type == reflect.TypeFor[Producer]() {
				return fmt.Errorf("%s is a producer, which would queue each command again; "+
					"pass the real implementation", t)
			}
		}
	}
	return nil
}
