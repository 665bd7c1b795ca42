package async

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/control"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/records"
	"github.com/asyncgen/asyncgen/runtime/internal/schedules"
	"github.com/asyncgen/asyncgen/runtime/internal/sender"
)

// TimerConfig overrides a timer's mark, where a zero field keeps what the mark says, or gives [Bus.Schedule] its times.
type TimerConfig struct {
	// Every, or Cron, gives the times. Zone is the IANA name of Cron's zone.
	Every      time.Duration
	Cron, Zone string
	// Instances is the number of commands a tick.
	Instances int
	// Overlap sends each tick, even while the one before is unfinished.
	Overlap bool
}

// StopTimer ends a timer's ticks until [Bus.StartTimer]. name is a command's name, a schedule's name, or "*" for all.
// With a store, the stop holds for every process, and persists. A tick that was already sent still runs.
func (b *Bus) StopTimer(ctx context.Context, name string) error {
	return b.changeTimers(ctx, name, timerChange{"stop", schedules.Timer.Stop})
}

// StartTimer lets a stopped timer go on with its next tick, and makes up for no tick that it has missed. name is as for
// [Bus.StopTimer].
func (b *Bus) StartTimer(ctx context.Context, name string) error {
	return b.changeTimers(ctx, name, timerChange{"start", schedules.Timer.Start})
}

// FireTimer sends a tick now, even if the timer is stopped. name is a command's name, a schedule's name, or "*" for
// all. The timer's regular times stay as they are. While its last tick is unfinished, the error matches [ErrTimerBusy].
func (b *Bus) FireTimer(ctx context.Context, name string) error {
	ctx, cancel := driver.WithDefaultTimeout(ctx, sender.CallTimeout)
	defer cancel()
	return b.changeTimers(ctx, name, timerChange{"fire", schedules.Timer.Fire})
}

// timerChange is one action, on a marked timer and on a schedule.
type timerChange struct {
	action string
	do     func(schedules.Timer, context.Context) error
}

func (b *Bus) changeTimers(ctx context.Context, name string, c timerChange) error {
	return b.eachTimer(ctx, name, c.action, func(name string, t schedules.Timer) error {
		if err := c.do(t, ctx); err != nil {
			return fmt.Errorf("async: %s timer %s: %w", c.action, name, exported(err))
		}
		return nil
	})
}

// eachTimer calls fn for each timer and schedule that a name stands for, for many schedules at once.
func (b *Bus) eachTimer(ctx context.Context, name, action string, fn func(string, schedules.Timer) error) error {
	list, marked, scheduled, err := b.pickTimers(ctx, name)
	if err != nil {
		return fmt.Errorf("async: %s timer: %w", action, err)
	}
	var errs []error
	for _, name := range marked {
		errs = append(errs, fn(name, b.service.schedules.Marked(name, list[name])))
	}
	visit := func(name string) error { return fn(name, b.service.schedules.Named(name)) }
	if scheduled && name == control.All {
		errs = append(errs, b.service.schedules.Each(ctx, visit))
	} else if scheduled {
		errs = append(errs, visit(name))
	}
	return errors.Join(errs...)
}

// pickTimers returns the marked timers that a name stands for, and whether it stands for schedules too.
func (b *Bus) pickTimers(
	ctx context.Context, name string,
) (list control.Catalogue, marked []string, scheduled bool, err error) {
	if err := b.checkControl(ctx); err != nil {
		return nil, nil, false, err
	}
	s := b.service
	state, err := s.control.Read(ctx)
	if err != nil {
		return nil, nil, false, err
	}
	list = s.control.Catalogue(&state.Value)
	marked, err = control.Pick("timer", name, list.Timers())
	scheduled = s.transport.Store != nil && name == control.All
	if err != nil && s.transport.Store != nil && schedules.CheckName(name) == nil {
		var failure error
		if scheduled, failure = s.schedules.Has(ctx, name); scheduled || failure != nil {
			err = failure
		}
	}
	if scheduled && driver.TxFrom(ctx) != nil {
		err = records.ErrInTx
	}
	return list, marked, scheduled, err
}
