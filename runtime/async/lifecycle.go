package async

import (
	"context"
	"errors"
	"fmt"

	"github.com/asyncgen/asyncgen/runtime/internal/worker"
)

// Start begins to consume the queues of the registered commands, and returns once the bus is consuming. ctx bounds only
// the start. A failed Start may be tried again.
func (b *Bus) Start(ctx context.Context) error {
	if _, err := b.start(ctx); err != nil {
		return fmt.Errorf("async: start: %w", err)
	}
	return nil
}

func (b *Bus) start(ctx context.Context) (*worker.Consumer, error) {
	if err := b.checkOwner(); err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	s := b.service
	c, err := s.claimConsumer()
	if err != nil {
		return nil, err
	}
	if err := c.Start(ctx, s.prepare, s.wireTasks(c)); err != nil {
		s.mu.Lock()
		s.consumer = nil
		s.mu.Unlock()
		return nil, err
	}
	return c, nil
}

func (s *service) claimConsumer() (c *worker.Consumer, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closing.Err() != nil:
		return nil, ErrClosed
	case s.cfg.Passive:
		return nil, errors.New("the bus has Config.Passive, so it never consumes")
	case s.consumer != nil:
		return nil, errors.New("the bus has already started")
	}
	s.consumer, err = s.wireConsumer()
	return s.consumer, err
}

func (s *service) currentConsumer() *worker.Consumer {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.consumer
}

// stopped reports why the bus has stopped working.
func (s *service) stopped() error {
	if c := s.currentConsumer(); c != nil && s.closing.Err() == nil {
		return context.Cause(c.Broken())
	}
	return context.Cause(s.closing)
}

// workers are zero for a queue that is not being consumed.
func (s *service) workers(queue string) (all, busy int) {
	c := s.currentConsumer()
	if c == nil {
		return 0, 0
	}
	for _, try := range c.Running() {
		if try.Queue == queue {
			busy++
		}
	}
	all = c.Workers()[queue]
	// A workflow or a caller may have lent its worker.
	return all, min(all, busy)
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
	case <-b.service.closing.Done():
	case <-c.Broken().Done():
		err = context.Cause(c.Broken())
	}
	return errors.Join(err, b.Close())
}

// Close stops taking commands, and waits for the running commands, whose contexts stay live. After
// [Config.DrainTimeout] it cancels them and returns an error that names them; they are delivered again without losing
// an attempt. Sends work until Close returns.
//
// Close never closes the backend. It may be called more than once, and does nothing on a bus made by [Bus.To].
func (b *Bus) Close() error {
	if b.borrowed {
		return nil
	}
	s := b.service
	s.closeOnce.Do(func() {
		s.mu.Lock()
		s.beginClose(ErrClosed)
		c := s.consumer
		s.mu.Unlock()
		if s.detach != nil {
			s.detach()
		}
		if c != nil {
			s.closeErr = c.Drain()
		}
		s.endLife(ErrClosed)
		s.transport.Close()
		s.sender.Wait()
		s.roster.Wait()
		s.background.Wait()
		s.control.Wait()
	})
	return s.closeErr
}
