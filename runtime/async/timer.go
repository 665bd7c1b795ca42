package async

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/internal/schedule"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// maxNap keeps a timer true to a clock that was set, or a machine that slept.
const maxNap = time.Minute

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

// planOf is zero for a command that is no timer.
func planOf(s spec, over TimerConfig) (wire.Plan, error) {
	if s.Every == 0 && s.Cron == "" {
		return wire.Plan{}, nil
	}
	p := wire.Plan{Every: s.Every, Cron: s.Cron, Zone: cmp.Or(over.Zone, s.Zone), Instances: cmp.Or(over.Instances, s.Instances, 1), Overlap: over.Overlap}
	if over.Every != 0 || over.Cron != "" {
		p.Every, p.Cron = over.Every, over.Cron
	}
	if over.Every != 0 {
		p.Zone = over.Zone
	}
	if p.Instances < 1 || p.Instances > schedule.MaxInstances {
		return p, fmt.Errorf("the number of instances, %d, is not between 1 and %d", p.Instances, schedule.MaxInstances)
	}
	_, err := schedule.New(p.Every, p.Cron, p.Zone)
	return p, err
}

// timer sends the ticks of one command. Each consumer of the command's queue
// runs one, and the record lets only the first of them send a tick.
type timer struct {
	*core
	name string
	wire.Listing
}

func (t timer) key() string { return wire.TimerKey(t.cfg.Queue, t.name) }

func (t timer) topic() string { return wire.Topic(t.cfg.Queue, t.Queue) }

func (t timer) schedule() (schedule.Schedule, error) {
	return schedule.New(t.Timer.Every, t.Timer.Cron, t.Timer.Zone)
}

// change is [update] for the timer's record. A new one goes on from that of an earlier name.
func (t timer) change(ctx context.Context, fn func(context.Context, *wire.Timer) ([]driver.Envelope, error)) (wire.Timer, error) {
	var put []driver.Envelope
	var sends []func(observe.End)
	endSends := func(err error) {
		for _, end := range sends {
			end(observe.End{Err: err, Void: errors.Is(err, driver.ErrConflict)})
		}
		sends = nil
	}
	v, err := update(ctx, t.core, t.key(), func(ctx context.Context, v *versioned[wire.Timer]) ([]driver.Envelope, error) {
		endSends(driver.ErrConflict)
		if route := t.route(t.name); route != nil && v.version == 0 {
			for _, was := range route.spec.Was {
				if old, err := load[wire.Timer](ctx, t.core, wire.TimerKey(t.cfg.Queue, was)); err != nil {
					return nil, err
				} else if old.value.Through.After(v.value.Through) {
					v.value = old.value
					v.value.Count = 0
				}
			}
		}
		var err error
		put, err = fn(ctx, &v.value)
		if errors.Is(err, errUnchanged) && v.version == 0 {
			err = nil
		}
		for _, p := range put {
			_, end := t.observe(ctx, observe.Send, p.Topic, t.name, p.Message)
			sends = append(sends, end)
		}
		return put, err
	})
	for i := 0; err == nil && t.store == nil && i < len(put); i++ {
		err = t.publishAlone(ctx, put[i])
	}
	if err == nil && len(sends) > 0 {
		t.count(&spec{Name: t.name, Service: t.Service, Queue: t.Queue}, t.cfg.Queue, report.Activity{Sent: len(sends)})
	}
	endSends(err)
	return v.value, err
}

// publishAlone sends a command whose tick is recorded in this process only. It
// waits for a backend that is down, but not to repeat a publish that timed out and so may have arrived.
func (t timer) publishAlone(ctx context.Context, p driver.Envelope) (err error) {
	ctx, cancel := driver.Either(driver.Urgent(ctx), t.closing)
	defer cancel()
	if !t.persist(ctx, "send a tick of "+t.name, func() error {
		ctx, cancel := context.WithTimeout(ctx, t.cfg.SendTimeout)
		defer cancel()
		if err = t.publish(ctx, p.Topic, p.Message.Copy()); err != nil && ctx.Err() != nil && !driver.IsNotSent(err) {
			err = &MayRunError{ID: p.Message.UUID, Err: err}
			return nil
		}
		return err
	}) {
		return cmp.Or(err, context.Cause(ctx))
	}
	return err
}

// run ticks until ctx ends. It calls begun once the timer has its record.
func (t timer) run(ctx context.Context, begun func()) {
	// Register has checked it.
	times, _ := t.schedule()
	since := t.driver.Now()
	var next time.Time
	for t.persist(ctx, "send a tick of "+t.name, func() error {
		var now time.Time
		// A tick that is under way at Close is seen through, so that its fate is known.
		r, err := t.change(context.WithoutCancel(ctx), func(ctx context.Context, r *wire.Timer) ([]driver.Envelope, error) {
			now = t.driver.Now()
			return t.advance(ctx, r, times, since, now)
		})
		next = times.Next(later(r.Through, now))
		return err
	}) {
		begun()
		driver.Sleep(min(next.Sub(t.driver.Now()), maxNap), ctx.Done())
	}
}

// advance sends or skips the latest tick that is due, and passes over any before it.
func (t timer) advance(ctx context.Context, r *wire.Timer, times schedule.Schedule, started, now time.Time) ([]driver.Envelope, error) {
	if r.Through.IsZero() {
		r.Through, r.Schedule = started, times.String()
		return nil, nil
	}
	if isAhead(r, now) {
		return nil, fmt.Errorf("its record is at %v, far ahead of this machine's clock; correct the clock that is wrong, and then start the timer", r.Through)
	}
	since := r.Through
	if r.Schedule != times.String() {
		// A new schedule has missed nothing, so it has no catch-up.
		since = later(since, started)
	}
	tick, due := times.Latest(since, now)
	if !due || r.Stopped {
		return nil, errUnchanged
	}
	r.Through, r.Schedule = tick, times.String()
	put, err := t.tick(ctx, r, tick)
	if errors.Is(err, ErrTimerBusy) {
		r.Skipped++
		return nil, nil
	}
	return put, err
}

// tick makes the commands of one tick, unless the last one is unfinished.
func (t timer) tick(ctx context.Context, r *wire.Timer, at time.Time) ([]driver.Envelope, error) {
	if err := t.checkIdle(ctx, r); err != nil {
		return nil, err
	}
	r.Last, r.Sent, r.Count = at, t.driver.Now(), t.Timer.Instances
	put := make([]driver.Envelope, r.Count)
	for i := range put {
		msg := message.NewMessage(wire.NewID(), []byte("{}"))
		stamp(msg.Metadata, t.name, r.Sent)
		wire.SetTime(msg.Metadata, wire.Tick, at)
		wire.SetCount(msg.Metadata, wire.TickIndex, i)
		wire.SetCount(msg.Metadata, wire.TickCount, r.Count)
		put[i] = t.parcel(t.topic(), msg)
	}
	return put, nil
}

// isAhead reports a record that a wrong clock has written, or is reading. Only
// an operator resets it, since two replicas that each did would tick without end.
func isAhead(r *wire.Timer, now time.Time) bool { return later(r.Through, r.Sent).Sub(now) > time.Hour }

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
