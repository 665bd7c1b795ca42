package control

import (
	"context"
	"slices"

	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// SetPaused pauses or resumes a queue, or with "*" all.
func (c *Control) SetPaused(ctx context.Context, queue string, paused bool) error {
	return c.change(ctx, func(control *wire.Control) error {
		names, err := PickQueue(c.cfg.Queue, queue, c.Queues(control))
		control.Paused = slices.DeleteFunc(control.Paused, func(name string) bool {
			return slices.Contains(names, name)
		})
		if paused {
			control.Paused = append(control.Paused, names...)
		}
		return err
	})
}

// Paused reports whether the queue was paused in this state.
func (s *State) Paused(queue string) bool { return slices.Contains(s.Value.Paused, queue) }

// Paused reports whether the queue is paused, as far as is known.
func (c *Control) Paused(queue string) bool { return c.State().Paused(queue) }

// AwaitPaused returns true once the queue's pause is as wanted, or false if ctx ends first.
func (c *Control) AwaitPaused(ctx context.Context, queue string, want bool) bool {
	for state := c.loadedState(ctx); state.Paused(queue) != want; state = c.State() {
		select {
		case <-state.replaced:
		case <-ctx.Done():
			return false
		}
	}
	return ctx.Err() == nil
}
