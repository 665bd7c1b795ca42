package asynctest

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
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
		ran, next := b.step(ctx, func(row *driver.Row) bool { return ticking || b.isWorthWaitingFor(row) })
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

// isWorthWaitingFor reports a row that the clock may jump to, where there is no limit. It does not for the expiry of a
// signal, and a workflow that waits for a call has no time to jump to.
func (b *backend) isWorthWaitingFor(row *driver.Row) bool {
	if wire.IsSignalKey(row.WaitKey) || wire.IsCallKey(row.WaitKey) {
		return row.Due <= b.now().UnixMicro()
	}
	return !wire.IsReminders(row.Topic)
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

// step runs the next row that is due, among those that are wanted. If there is none, next is when one will be, or zero.
func (b *backend) step(ctx context.Context, wants func(*driver.Row) bool) (ran bool, next time.Time) {
	consumers, paused := b.subscribed(), map[string]bool{}
	for topic, consumer := range consumers {
		paused[topic] = consumer.IsPaused()
	}
	for stuck := map[int64]bool{}; ; {
		row, found := b.Next(func(row *driver.Row) bool {
			// Only its caller runs a nested call.
			isHeld := row.State.Starts() && (paused[row.Topic] || row.Nested)
			return consumers[row.Topic] != nil && !isHeld && !stuck[row.Seq] && wants(row)
		})
		if !found {
			return false, next
		}
		if due := time.UnixMicro(row.Due); due.After(b.now()) {
			return false, due
		}
		if consumers[row.Topic].Step(ctx, row) {
			return true, next
		}
		stuck[row.Seq] = true
	}
}

// StepFlow implements [driver.Stepper].
func (b *backend) StepFlow(ctx context.Context, until time.Time) bool {
	ran, next := b.step(ctx, (*driver.Row).IsKeyed)
	if until.After(b.now()) {
		next = earliest(next, until)
	}
	b.advance(next)
	return ran || !next.IsZero()
}

// runCall takes a call whose caller waits through all its tries, and runs any commands that are ahead of it.
func (b *backend) runCall(id string) {
	ctx := context.Background()
	for again := true; again; {
		ran, next := b.step(ctx, func(row *driver.Row) bool { return row.ID == id })
		rows, _ := driver.Find(ctx, b.Store, id)
		switch {
		case len(rows) == 0 || rows[0].State == driver.Dead || rows[0].Running:
			return
		case ran:
		case rows[0].IsWaiting():
			// What a workflow waits for may be any of the others.
			ran, next = b.step(ctx, b.isWorthWaitingFor)
			again = ran || !next.IsZero()
			b.advance(next)
		case rows[0].IsKeyed():
			again = b.StepFlow(ctx, next)
		default:
			again = !next.IsZero()
			b.advance(next)
		}
	}
}

// earliest takes zero for never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
