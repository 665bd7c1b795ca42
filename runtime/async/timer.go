package async

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/control"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/sender"
	"github.com/asyncgen/asyncgen/runtime/internal/timers"
)

// TimerConfig overrides a timer's mark. A zero field keeps what the mark says.
type TimerConfig struct {
	// Every, or Cron, replaces the schedule. Zone is the IANA name of Cron's zone.
	Every      time.Duration
	Cron, Zone string
	// Instances is the number of commands a tick.
	Instances int
	// Overlap sends each tick, even while the one before is unfinished.
	Overlap bool
}

// StopTimer ends the ticks of a command, or of all with "*", until [Bus.StartTimer].
// With a store that holds for every process, and persists. A tick that was sent still runs.
func (b *Bus) StopTimer(ctx context.Context, command string) error {
	return b.changeTimers(ctx, "stop", command, timers.Timer.Stop)
}

// StartTimer has a stopped timer, or all with "*", go on with its next tick. It makes up for none.
func (b *Bus) StartTimer(ctx context.Context, command string) error {
	return b.changeTimers(ctx, "start", command, timers.Timer.Start)
}

// FireTimer sends a tick now, of a command or of all with "*", stopped or not.
// The schedule stays as it is. While the last tick is unfinished, the error matches [ErrTimerBusy].
func (b *Bus) FireTimer(ctx context.Context, command string) error {
	ctx, cancel := driver.WithDefaultTimeout(ctx, sender.CallTimeout)
	defer cancel()
	return b.changeTimers(ctx, "fire", command, timers.Timer.Fire)
}

func (b *Bus) changeTimers(ctx context.Context, action, command string, change func(timers.Timer, context.Context) error) error {
	list, names, err := b.pickTimers(ctx, command)
	if err != nil {
		return fmt.Errorf("async: %s timer: %w", action, err)
	}
	var errs []error
	for _, name := range names {
		if err := change(b.service.timers.Timer(name, list[name]), ctx); err != nil {
			errs = append(errs, fmt.Errorf("async: %s timer %s: %w", action, name, exported(err)))
		}
	}
	return errors.Join(errs...)
}

func (b *Bus) pickTimers(ctx context.Context, command string) (list control.Catalogue, names []string, err error) {
	if err := b.checkOwner(); err != nil {
		return nil, nil, err
	}
	state, err := b.service.control.Read(ctx)
	if err != nil {
		return nil, nil, err
	}
	list = b.service.control.Catalogue(&state.Value)
	names, err = control.Pick("timer", command, list.Timers())
	return list, names, err
}
