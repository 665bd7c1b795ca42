package async

import (
	"context"
	"fmt"
	"slices"

	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// PauseQueue has workers start no more commands of a queue: [MainQueue], the
// name in a queue= option, or "*" for all. Running commands finish, and calls
// are still accepted. With a store the pause persists, and reaches each process within two seconds.
func (b *Bus) PauseQueue(ctx context.Context, queue string) error {
	return b.setPaused(ctx, "pause", queue, true)
}

// ResumeQueue ends a pause.
func (b *Bus) ResumeQueue(ctx context.Context, queue string) error {
	return b.setPaused(ctx, "resume", queue, false)
}

func (b *Bus) setPaused(ctx context.Context, action, queue string, paused bool) error {
	err := b.checkOwner()
	if err == nil {
		err = b.changeControls(ctx, func(control *wire.Control) error {
			known := b.knownQueues(control)
			// The name on the backend will do too.
			if i := slices.IndexFunc(known, func(name string) bool { return wire.Topic(b.queue, name) == queue }); i >= 0 && !slices.Contains(known, queue) {
				queue = known[i]
			}
			names, err := pick("queue", queue, known)
			control.Paused = slices.DeleteFunc(control.Paused, func(name string) bool { return slices.Contains(names, name) })
			if paused {
				control.Paused = append(control.Paused, names...)
			}
			return err
		})
	}
	if err != nil {
		return fmt.Errorf("async: %s queue: %w", action, err)
	}
	return nil
}

func (s *controlState) paused(queue string) bool { return slices.Contains(s.value.Paused, queue) }

// awaitPaused returns true once the queue's pause is as wanted, or false if ctx ends first.
func (c *core) awaitPaused(ctx context.Context, queue string, want bool) bool {
	for state := c.controls(); state.paused(queue) != want; state = c.controls() {
		select {
		case <-state.replaced:
		case <-ctx.Done():
			return false
		}
	}
	return ctx.Err() == nil
}
