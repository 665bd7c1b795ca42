package asynctest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// maxSteps ends a run of commands that keep sending each other.
const maxSteps = 200_000

// run makes deliveries until none is left, or until done says so. The clock jumps to each
// one. Ticks are sent only if there is a limit, past which it does not move.
func (b *backend) run(ctx context.Context, limit time.Time, done func() bool) error {
	if err := b.start(ctx); err != nil {
		return err
	}
	ticking := !limit.IsZero()
	b.snoozes.reset()
	for steps := 0; steps <= maxSteps; {
		nextChore, err := b.doChores(ctx, ticking)
		if err != nil {
			return fmt.Errorf("asynctest: %w", err)
		}
		if done() {
			return nil
		}
		ran, next := b.step(ctx, ticking)
		switch next = earliest(next, nextChore); {
		case !ran && (next.IsZero() || ticking && next.After(limit)):
			return nil
		case ctx.Err() != nil:
			return fmt.Errorf("asynctest: %w", ctx.Err())
		case ran:
			if err := b.snoozes.check(); err != nil {
				return err
			}
			steps++
		default:
			// With a limit, a run whose clock moves has an end.
			b.advance(next)
			if ticking {
				steps = 0
				b.snoozes.reset()
			}
		}
	}
	return fmt.Errorf("asynctest: commands are still being queued after %d tries, of which the last was of %s",
		maxSteps, *b.lastTried.Load())
}

func (b *backend) doChores(ctx context.Context, ticking bool) (next time.Time, err error) {
	if err := b.database.catchUp(ctx); err != nil {
		return next, err
	}
	b.mu.Lock()
	chores := slices.Clone(b.chores)
	b.mu.Unlock()
	for _, chore := range chores {
		if ticking || !chore.Ticks {
			at, err := chore.Do(ctx)
			if next = earliest(next, at); err != nil {
				return next, err
			}
		}
	}
	return next, nil
}

// step makes the next delivery that is due, by priority. If there is none, next is when there may be one, or zero.
func (b *backend) step(ctx context.Context, ticking bool) (ran bool, next time.Time) {
	if ran, _ = b.stepFlow(ctx, wire.Normal); ran {
		return true, next
	}
	ran, plain := b.stepPlain(ctx, ticking)
	if !ran {
		ran, next = b.stepFlow(ctx, wire.Low)
	}
	return ran, earliest(next, plain)
}

func (b *backend) stepPlain(ctx context.Context, ticking bool) (ran bool, next time.Time) {
	b.delivering.RLock()
	defer b.delivering.RUnlock()
	consumers := b.subscribed()
	maps.DeleteFunc(consumers, func(topic string, _ chan *message.Message) bool {
		return !ticking && wire.IsReminders(topic)
	})
	if b.Step(ctx, consumers) {
		return true, next
	}
	return false, b.Next(consumers)
}

// stepFlow is [driver.Step] for all queues.
func (b *backend) stepFlow(ctx context.Context, worst wire.Level) (ran bool, next time.Time) {
	b.mu.Lock()
	steps := maps.Clone(b.steps)
	b.mu.Unlock()
	for _, topic := range slices.Sorted(maps.Keys(steps)) {
		ran, at := steps[topic](ctx, worst)
		if ran {
			return true, time.Time{}
		}
		next = earliest(next, at)
	}
	return false, next
}

// earliest takes zero for never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
