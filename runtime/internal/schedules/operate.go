package schedules

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/records"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Has reports whether there is a schedule of a name.
func (ss *Schedules) Has(ctx context.Context, name string) (bool, error) {
	s, err := ss.load(ctx, name)
	return s.exists(), err
}

// Stop ends a schedule's ticks.
func (ss *Schedules) Stop(ctx context.Context, name string) error {
	return ss.update(ctx, name, func(s *schedule) error {
		if !s.exists() || s.Value.Stopped {
			return records.ErrUnchanged
		}
		s.Value.Stopped, s.Value.Reminder, s.Value.RemindAt = true, "", time.Time{}
		return nil
	})
}

// Start has a stopped schedule go on with its next tick.
func (ss *Schedules) Start(ctx context.Context, name string) error {
	return ss.update(ctx, name, func(s *schedule) error {
		switch now := ss.Now(); {
		case !s.exists():
			return records.ErrUnchanged
		case s.isAhead(now):
			s.Value.Through, s.Value.Last = now, time.Time{}
		case s.Value.Stopped:
			s.Value.Through = later(s.Value.Through, now)
		case !s.isOverdue(now):
			return records.ErrUnchanged
		}
		s.Value.Stopped = false
		return s.arm()
	})
}

// Fire sends a tick now, and leaves the schedule as it is.
func (ss *Schedules) Fire(ctx context.Context, name string) error {
	_, err := records.Update(ctx, ss.Records, wire.ScheduleKey(ss.Queue, name),
		func(v *records.Versioned[wire.Schedule]) ([]driver.Envelope, error) {
			s := &schedule{Versioned: *v, all: ss, name: name}
			if !s.exists() {
				return nil, records.ErrUnchanged
			}
			// Its time tells it from the last tick, even on a clock that stands still.
			err := s.tick(ctx, later(ss.Now(), s.Value.Last.Add(time.Nanosecond)))
			*v = s.Versioned
			return s.put, err
		})
	return err
}

// Each calls fn for the name of every schedule, for a page of them at once.
func (ss *Schedules) Each(ctx context.Context, fn func(name string) error) error {
	var errs []error
	for cursor := ""; ; {
		page, err := ss.List(ctx, cursor)
		failures := make([]error, len(page.Entries))
		var calls sync.WaitGroup
		for i, e := range page.Entries {
			calls.Go(func() { failures[i] = fn(e.Name) })
		}
		calls.Wait()
		if errs, cursor = append(errs, errors.Join(failures...), err), page.Next; cursor == "" {
			return errors.Join(errs...)
		}
	}
}
