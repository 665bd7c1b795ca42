package adapter

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/guard"
)

// failureKeep is how long a failure counts if nothing follows it. A process that is not
// ready gets no requests, so it may have nothing to send, and must become ready without that.
const failureKeep = 30 * time.Second

// lastCall remembers whether the last call of one kind has failed.
type lastCall struct{ failure atomic.Pointer[failure] }

type failure struct {
	err error
	at  time.Time
}

// note leaves out the errors that say nothing about the server.
func (c *lastCall) note(err error) {
	switch {
	case err == nil:
		c.failure.Store(nil)
	case !driver.IsTooLarge(err) && !errors.Is(err, context.Canceled):
		c.failure.Store(&failure{err, time.Now()})
	}
}

func (c *lastCall) check(what string) error {
	if f := c.failure.Load(); f != nil && time.Since(f.at) < failureKeep {
		return fmt.Errorf("the last %s has failed: %w", what, f.err)
	}
	return nil
}

// check is [driver.Driver.Check]. It asks the server if the pair can, and otherwise goes by the last calls.
func (p *Pair) check(ctx context.Context, topic string) error {
	if p.closed.Load() {
		return driver.ErrClosed
	}
	if p.Probe == nil {
		return errors.Join(p.lastSend.check("send"), p.lastSubscription.check("subscription"))
	}
	// The pair's client may ignore the context.
	done := make(chan error, 1)
	go guard.Run(func() error { return p.Probe(ctx, topic) }, func(err error) { done <- err })
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return fmt.Errorf("the server is not answering: %w", ctx.Err())
	}
}
