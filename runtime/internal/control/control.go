// Package control reads and changes the settings that all processes of a service obey: the inline switches, the paused
// queues and the changed limits. The record of these settings also lists the commands that workers have registered.
package control

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/outage"
	"github.com/asyncgen/asyncgen/runtime/internal/records"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// recheck is how often a durable record is read whatever its version, which a restored database may have lowered.
const recheck = time.Minute

// Config is what a [Control] is given.
type Config struct {
	// Queue is the service's.
	Queue   string
	Records records.Store
	// Watch is the store through which other processes change the record, or nil.
	Watch  driver.Store
	Routes *command.Table
	// Seen lists the commands that this process has sent.
	Seen func() map[string]wire.Listing
	// Inline, Queues, Timers and Limits are the names in those fields of the bus's configuration.
	Inline, Queues, Timers, Limits []string
	Logger                         *slog.Logger
	Outage                         *outage.Log
}

// Control is this process's copy of the record.
type Control struct {
	cfg Config
	key string
	// namesChecked is done once the configured names have been checked.
	namesChecked sync.Once

	mu    sync.Mutex
	state atomic.Pointer[State]
	// loaded closes after the first try to read the record, and done when the watching has ended.
	loaded, done chan struct{}
}

// State is one version of the record. It is never modified.
type State struct {
	records.Versioned[wire.Control]
	// replaced closes when there is a newer state.
	replaced chan struct{}
	// told has the commands of which the log has said that they cannot run inline here.
	told sync.Map
}

// Start follows the record until ctx ends.
func Start(ctx context.Context, cfg Config) *Control {
	c := &Control{cfg: cfg, key: wire.ControlKey(cfg.Queue), loaded: make(chan struct{}), done: make(chan struct{})}
	c.state.Store(&State{replaced: make(chan struct{})})
	if cfg.Watch == nil {
		close(c.loaded)
		close(c.done)
	} else {
		go c.watch(ctx)
	}
	return c
}

// Wait returns when the following has ended.
func (c *Control) Wait() { <-c.done }

// State returns the last state that is known.
func (c *Control) State() *State { return c.state.Load() }

// Changed returns a channel that closes when the record has a newer state.
func (c *Control) Changed() <-chan struct{} { return c.State().replaced }

// Signal gives the record a new version, and so closes the channel of Changed in every process.
func (c *Control) Signal(ctx context.Context) error {
	return c.change(ctx, func(*wire.Control) error { return nil })
}

// loadedState keeps a process that has just begun from acting against a stored switch.
func (c *Control) loadedState(ctx context.Context) *State {
	if !driver.Closed(c.loaded) {
		select {
		case <-c.loaded:
		case <-ctx.Done():
		}
	}
	return c.State()
}

// Read brings the copy up to date. With an error it returns the old one.
func (c *Control) Read(ctx context.Context) (*State, error) {
	seen := c.State()
	v, err := records.Load[wire.Control](ctx, c.cfg.Records, c.key)
	if err == nil {
		c.adopt(v, seen)
	}
	return c.State(), err
}

func (c *Control) change(ctx context.Context, change func(*wire.Control) error) error {
	seen := c.State()
	v, err := records.Update(ctx, c.cfg.Records, c.key,
		func(v *records.Versioned[wire.Control]) ([]driver.Envelope, error) {
			return nil, change(&v.Value)
		})
	if err == nil {
		c.adopt(v, seen)
	}
	return err
}

// adopt takes v if it is newer, or was read after the present state, seen, was known.
func (c *Control) adopt(v records.Versioned[wire.Control], seen *State) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if old := c.State(); v.Version > old.Version || v.Version < old.Version && old == seen {
		c.state.Store(&State{Versioned: v, replaced: make(chan struct{})})
		close(old.replaced)
	}
}

func (c *Control) watch(ctx context.Context) {
	defer close(c.done)
	loaded := sync.OnceFunc(func() { close(c.loaded) })
	defer loaded()
	restorable := c.cfg.Watch.Driver().Durable
	for {
		var state *State
		if !c.cfg.Outage.Retry(ctx, "read the switches", func() (err error) {
			state, err = c.Read(ctx)
			loaded()
			return err
		}) {
			return
		}
		wait, cancel := ctx, func() {}
		if restorable {
			wait, cancel = context.WithTimeout(ctx, recheck)
		}
		_, err := c.cfg.Watch.Await(wait, c.key, state.Version)
		cancel()
		if errors.Is(err, driver.ErrClosed) {
			return
		}
	}
}

// Current returns the last record that is known. It is the same pointer until that changes.
func (c *Control) Current() *wire.Control { return &c.State().Value }
