package driver

import (
	"context"
	"errors"
	"sync"
)

// ErrCancelled is the cause with which a cancelled command's context ends.
var ErrCancelled = errors.New("the command was cancelled")

// Cancellable is how a store tells a delivery that [Backlog.Cancel] has cancelled it, which it does within a second.
type Cancellable interface {
	// OnCancel sets the one function to call then. It calls fn at once if that has happened.
	OnCancel(fn func())
	// Recheck asks the store now. After nil, any cancellation that had committed has been told.
	Recheck(ctx context.Context) error
}

// CancellableKey finds the [Cancellable] in the context of a store's delivery.
type CancellableKey struct{}

// Cancellation is the part of a [Cancellable] that all stores share. The zero value is not cancelled.
type Cancellation struct {
	mu        sync.Mutex
	cancelled bool
	fn        func()
}

// OnCancel implements [Cancellable].
func (c *Cancellation) OnCancel(fn func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.fn = fn; c.cancelled {
		fn()
	}
}

// Cancel tells the delivery. It may be called more than once.
func (c *Cancellation) Cancel() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cancelled = true; c.fn != nil {
		c.fn()
	}
}
