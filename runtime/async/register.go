package async

import (
	"errors"
	"fmt"
	"maps"
	"reflect"

	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Register adds the routes of one implementation: all of them, or with an error
// none. Call it through the generated Register function of a service.
func Register[T any](bus *Bus, impl T, routes ...Route) error {
	if err := register(bus, impl, routes); err != nil {
		name := reflect.TypeFor[T]().String()
		if len(routes) > 0 {
			name = routes[0].spec.Name
		}
		return fmt.Errorf("async: register %s: %w", name, err)
	}
	return nil
}

func register[T any](bus *Bus, impl T, routes []Route) error {
	if err := bus.checkOwner(); err != nil {
		return err
	}
	if err := checkImplementation(impl); err != nil {
		return err
	}
	return bus.addRoutes(routes...)
}

func (b *Bus) addRoutes(routes ...Route) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.closing.Err() != nil:
		return ErrClosed
	case b.consumer != nil:
		return errors.New("the bus has started; register before Start or Run")
	}
	table := maps.Clone(*b.routes.Load())
	for _, route := range routes {
		if route.spec.Tx && b.store == nil {
			return needsStore(route.spec.Name + " is marked tx, which")
		}
		var err error
		if route.plan, err = planOf(route.spec, b.cfg.Timers[route.spec.Name]); err != nil {
			return fmt.Errorf("the timer %s: %w", route.spec.Name, err)
		}
		if route.plan != (wire.Plan{}) && b.store == nil && !b.cfg.SingleProcess {
			return fmt.Errorf("%w; if no other process will ever run it, set Config.SingleProcess", needsStore(route.spec.Name+" is a timer, which"))
		}
		for _, name := range route.spec.names() {
			if _, taken := table[name]; taken {
				return fmt.Errorf("the name %s is already registered", name)
			}
			table[name] = &route
		}
	}
	b.routes.Store(&table)
	return nil
}

// isNil also sees a nil pointer or function inside an interface.
func isNil[T any](value T) bool {
	v := reflect.ValueOf(value)
	return !v.IsValid() || (v.Kind() == reflect.Pointer || v.Kind() == reflect.Func) && v.IsNil()
}

func checkImplementation[T any](impl T) error {
	if isNil(impl) {
		return errors.New("the implementation is nil")
	}
	if t := reflect.Indirect(reflect.ValueOf(impl)).Type(); t.Kind() == reflect.Struct {
		for field := range t.Fields() {
			if field.Type == reflect.TypeFor[Producer]() {
				return fmt.Errorf("%s is a producer, which would queue each command again; pass the real implementation", t)
			}
		}
	}
	return nil
}
