package async

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// StopTimer ends the ticks of a command, or of all with "*", until [Bus.StartTimer].
// With a store that holds for every process, and persists. A tick that was sent still runs.
func (b *Bus) StopTimer(ctx context.Context, command string) error {
	return b.changeTimers(ctx, "stop", command, func(_ context.Context, _ timer, r *wire.Timer) ([]driver.Envelope, error) {
		r.Stopped = true
		return nil, nil
	})
}

// StartTimer has a stopped timer, or all with "*", go on with its next tick. It makes up for none.
func (b *Bus) StartTimer(ctx context.Context, command string) error {
	return b.changeTimers(ctx, "start", command, func(_ context.Context, t timer, r *wire.Timer) ([]driver.Envelope, error) {
		switch now := t.driver.Now(); {
		case isAhead(r, now):
			*r = wire.Timer{Through: now, Skipped: r.Skipped}
		case r.Stopped:
			r.Through = later(r.Through, now)
		default:
			return nil, errUnchanged
		}
		r.Stopped = false
		return nil, nil
	})
}

// FireTimer sends a tick now, of a command or of all with "*", stopped or not.
// The schedule stays as it is. While the last tick is unfinished, the error matches [ErrTimerBusy].
func (b *Bus) FireTimer(ctx context.Context, command string) error {
	ctx, cancel := driver.WithDefaultTimeout(ctx, callTimeout)
	defer cancel()
	fired := map[string]time.Time{}
	return b.changeTimers(ctx, "fire", command, func(ctx context.Context, t timer, r *wire.Timer) ([]driver.Envelope, error) {
		if at, again := fired[t.name]; again && r.Last.Equal(at) {
			// A commit that seemed lost has happened.
			return nil, errUnchanged
		}
		// Its time tells it from the last tick, even on a clock that stands still.
		fired[t.name] = later(t.driver.Now(), r.Last.Add(time.Nanosecond))
		return t.tick(ctx, r, fired[t.name])
	})
}

func (b *Bus) changeTimers(ctx context.Context, action, command string, change func(context.Context, timer, *wire.Timer) ([]driver.Envelope, error)) error {
	timers, err := b.pickTimers(ctx, command)
	if err != nil {
		return fmt.Errorf("async: %s timer: %w", action, err)
	}
	var errs []error
	for _, t := range timers {
		if _, err := t.change(ctx, func(ctx context.Context, r *wire.Timer) ([]driver.Envelope, error) { return change(ctx, t, r) }); err != nil {
			errs = append(errs, fmt.Errorf("async: %s timer %s: %w", action, t.name, err))
		}
	}
	return errors.Join(errs...)
}

func (b *Bus) pickTimers(ctx context.Context, command string) ([]timer, error) {
	if err := b.checkOwner(); err != nil {
		return nil, err
	}
	state, err := b.readControls(ctx)
	if err != nil {
		return nil, err
	}
	list := b.catalogue(&state.value)
	names, err := pick("timer", command, list.timers())
	timers := make([]timer, len(names))
	for i, name := range names {
		timers[i] = timer{b.core, name, list[name]}
	}
	return timers, err
}
