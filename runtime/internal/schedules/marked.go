package schedules

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	times "github.com/asyncgen/asyncgen/internal/schedule"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/records"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// This file has what is particular to a timer that is marked every= or cron=. Its times and its command come from the
// mark. It needs no reminder, since each worker of its queue watches the clock.

// maxNap keeps a timer true to a clock that was set, or a machine that slept.
const maxNap = time.Minute

// Plan returns a mark's plan with the fields of over that are set. It is zero for a command that is no timer.
func Plan(mark, over wire.Plan) (wire.Plan, error) {
	if mark.Every == 0 && mark.Cron == "" {
		return wire.Plan{}, nil
	}
	p := wire.Plan{
		Every:     mark.Every,
		Cron:      mark.Cron,
		Zone:      cmp.Or(over.Zone, mark.Zone),
		Instances: cmp.Or(over.Instances, mark.Instances, 1),
		Overlap:   over.Overlap,
	}
	if over.Every != 0 || over.Cron != "" {
		p.Every, p.Cron = over.Every, over.Cron
	}
	if over.Every != 0 {
		p.Zone = over.Zone
	}
	if p.Instances < 1 || p.Instances > times.MaxInstances {
		return p, fmt.Errorf("the number of instances, %d, is not between 1 and %d", p.Instances, times.MaxInstances)
	}
	_, err := timesOf(p)
	return p, err
}

// Run ticks until ctx ends. It calls begun once the timer has its record.
func (t Timer) Run(ctx context.Context, begun func()) {
	since := t.all.Now()
	// A tick that is under way at Close is seen through, so that its fate is known.
	lasting := context.WithoutCancel(ctx)
	var next time.Time
	for t.all.Outage.Retry(ctx, "send a tick of "+t.name, func() (err error) {
		next, err = t.step(lasting, since)
		return err
	}) {
		begun()
		driver.Sleep(min(next.Sub(t.all.Now()), maxNap), ctx.Done())
	}
}

// Chore is in place of Run, for a test that moves the clock. The timer starts with the first call.
func (t Timer) Chore() driver.Chore {
	since := sync.OnceValue(t.all.Now)
	return driver.Chore{Ticks: true, Do: func(ctx context.Context) (time.Time, error) { return t.step(ctx, since()) }}
}

// step sends any tick that is due, and returns the time of the next. This process has run the timer since started.
func (t Timer) step(ctx context.Context, started time.Time) (next time.Time, err error) {
	err = t.operate(ctx, func(s *schedule) error {
		now, v := t.all.Now(), &s.Value
		series, err := s.series(now)
		if err != nil {
			return err
		}
		defer func() { next = series.Next(later(v.Through, now)) }()
		if v.Through.IsZero() {
			v.Through = started
			v.Times = series.String()
			return nil
		}
		since := v.Through
		if v.Times != series.String() {
			// New times have missed nothing, so they have no catch-up.
			since = later(since, started)
		}
		at, due := series.Latest(since, now)
		if !due || v.Stopped {
			return records.ErrUnchanged
		}
		v.Times = series.String()
		return s.tickOrSkip(ctx, at)
	})
	return next, err
}

// inherit has the new record of a marked timer go on from that of an earlier name.
func (s *schedule) inherit(ctx context.Context) error {
	route := s.all.Routes.Route(s.name)
	for i := 0; s.Version == 0 && route != nil && i < len(route.Was); i++ {
		old, err := records.Load[wire.Schedule](ctx, s.all.Records, wire.TimerKey(s.all.Queue, route.Was[i]))
		if err != nil {
			return err
		}
		if old.Value.Through.After(s.Value.Through) {
			s.Value = old.Value
		}
	}
	return nil
}

// Report describes a marked timer. With an error, it has no state.
func (t Timer) Report(ctx context.Context) (report.Timer, error) {
	series, unreadable := timesOf(t.mark.Timer)
	s, err := t.load(driver.WithTx(ctx, nil))
	shown := report.Timer{
		Name:      t.name,
		Schedule:  series.String(),
		Instances: t.mark.Timer.Instances,
		Last:      s.Value.Last.UTC(),
		Skipped:   s.Value.Skipped + t.all.Ticker.skipsOf(t.name),
	}
	switch err = cmp.Or(err, unreadable); {
	case err != nil:
	case s.Value.Stopped:
		shown.State = "stopped"
	default:
		shown.State = "running"
		shown.Next = series.Next(later(s.Value.Through, t.all.Now()))
	}
	return shown, err
}
