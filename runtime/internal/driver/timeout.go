package driver

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// WithDefaultTimeout bounds ctx by timeout, unless it has a deadline of its own.
func WithDefaultTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if _, ok := ctx.Deadline(); ok {
		return ctx, func() {}
	}
	return WithTimeout(ctx, timeout)
}

// WithTimeout is [context.WithTimeout] for the path of every command. It sets its
// timer, and takes its parent's lock, only once somebody waits for it or it has ended.
func WithTimeout(parent context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	c := &lazyTimeout{parent: parent, deadline: time.Now().Add(timeout)}
	return c, c.cancel
}

type lazyTimeout struct {
	parent   context.Context
	deadline time.Time

	mu       sync.Mutex
	armed    atomic.Bool
	canceled atomic.Bool
	// real and stop are set before armed is.
	real context.Context
	stop context.CancelFunc
}

func (c *lazyTimeout) arm() context.Context {
	if c.armed.Load() {
		return c.real
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.real == nil {
		if c.canceled.Load() {
			c.real, c.stop = context.WithCancel(context.WithoutCancel(c.parent))
			c.stop()
		} else {
			c.real, c.stop = context.WithDeadline(c.parent, c.deadline)
		}
		c.armed.Store(true)
	}
	return c.real
}

func (c *lazyTimeout) over() bool { return c.parent.Err() != nil || time.Until(c.deadline) <= 0 }

func (c *lazyTimeout) cancel() {
	if !c.armed.Load() && c.over() {
		// The first reason stands.
		c.arm()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.canceled.Store(true); c.stop != nil {
		c.stop()
	}
}

func (c *lazyTimeout) Deadline() (time.Time, bool) {
	if earlier, ok := c.parent.Deadline(); ok && earlier.Before(c.deadline) {
		return earlier, true
	}
	return c.deadline, true
}

func (c *lazyTimeout) Done() <-chan struct{} { return c.arm().Done() }

func (c *lazyTimeout) Err() error {
	if c.armed.Load() || c.canceled.Load() || c.over() {
		return c.arm().Err()
	}
	return nil
}

// Value also lets the context package find the real context, for children and for Cause. Each asks Done or Err first.
func (c *lazyTimeout) Value(key any) any {
	if c.armed.Load() {
		return c.real.Value(key)
	}
	return c.parent.Value(key)
}
