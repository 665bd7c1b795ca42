// Package timers sends the ticks of commands that are marked every= or cron=.
//
// Each consumer of a command's queue runs its timer. The timer's record commits
// together with a tick's commands, so only the first of them sends that tick.
package timers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/internal/schedule"
	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/meter"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/outage"
	"github.com/asyncgen/asyncgen/runtime/internal/records"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// maxNap keeps a timer true to a clock that was set, or a machine that slept.
const maxNap = time.Minute

// ErrBusy is the error for a tick whose predecessor is unfinished.
var ErrBusy = errors.New("its last tick is unfinished")

// Timers is the timers of one service.
type Timers struct {
	Queue   string
	Records records.Store
	// Publish is set where Records cannot commit messages, and sends them afterwards.
	Publish func(context.Context, driver.Write) error
	// Depth is nil where the backend cannot count.
	Depth func(ctx context.Context, topic string, limit int) (driver.Depth, error)
	// Backlog is the store's, or nil.
	Backlog driver.Backlog
	Paused  func(queue string) bool
	Routes  *command.Table
	Now     func() time.Time
	Meter   *meter.Meter
	Outage  *outage.Log
	// Closing ends the wait for a backend that is down, and Life the heartbeats.
	Closing, Life context.Context
}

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
	if p.Instances < 1 || p.Instances > schedule.MaxInstances {
		return p, fmt.Errorf("the number of instances, %d, is not between 1 and %d", p.Instances, schedule.MaxInstances)
	}
	_, err := schedule.New(p.Every, p.Cron, p.Zone)
	return p, err
}

// Timer is that of one command.
type Timer struct {
	all     *Timers
	name    string
	listing wire.Listing
}

// Timer returns the timer of a command, which need not be registered here.
func (ts *Timers) Timer(name string, listing wire.Listing) Timer { return Timer{ts, name, listing} }

func (t Timer) key() string { return wire.TimerKey(t.all.Queue, t.name) }

func (t Timer) topic() string { return wire.Topic(t.all.Queue, t.listing.Queue) }

func (t Timer) schedule() (schedule.Schedule, error) {
	return schedule.New(t.listing.Timer.Every, t.listing.Timer.Cron, t.listing.Timer.Zone)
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

// step sends any tick that is due, and returns the time of the next.
func (t Timer) step(ctx context.Context, started time.Time) (time.Time, error) {
	// Plan has checked it.
	times, _ := t.schedule()
	var now time.Time
	r, err := t.change(ctx, func(r *wire.Timer) ([]driver.Envelope, error) {
		now = t.all.Now()
		return t.advance(ctx, r, times, started, now)
	})
	return times.Next(later(r.Through, now)), err
}

// advance sends or skips the latest tick that is due, and passes over any before it.
func (t Timer) advance(
	ctx context.Context, r *wire.Timer, times schedule.Schedule, started, now time.Time,
) ([]driver.Envelope, error) {
	if r.Through.IsZero() {
		r.Through, r.Schedule = started, times.String()
		return nil, nil
	}
	if isAhead(r, now) {
		return nil, fmt.Errorf("its record is at %v, far ahead of this machine's clock; "+
			"correct the clock that is wrong, and then start the timer", r.Through)
	}
	since := r.Through
	if r.Schedule != times.String() {
		// A new schedule has missed nothing, so it has no catch-up.
		since = later(since, started)
	}
	tick, due := times.Latest(since, now)
	if !due || r.Stopped {
		return nil, records.ErrUnchanged
	}
	r.Through, r.Schedule = tick, times.String()
	put, err := t.tick(ctx, r, tick)
	if errors.Is(err, ErrBusy) {
		r.Skipped++
		return nil, nil
	}
	return put, err
}

// tick makes the commands of one tick, unless the last one is unfinished.
func (t Timer) tick(ctx context.Context, r *wire.Timer, at time.Time) ([]driver.Envelope, error) {
	if err := t.checkIdle(ctx, r); err != nil {
		return nil, err
	}
	r.Last, r.Sent, r.Count = at, t.all.Now(), t.listing.Timer.Instances
	put := make([]driver.Envelope, r.Count)
	for i := range put {
		msg := message.NewMessage(wire.NewID(), []byte("{}"))
		wire.Stamp(msg.Metadata, t.name, r.Sent)
		wire.SetTime(msg.Metadata, wire.Tick, at)
		wire.SetCount(msg.Metadata, wire.TickIndex, i)
		wire.SetCount(msg.Metadata, wire.TickCount, r.Count)
		put[i] = driver.Envelope{Topic: t.topic(), Message: msg}
	}
	return put, nil
}

// change updates the timer's record, and sends the commands that fn returns.
func (t Timer) change(ctx context.Context, fn func(*wire.Timer) ([]driver.Envelope, error)) (wire.Timer, error) {
	var put []driver.Envelope
	var sends []func(observe.End)
	endSends := func(err error) {
		for _, end := range sends {
			end(observe.End{Err: err, Void: errors.Is(err, driver.ErrConflict)})
		}
		sends = nil
	}
	v, err := records.Update(ctx, t.all.Records, t.key(),
		func(v *records.Versioned[wire.Timer]) (_ []driver.Envelope, err error) {
			endSends(driver.ErrConflict)
			if v.Version == 0 {
				if err := t.inherit(ctx, &v.Value); err != nil {
					return nil, err
				}
			}
			if put, err = fn(&v.Value); errors.Is(err, records.ErrUnchanged) && v.Version == 0 {
				err = nil
			}
			for _, e := range put {
				_, end := t.all.Meter.Begin(ctx, observe.Step{
					Kind:    observe.Send,
					Subject: observe.Subject{Topic: e.Topic, Command: t.name},
					Message: e.Message,
				})
				sends = append(sends, end)
			}
			if t.all.Publish != nil {
				return nil, err
			}
			return put, err
		})
	for i := 0; err == nil && t.all.Publish != nil && i < len(put); i++ {
		err = t.publish(ctx, put[i])
	}
	if err == nil && len(sends) > 0 {
		t.all.Meter.Count(&command.Spec{Name: t.name, Service: t.listing.Service, Queue: t.listing.Queue}, t.all.Queue,
			report.Activity{Sent: len(sends)})
	}
	endSends(err)
	return v.Value, err
}

// inherit has a new record go on from that of an earlier name.
func (t Timer) inherit(ctx context.Context, r *wire.Timer) error {
	route := t.all.Routes.Route(t.name)
	for i := 0; route != nil && i < len(route.Was); i++ {
		old, err := records.Load[wire.Timer](ctx, t.all.Records, wire.TimerKey(t.all.Queue, route.Was[i]))
		if err != nil {
			return err
		}
		if old.Value.Through.After(r.Through) {
			*r = old.Value
			r.Count = 0
		}
	}
	return nil
}

// publish sends a command whose tick is recorded in this process only. It waits for a
// backend that is down, but not to repeat a publish that timed out and so may have arrived.
func (t Timer) publish(ctx context.Context, e driver.Envelope) (err error) {
	ctx, cancel := driver.Either(driver.Unbounded(ctx), t.all.Closing)
	defer cancel()
	if !t.all.Outage.Retry(ctx, "send a tick of "+t.name, func() error {
		ctx, cancel := context.WithTimeout(ctx, t.all.Records.Timeout)
		defer cancel()
		err = t.all.Publish(ctx, driver.Write{Put: []driver.Envelope{{Topic: e.Topic, Message: e.Message.Copy()}}})
		if err != nil && ctx.Err() != nil && !driver.IsNotSent(err) {
			err = &command.MayRunError{ID: e.Message.UUID, Err: err}
			return nil
		}
		return err
	}) {
		return cmp.Or(err, context.Cause(ctx))
	}
	return err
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
