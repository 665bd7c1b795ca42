// Package callbacks tells a worker of the callbacks that other workers have registered. While a deploy adds a
// callback, its command may end on a worker of the build before, which must then queue the callback all the same.
//
// Each worker's record names its callbacks. A worker reads those records when it starts and when it is
// signalled, and then again and again for as long as it queues a callback for others, so that it stops when they do.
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
	if !d.readPatiently(ctx) {
		d.announce(ctx)
	}
	begun()
	for {
		var tick <-chan time.Time
		if len(d.readForeign()) > 0 {
			tick = time.After(recheck)
		}
		select {
		case <-signalled:
		case <-tick:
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
	for known := false; !known && driver.Sleep(glance, ctx.Done()); {
		known, _ = d.read(ctx)
	}
}

func (d *Directory) readPatiently(ctx context.Context) (known bool) {
	d.Outage.Retry(ctx, "read the other workers' callbacks", func() (err error) {
		known, err = d.read(ctx)
		return err
	})
	return known
}

// read brings the view up to date, and reports whether every worker knows of this one's callbacks.
func (d *Directory) read(ctx context.Context) (known bool, err error) {
	workers, err := d.Workers(ctx)
	if err != nil {
		return false, err
	}
	foreign := map[string]string{}
	for _, w := range workers {
		maps.Copy(foreign, w.Callbacks)
	}
	known = true
	for name := range d.Own() {
		delete(foreign, name)
		known = known && !slices.ContainsFunc(workers, func(w wire.Worker) bool {
			return w.Callbacks[name] == "" && !slices.Contains(w.Heard, name)
		})
	}
	d.foreign.Store(&foreign)
	return known, nil
}
