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

// Timer is a schedule or a marked timer, as an operator or a worker deals with it.
type Timer struct {
	all  *Schedules
	name string
	// mark is nil for a schedule.
	mark *wire.Listing
}

// Named returns a schedule, which need not exist.
func (ss *Schedules) Named(name string) Timer { return Timer{all: ss, name: name} }

// Marked returns the timer of a command, which need not be registered here.
func (ss *Schedules) Marked(name string, mark wire.Listing) Timer { return Timer{ss, name, &mark} }

// Has reports whether there is a schedule of a name.
func (ss *Schedules) Has(ctx context.Context, name string) (bool, error) {
	s, err := ss.Named(name).load(ctx)
	return s.exists(), err
}

// Stop ends the ticks, in every process.
func (t Timer) Stop(ctx context.Context) error {
	return t.operate(ctx, func(s *schedule) error {
		if s.Value.Stopped {
			return records.ErrUnchanged
		}
		s.Value.Stopped = true
		s.Value.Reminder = ""
		s.Value.RemindAt = time.Time{}
		return nil
	})
}

// Start has a stopped timer go on with its next tick.
func (t Timer) Start(ctx context.Context) error {
	return t.operate(ctx, func(s *schedule) error {
		switch now := t.all.Now(); {
		case s.isAhead(now):
			s.Value.Through = now
			s.Value.Last = time.Time{}
		case s.Value.Stopped:
			s.Value.Through = later(s.Value.Through, now)
		case !s.isOverdue(now):
			return records.ErrUnchanged
		}
		s.Value.Stopped = false
		return s.arm()
	})
}

// Fire sends a tick now, and leaves the times as they are.
func (t Timer) Fire(ctx context.Context) error {
	return t.operate(ctx, func(s *schedule) error {
		// Its time tells it from the last tick, even on a clock that stands still.
		return s.tick(ctx, later(t.all.Now(), s.Value.Last.Add(time.Nanosecond)))
	})
}

// operate changes the record of a timer that exists, and sends the ticks that go with that. No change is made twice.
func (t Timer) operate(ctx context.Context, change func(*schedule) error) error {
	var s *schedule
	_, err := records.Update(ctx, t.all.Records, t.key(),
		func(v *records.Versioned[wire.Schedule]) ([]driver.Envelope, error) {
			s = &schedule{Timer: t, Versioned: *v}
			if !s.exists() {
				return nil, records.ErrUnchanged
			}
			err := s.inherit(ctx)
			if err == nil {
				err = change(s)
			}
			if errors.Is(err, records.ErrUnchanged) && v.Version == 0 {
				err = nil
			}
			*v = s.Versioned
			if t.all.Ticker != nil {
				return nil, err
			}
			return s.put, err
		})
	if err == nil && t.all.Ticker != nil && len(s.put) > 0 {
		return t.all.Ticker.send(ctx, t, s.Value.Last, s.put)
	}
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
		errs = append(errs, errors.Join(failures...), err)
		if cursor = page.Next; cursor == "" {
			return errors.Join(errs...)
		}
	}
}
