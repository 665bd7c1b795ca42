package async

import (
	"context"
	"errors"
	"fmt"
)

// Start begins to consume the queues of the registered commands, and returns
// once it does. ctx bounds only the start. A failed Start may be tried again.
func (b *Bus) Start(ctx context.Context) error {
	if _, err := b.start(ctx); err != nil {
		return fmt.Errorf("async: start: %w", err)
	}
	return nil
}

func (b *Bus) start(ctx context.Context) (*consumer, error) {
	if err := b.checkOwner(); err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	c, err := b.claimConsumer()
	if err != nil {
		return nil, err
	}
	if err := c.start(ctx); err != nil {
		b.mu.Lock()
		b.consumer = nil
		b.mu.Unlock()
		return nil, err
	}
	return c, nil
}

func (b *Bus) claimConsumer() (*consumer, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.closing.Err() != nil:
		return nil, ErrClosed
	case b.consumer != nil:
		return nil, errors.New("the bus has already started")
	}
	queues, err := b.consumedQueues()
	if err != nil {
		return nil, err
	}
	b.consumer = newConsumer(b.core, queues)
	return b.consumer, nil
}

// Run starts the bus, waits until ctx ends, and closes the bus. It returns nil
// after a clean drain, and an error if the backend ends a subscription.
func (b *Bus) Run(ctx context.Context) error {
	c, err := b.start(ctx)
	switch {
	case err == nil:
	case ctx.Err() != nil && errors.Is(err, ctx.Err()):
		return b.Close()
	default:
		return fmt.Errorf("async: start: %w", err)
	}
	select {
	case <-ctx.Done():
	case <-b.closing.Done():
	case <-c.broken.Done():
		err = context.Cause(c.broken)
	}
	return errors.Join(err, b.Close())
}

// Close takes no more commands, and waits for the running ones, whose contexts
// stay live. Past [Config.DrainTimeout] it cancels them and returns an error
// that names them; they are delivered again without losing an attempt.
// Sends work until Close returns.
//
// Close never closes the backend. It may be called more than once, and does
// nothing on a bus made by [Bus.To].
func (b *Bus) Close() error {
	if b.borrowed {
		return nil
	}
	b.closeOnce.Do(func() {
		b.mu.Lock()
		b.beginClose()
		c := b.consumer
		b.mu.Unlock()
		if b.detach != nil {
			b.detach()
		}
		if c != nil {
			b.closeErr = c.drain()
		}
		b.endLife(ErrClosed)
		if b.relay != nil {
			b.relay.stop()
		}
		b.replies.wait()
		<-b.control.done
	})
	return b.closeErr
}
