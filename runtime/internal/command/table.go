package command

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Table is the routes that a process has registered. The zero value is empty. Reading it takes no lock.
type Table struct {
	current atomic.Pointer[routes]
}

// routes is never modified.
type routes struct {
	// byName has earlier names too. callbacks is by the name of the command that they tell of.
	byName, callbacks map[string]*Route
}

func (t *Table) read() routes {
	if current := t.current.Load(); current != nil {
		return *current
	}
	return routes{}
}

// Add adds all of the routes, or with an error none. Its calls may not overlap.
func (t *Table) Add(added ...*Route) error {
	next := routes{byName: map[string]*Route{}, callbacks: map[string]*Route{}}
	maps.Copy(next.byName, t.read().byName)
	maps.Copy(next.callbacks, t.read().callbacks)
	for _, route := range added {
		for _, name := range route.Names() {
			if next.byName[name] != nil {
				return fmt.Errorf("the name %s is already registered", name)
			}
			next.byName[name] = route
		}
		if of, ok := strings.CutSuffix(route.Name, wire.OutcomeSuffix); ok {
			next.callbacks[of] = route
		}
	}
	t.current.Store(&next)
	return nil
}

// Route returns the route of a name, present or earlier, or nil.
func (t *Table) Route(name string) *Route { return t.read().byName[name] }

// Callback returns the route of a command's callback, or nil. The command's route may be nil.
func (t *Table) Callback(of *Route) *Route {
	if of == nil {
		return nil
	}
	return t.read().callbacks[of.Name]
}

// All yields each route once, in no order.
func (t *Table) All() iter.Seq[*Route] {
	return func(yield func(*Route) bool) {
		for name, route := range t.read().byName {
			if name == route.Name && !yield(route) {
				return
			}
		}
	}
}

// Queues names the queues that the commands are sent to, and those that they have only left.
func (t *Table) Queues() (current, left []string) {
	for route := range t.All() {
		current = append(current, route.QueueName())
		left = append(left, route.WasQueues...)
	}
	return current, slices.DeleteFunc(left, func(name string) bool { return slices.Contains(current, name) })
}

// HasCallbacks reports whether a command that is sent to the queue, or once was, has a callback.
func (t *Table) HasCallbacks(queue string) bool {
	routes := t.read()
	for of := range routes.callbacks {
		if route := routes.byName[of]; route != nil && route.uses(queue) {
			return true
		}
	}
	return false
}

// WithFlow names the commands that are sent to the queue, or once were, and are marked with flow control.
func (t *Table) WithFlow(queue string) (names []string) {
	for route := range t.All() {
		if route.Flow.IsSet() && route.uses(queue) {
			names = append(names, route.Names()...)
		}
	}
	return names
}

// HasTx reports whether a command that is sent to the queue, or once was, is marked tx.
func (t *Table) HasTx(queue string) bool {
	for route := range t.All() {
		if route.Tx && route.uses(queue) {
			return true
		}
	}
	return false
}

func (r *Route) uses(queue string) bool {
	return r.QueueName() == queue || slices.Contains(r.WasQueues, queue)
}
