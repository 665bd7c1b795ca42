package async

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// recheck is how often the control record is read whatever its version, which a restored database may have lowered.
const recheck = time.Minute

// control is this process's copy of the record that has the switches and the pauses.
type control struct {
	mu    sync.Mutex
	state atomic.Pointer[controlState]
	// loaded closes after the first try to read the record, and done when the watching has ended.
	loaded, done chan struct{}
}

// controlState is never modified.
type controlState struct {
	versioned[wire.Control]
	// replaced closes when there is a newer state.
	replaced chan struct{}
	// told has the commands of which the log has said that they cannot run inline here.
	told sync.Map
}

func (c *core) startControl() {
	c.control.loaded, c.control.done = make(chan struct{}), make(chan struct{})
	c.control.state.Store(&controlState{replaced: make(chan struct{})})
	if c.store == nil {
		close(c.control.loaded)
		close(c.control.done)
		return
	}
	go c.watchControl()
}

func (c *core) controls() *controlState { return c.control.state.Load() }

// awaitControls keeps a process that has just begun from acting against a stored switch.
func (c *core) awaitControls(ctx context.Context) *controlState {
	if !driver.Closed(c.control.loaded) {
		select {
		case <-c.control.loaded:
		case <-ctx.Done():
		}
	}
	return c.controls()
}

// adopt takes v if it is newer, or was read after the present state, seen, was known.
func (c *control) adopt(v versioned[wire.Control], seen *controlState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if old := c.state.Load(); v.version > old.version || v.version < old.version && old == seen {
		c.state.Store(&controlState{versioned: v, replaced: make(chan struct{})})
		close(old.replaced)
	}
}

// readControls brings the copy up to date. With an error it returns the old one.
func (c *core) readControls(ctx context.Context) (*controlState, error) {
	seen := c.controls()
	v, err := load[wire.Control](ctx, c, wire.ControlKey(c.cfg.Queue))
	if err == nil {
		c.control.adopt(v, seen)
	}
	return c.controls(), err
}

func (c *core) changeControls(ctx context.Context, change func(*wire.Control) error) error {
	seen := c.controls()
	v, err := update(ctx, c, wire.ControlKey(c.cfg.Queue), func(_ context.Context, v *versioned[wire.Control]) ([]driver.Envelope, error) {
		return nil, change(&v.value)
	})
	if err == nil {
		c.control.adopt(v, seen)
	}
	return err
}

func (c *core) watchControl() {
	defer close(c.control.done)
	loaded := sync.OnceFunc(func() { close(c.control.loaded) })
	defer loaded()
	for {
		var state *controlState
		if !c.persist(c.life, "read the switches", func() (err error) {
			state, err = c.readControls(c.life)
			loaded()
			return err
		}) {
			return
		}
		ctx, cancel := c.life, func() {}
		if c.store.Driver().Durable {
			ctx, cancel = context.WithTimeout(ctx, recheck)
		}
		_, err := c.store.Await(ctx, wire.ControlKey(c.cfg.Queue), state.version)
		if cancel(); errors.Is(err, driver.ErrClosed) {
			return
		}
	}
}

// persist calls fn until it succeeds. It reports false if ctx ends or the backend is closed first.
func (c *core) persist(ctx context.Context, what string, fn func() error) bool {
	for misses := 0; ctx.Err() == nil; misses++ {
		err := fn()
		switch {
		case err == nil:
			c.outage.Worked(what)
			return true
		case ctx.Err() != nil || errors.Is(err, driver.ErrClosed):
			return false
		}
		c.outage.Failed(what, redact(err))
		driver.Pause(ctx, misses)
	}
	return false
}
