package async

import (
	"context"
	"fmt"
)

// PauseQueue has workers start no more commands of a queue: [MainQueue], the
// name in a queue= option, or "*" for all. Running commands finish, and calls
// are still accepted. With a store the pause persists, and reaches each process within two seconds.
func (b *Bus) PauseQueue(ctx context.Context, queue string) error {
	return b.setPaused(ctx, "pause", queue, true)
}

// ResumeQueue lets workers start the commands of a paused queue again. queue is as for [Bus.PauseQueue].
func (b *Bus) ResumeQueue(ctx context.Context, queue string) error {
	return b.setPaused(ctx, "resume", queue, false)
}

func (b *Bus) setPaused(ctx context.Context, action, queue string, paused bool) error {
	err := b.checkControl(ctx)
	if err == nil {
		err = b.service.control.SetPaused(ctx, queue, paused)
	}
	if err != nil {
		return fmt.Errorf("async: %s queue: %w", action, err)
	}
	return nil
}
