package flow

import (
	"cmp"
	"sync"

	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// rule is a worker's mark, as a round uses it.
type rule struct {
	command.Flow
	mark string
	// scope is the name of its group, or else of its command.
	scope string
	// jitter is what its tries have needed besides, to start within their windows.
	jitter estimate
}

// ruleOf is nil for a command that is not registered.
func (f *Flow) ruleOf(name string) *rule {
	route := f.cfg.Routes.Route(name)
	if route == nil {
		return nil
	}
	known, ok := f.rules.Load(route)
	if !ok {
		known, _ = f.rules.LoadOrStore(route,
			&rule{Flow: route.Flow, mark: markOf(&route.Spec), scope: limitScope(&route.Spec)})
	}
	return known.(*rule)
}

// overrides has the numbers that were set for single keys, by the names that rows have for those.
type overrides struct {
	mu    sync.Mutex
	of    *wire.Control
	byKey map[string]wire.Limits
}

func (f *Flow) overrideOf(control *wire.Control, key string) wire.Limits {
	o := &f.overrides
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.of != control {
		o.of = control
		o.byKey = map[string]wire.Limits{}
		for scope, byText := range control.Limits {
			for text, limits := range byText {
				digest := wire.ShortDigest(scope, text)
				o.byKey[wire.FlowKey(wire.Limit, f.cfg.Service, digest)] = limits
				o.byKey[wire.FlowKey(wire.Rate, f.cfg.Service, digest)] = limits
			}
		}
	}
	return o.byKey[key]
}

// numbersOf returns those of one key: the ones set for it, or else for all keys, or else the mark's.
// A number that the mark lacks stays zero.
func (f *Flow) numbersOf(r *rule, key string) (n wire.Limits) {
	control := f.cfg.Controls.Current()
	own, all := f.overrideOf(control, key), control.Limits[r.scope][""]
	if r.Limit > 0 {
		n.Limit = cmp.Or(own.Limit, all.Limit, r.Limit)
	}
	if r.Rate > 0 {
		n.Rate = cmp.Or(own.Rate, all.Rate, r.Rate)
		n.Burst = cmp.Or(own.Burst, all.Burst, r.BurstAt(n.Rate))
	}
	return n
}

// limitOf returns how many commands of a name may run at once with a key, or 0 if this process does not know.
func (f *Flow) limitOf(name, key string) int {
	if r := f.ruleOf(name); r != nil {
		return f.numbersOf(r, key).Limit
	}
	return 0
}
