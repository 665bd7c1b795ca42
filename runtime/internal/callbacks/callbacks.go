// Package callbacks tells a worker of the callbacks that other workers have registered. While a deploy adds a
// callback, its command may end on a worker of the build before, which must then queue the callback all the same.
//
// Each worker's record names its callbacks. A worker reads those records when it starts, when it is
// signalled, and now and then, so that it also stops queueing a callback when its last worker has gone.
package callbacks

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

const (
	// recheck is how often a worker looks whether the others still have their callbacks. It also bounds its first look.
	recheck = 2 * time.Second
	// idleRecheck is how often it looks otherwise, in case it was signalled before the other's record was stored.
	idleRecheck = 10 * time.Second
	// recovery is how long after an outage of the store a worker may still be missing from the list.
	recovery = 15 * time.Second
	// A worker that brings a new callback looks every glance whether the others know of it, for as long as patience.
	glance, patience = 50 * time.Millisecond, 2 * time.Second
)

// Directory is one worker's view of the service's callbacks.
type Directory struct {
	Routes *command.Table
	// Workers lists those that are alive.
	Workers func(context.Context) ([]wire.Worker, error)
	// Signal has the channel of Signalled close, in every process of the service.
	Signal    func(context.Context) error
	Signalled func() <-chan struct{}
	Outage    *outage.Log

	// foreign has, by the name of its command, the queue of each callback that only other workers have.
	foreign atomic.Pointer[map[string]string]
	// failed is when a read last did. Only one goroutine reads at a time.
	failed time.Time
}

// Foreign returns the queue of a command's callback, if only other workers have that.
func (d *Directory) Foreign(name string) (queue string, found bool) {
	queue, found = d.readForeign()[name]
	return queue, found
}

func (d *Directory) readForeign() map[string]string {
	if foreign := d.foreign.Load(); foreign != nil {
		return *foreign
	}
	return nil
}

// Own has the queue of each callback of this process, by each name of its command.
func (d *Directory) Own() map[string]string {
	own := map[string]string{}
	for route := range d.Routes.All() {
		if !route.IsCallback() {
			continue
		}
		for _, name := range route.Names() {
			own[strings.TrimSuffix(name, wire.OutcomeSuffix)] = route.QueueName()
		}
	}
	return own
}

// Heard names the commands that [Directory.Foreign] knows, in order.
func (d *Directory) Heard() []string { return slices.Sorted(maps.Keys(d.readForeign())) }

// Prepare comes before the first command runs. A store that is down does not keep a worker from starting.
func (d *Directory) Prepare(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, recheck)
	defer cancel()
	_, _ = d.read(ctx)
}

// Follow keeps the view current until ctx ends. This worker must be on the list already, so that of two which
// start together at least one sees the other. It calls begun once the others know of this worker's callbacks.
func (d *Directory) Follow(ctx context.Context, begun func()) {
	signalled := d.Signalled()
	if workers := d.readPatiently(ctx); slices.ContainsFunc(workers, d.lacksOurs) {
		d.announce(ctx)
	}
	begun()
	for {
		wait := idleRecheck
		if len(d.readForeign()) > 0 {
			wait = recheck
		}
		select {
		case <-signalled:
		case <-time.After(wait):
		case <-ctx.Done():
			return
		}
		signalled = d.Signalled()
		d.readPatiently(ctx)
	}
}

// announce does not wait long for the others, since one that is on the list may have died.
func (d *Directory) announce(ctx context.Context) {
	d.Outage.Retry(ctx, "tell the other workers of a callback", func() error { return d.Signal(ctx) })
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for driver.Sleep(glance, ctx.Done()) {
		if workers, err := d.read(ctx); err == nil && !slices.ContainsFunc(workers, d.hasYetToHear) {
			return
		}
	}
}

// missingFrom names the commands whose callbacks this process has, and w has not.
func (d *Directory) missingFrom(w wire.Worker) []string {
	return slices.DeleteFunc(slices.Collect(maps.Keys(d.Own())), func(name string) bool {
		return w.Callbacks[name] != ""
	})
}

func (d *Directory) lacksOurs(w wire.Worker) bool { return len(d.missingFrom(w)) > 0 }

func (d *Directory) hasYetToHear(w wire.Worker) bool {
	return slices.ContainsFunc(d.missingFrom(w), func(name string) bool { return !slices.Contains(w.Heard, name) })
}

func (d *Directory) readPatiently(ctx context.Context) (workers []wire.Worker) {
	d.Outage.Retry(ctx, "read the other workers' callbacks", func() (err error) {
		workers, err = d.read(ctx)
		return err
	})
	return workers
}

// read brings the view up to date, and returns the workers.
func (d *Directory) read(ctx context.Context) ([]wire.Worker, error) {
	workers, err := d.Workers(ctx)
	if err != nil {
		d.failed = time.Now()
		return nil, err
	}
	foreign := map[string]string{}
	if time.Since(d.failed) < recovery {
		maps.Copy(foreign, d.readForeign())
	}
	for _, w := range workers {
		maps.Copy(foreign, w.Callbacks)
	}
	for name := range d.Own() {
		delete(foreign, name)
	}
	d.foreign.Store(&foreign)
	return workers, nil
}
