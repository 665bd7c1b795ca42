package roster

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/outage"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// A worker has to know what only the others have registered. While a deploy adds a callback, its command may end on a
// worker of the build before, which must then queue the callback all the same. And a worker leaves a command that it
// cannot run in the store, for one that can.
//
// Each worker's record names its commands and its callbacks. A worker reads those records when it starts, when it is
// signalled, and now and then, so that it also notices when the last worker that had one has gone.

const (
	// recheck is how often a worker looks whether the others still have what it lacks. It also bounds its first look.
	recheck = 2 * time.Second
	// idleRecheck is how often it looks otherwise, in case it was signalled before the other's record was stored.
	idleRecheck = 10 * time.Second
	// recovery is how long after an outage of the store a worker may still be missing from the list.
	recovery = 15 * time.Second
	// A worker that brings a new callback asks this often whether the others know of it, for as long as patience.
	askEvery, patience = 50 * time.Millisecond, 2 * time.Second
)

// Signals reach every process of the service.
type Signals interface {
	// Signal has the channel of Changed close.
	Signal(context.Context) error
	Changed() <-chan struct{}
}

// Peers is one worker's view of what only the service's other workers have.
type Peers struct {
	roster  *Roster
	routes  *command.Table
	signals Signals
	outage  *outage.Log
	view    atomic.Pointer[view]
	// failed is when a read last did. Only one goroutine reads at a time.
	failed time.Time
}

// view is never modified.
type view struct {
	// callbacks has the queue of each callback, by the name of its command. commands is by queue, and in order.
	callbacks map[string]string
	commands  map[string][]string
	// replaced closes when other commands take their place.
	replaced chan struct{}
}

// Peers returns a view that has read nothing.
func (r *Roster) Peers(routes *command.Table, signals Signals, log *outage.Log) *Peers {
	p := &Peers{roster: r, routes: routes, signals: signals, outage: log}
	p.view.Store(&view{replaced: make(chan struct{})})
	return p
}

// Callback returns the queue of a command's callback, if only other workers have that.
func (p *Peers) Callback(name string) (queue string, found bool) {
	queue, found = p.view.Load().callbacks[name]
	return queue, found
}

// Commands names the commands that only other workers of a queue can run.
func (p *Peers) Commands(queue string) []string { return p.view.Load().commands[queue] }

// Changed returns a channel that closes when Commands has another answer.
func (p *Peers) Changed() <-chan struct{} { return p.view.Load().replaced }

// ownCallbacks has the queue of each callback of this process, by each name of its command.
func (p *Peers) ownCallbacks() map[string]string {
	own := map[string]string{}
	for route := range p.routes.All() {
		for _, name := range route.Names() {
			if of, isCallback := strings.CutSuffix(name, wire.OutcomeSuffix); isCallback {
				own[of] = route.QueueName()
			}
		}
	}
	return own
}

func (p *Peers) ownCommands() (names []string) {
	for route := range p.routes.All() {
		names = append(names, route.Names()...)
	}
	slices.Sort(names)
	return names
}

// heard names the commands that [Peers.Callback] knows, in order.
func (p *Peers) heard() []string { return slices.Sorted(maps.Keys(p.view.Load().callbacks)) }

// Prepare comes before the first command runs. A store that is down does not keep a worker from starting.
func (p *Peers) Prepare(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, recheck)
	defer cancel()
	_, _ = p.read(ctx)
}

// Follow keeps the view current until ctx ends. This worker must be on the list already, so that of two which
// start together at least one sees the other. It calls begun once the others know of this worker's callbacks.
func (p *Peers) Follow(ctx context.Context, begun func()) {
	signalled := p.signals.Changed()
	if workers := p.readPatiently(ctx); slices.ContainsFunc(workers, p.lacksOurs) {
		p.announce(ctx)
	}
	begun()
	for {
		wait := idleRecheck
		if v := p.view.Load(); len(v.callbacks)+len(v.commands) > 0 {
			wait = recheck
		}
		select {
		case <-signalled:
		case <-time.After(wait):
		case <-ctx.Done():
			return
		}
		signalled = p.signals.Changed()
		p.readPatiently(ctx)
	}
}

// announce does not wait long for the others, since one that is on the list may have died.
func (p *Peers) announce(ctx context.Context) {
	p.outage.Retry(ctx, "tell the other workers of this one's commands", func() error { return p.signals.Signal(ctx) })
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		workers, err := p.read(ctx)
		if err == nil && !slices.ContainsFunc(workers, p.hasYetToHear) || !driver.Sleep(askEvery, ctx.Done()) {
			return
		}
	}
}

func (p *Peers) lacksOurs(w wire.Worker) bool {
	return slices.ContainsFunc(p.ownCommands(), func(name string) bool {
		_, found := slices.BinarySearch(w.Commands, name)
		return !found
	})
}

func (p *Peers) hasYetToHear(w wire.Worker) bool {
	for name := range p.ownCallbacks() {
		if w.Callbacks[name] == "" && !slices.Contains(w.Heard, name) {
			return true
		}
	}
	return false
}

func (p *Peers) readPatiently(ctx context.Context) (workers []wire.Worker) {
	p.outage.Retry(ctx, "read the other workers' commands", func() (err error) {
		workers, err = p.read(ctx)
		return err
	})
	return workers
}

// read brings the view up to date, and returns the workers.
func (p *Peers) read(ctx context.Context) ([]wire.Worker, error) {
	workers, err := p.roster.List(ctx, p.roster.cfg.Queue)
	if err != nil {
		p.failed = time.Now()
		return nil, err
	}
	old := p.view.Load()
	next := &view{callbacks: map[string]string{}, commands: p.foreignCommands(workers), replaced: old.replaced}
	if time.Since(p.failed) < recovery {
		maps.Copy(next.callbacks, old.callbacks)
	}
	for _, w := range workers {
		maps.Copy(next.callbacks, w.Callbacks)
	}
	for name := range p.ownCallbacks() {
		delete(next.callbacks, name)
	}
	if !maps.EqualFunc(old.commands, next.commands, slices.Equal) {
		next.replaced = make(chan struct{})
		defer close(old.replaced)
	}
	p.view.Store(next)
	return workers, nil
}

func (p *Peers) foreignCommands(workers []wire.Worker) map[string][]string {
	byQueue := map[string][]string{}
	for _, w := range workers {
		foreign := slices.DeleteFunc(slices.Clone(w.Commands), func(name string) bool {
			return p.routes.Route(name) != nil
		})
		for i := 0; len(foreign) > 0 && i < len(w.Queues); i++ {
			names := slices.Concat(byQueue[w.Queues[i]], foreign)
			slices.Sort(names)
			byQueue[w.Queues[i]] = slices.Compact(names)
		}
	}
	return byQueue
}
