package timers

import (
	"context"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/records"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// A tick is unfinished from when it is sent until each of its commands has
// ended. Since a command may be purged, or its worker killed, neither state is trusted for ever.
const (
	// A worker says every heartbeat that its command will be running for another heartbeatLasts.
	heartbeat      = 2 * time.Second
	heartbeatLasts = 10 * time.Second
	// A command that has not started counts as lost once its queue is empty and it is
	// older than inTransit, or else after a patience that doubles with each such loss.
	inTransit   = 2 * time.Second
	minPatience = 30 * time.Second
	maxPatience = time.Hour
)

// checkIdle returns [ErrBusy] while the last tick is unfinished.
func (t Timer) checkIdle(ctx context.Context, r *wire.Timer) error {
	if t.listing.Timer.Overlap {
		return nil
	}
	started := true
	for i := range r.Count {
		p, err := records.Load[wire.Progress](ctx, t.all.Records, wire.ProgressKey(t.all.Queue, t.name, i))
		switch {
		case err != nil:
			return err
		case p.Value.Until.After(t.all.Now()):
			return ErrBusy
		}
		started = started && (p.Value.Tick.Equal(r.Last) || p.Value.Skipped.Equal(r.Last))
	}
	switch {
	case started:
		r.Lost = 0
	case t.isLost(ctx, r):
		r.Lost++
	default:
		return ErrBusy
	}
	return nil
}

func (t Timer) isLost(ctx context.Context, r *wire.Timer) bool {
	age := t.all.Now().Sub(r.Sent)
	if age < inTransit || t.all.Paused(t.listing.Queue) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, t.all.Records.Timeout/2)
	defer cancel()
	if t.waitsItsTurn(ctx) {
		return false
	}
	if t.all.Depth != nil {
		if depth, err := t.all.Depth(ctx, t.topic(), 1); err != nil {
			// While the backend is down, ticks would pile up in the outbox.
			return age >= maxPatience
		} else if depth.Waiting == 0 {
			return true
		}
	}
	return age >= min(minPatience<<min(r.Lost, 10), maxPatience)
}

// waitsItsTurn reports whether flow control has one of the timer's commands, or may have.
func (t Timer) waitsItsTurn(ctx context.Context) bool {
	if route := t.all.Routes.Route(t.name); route == nil || !route.Flow.IsSet() {
		return false
	}
	rows, err := t.all.Backlog.List(ctx, driver.Filter{
		Topic: wire.FlowTopics(t.topic()),
		Match: driver.Match{Command: t.name},
	}, "", 1)
	return err != nil || len(rows) > 0
}

// Claim records that a tick's command starts, and keeps saying so. It reports false, and counts the
// tick as skipped, if another is running; one of the two was then taken for lost.
//
// release is nil for a command that needs no claim. Otherwise call it after the try, with the
// command's state and the time of any retry. An empty state leaves the claim to run out.
func (ts *Timers) Claim(
	route *command.Route, head *wire.Header,
) (release func(state string, due time.Time) error, ok bool, err error) {
	if head.Tick.IsZero() || head.Schedule != "" || head.Replays > 0 || route.Timer == (wire.Plan{}) ||
		route.Timer.Overlap {
		return nil, true, nil
	}
	c := claim{ts, wire.ProgressKey(ts.Queue, route.Name, head.TickIndex), head.Tick}
	ok, err = c.set(context.Background(), ts.Now().Add(heartbeatLasts), true)
	switch {
	case err != nil:
		return nil, false, err
	case !ok:
		// The count is only for show.
		_, _ = ts.Timer(route.Name, wire.Listing{}).
			change(context.Background(), func(r *wire.Timer) ([]driver.Envelope, error) {
				r.Skipped++
				return nil, nil
			})
		return nil, false, nil
	}
	stop := c.beat()
	return func(state string, due time.Time) (err error) {
		stop()
		switch state {
		case "":
		case wire.Retrying:
			_, err = c.set(context.Background(), due.Add(minPatience), false)
		default:
			_, err = c.set(context.Background(), time.Time{}, false)
		}
		return err
	}, true, nil
}

// claim is the progress record of a tick's command that this process runs.
type claim struct {
	timers *Timers
	key    string
	tick   time.Time
}

// set writes Until, and reports whether the record is this tick's. Only with take does it get the record from another
// tick, and only from one that has ended.
// If it cannot, that is recorded too, or the timer would go on waiting for this tick to start.
func (c claim) set(ctx context.Context, until time.Time, take bool) (bool, error) {
	stored, err := records.Update(ctx, c.timers.Records, c.key,
		func(v *records.Versioned[wire.Progress]) ([]driver.Envelope, error) {
			switch own := v.Value.Tick.Equal(c.tick); {
			case !own && !take:
				return nil, records.ErrUnchanged
			case !own && v.Value.Until.After(c.timers.Now()):
				v.Value.Skipped = later(v.Value.Skipped, c.tick)
			default:
				v.Value.Tick, v.Value.Until = c.tick, until
			}
			return nil, nil
		})
	return stored.Value.Tick.Equal(c.tick), err
}

// beat returns a function that waits for the last heartbeat to end.
func (c claim) beat() (stop func()) {
	ctx, cancel := context.WithCancel(c.timers.Life)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for driver.Sleep(heartbeat, ctx.Done()) {
			// The next beat makes up for one that fails.
			_, _ = c.set(ctx, c.timers.Now().Add(heartbeatLasts), false)
		}
	}()
	return func() {
		cancel()
		<-done
	}
}
