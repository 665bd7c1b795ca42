package timers

import (
	"cmp"
	"context"
	"time"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/records"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Stop ends the ticks, in every process.
func (t Timer) Stop(ctx context.Context) error {
	_, err := t.change(ctx, func(r *wire.Timer) ([]driver.Envelope, error) {
		r.Stopped = true
		return nil, nil
	})
	return err
}

// Start has a stopped timer go on with its next tick.
func (t Timer) Start(ctx context.Context) error {
	_, err := t.change(ctx, func(r *wire.Timer) ([]driver.Envelope, error) {
		switch now := t.all.Now(); {
		case isAhead(r, now):
			*r = wire.Timer{Through: now, Skipped: r.Skipped}
		case r.Stopped:
			r.Through = later(r.Through, now)
		default:
			return nil, records.ErrUnchanged
		}
		r.Stopped = false
		return nil, nil
	})
	return err
}

// Fire sends a tick now, and leaves the schedule as it is.
func (t Timer) Fire(ctx context.Context) error {
	_, err := t.change(ctx, func(r *wire.Timer) ([]driver.Envelope, error) {
		// Its time tells it from the last tick, even on a clock that stands still.
		return t.tick(ctx, r, later(t.all.Now(), r.Last.Add(time.Nanosecond)))
	})
	return err
}

// Report describes the timer. With an error, it has no state.
func (t Timer) Report(ctx context.Context) (report.Timer, error) {
	times, unreadable := t.schedule()
	r, err := records.Load[wire.Timer](ctx, t.all.Records, t.key())
	shown := report.Timer{
		Name:      t.name,
		Schedule:  times.String(),
		Instances: t.listing.Timer.Instances,
		Last:      r.Value.Last.UTC(),
		Skipped:   r.Value.Skipped,
	}
	switch err = cmp.Or(err, unreadable); {
	case err != nil:
	case r.Value.Stopped:
		shown.State = "stopped"
	default:
		shown.State, shown.Next = "running", times.Next(later(r.Value.Through, t.all.Now()))
	}
	return shown, err
}
