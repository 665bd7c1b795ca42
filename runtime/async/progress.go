package async

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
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

// checkIdle returns [ErrTimerBusy] while the last tick is unfinished.
func (t timer) checkIdle(ctx context.Context, r *wire.Timer) error {
	if t.Timer.Overlap {
		return nil
	}
	started := true
	for i := range r.Count {
		p, err := load[wire.Progress](ctx, t.core, wire.ProgressKey(t.cfg.Queue, t.name, i))
		switch {
		case err != nil:
			return err
		case p.value.Until.After(t.driver.Now()):
			return ErrTimerBusy
		}
		started = started && (p.value.Tick.Equal(r.Last) || p.value.Skipped.Equal(r.Last))
	}
	switch {
	case started:
		r.Lost = 0
	case t.isLost(ctx, r):
		r.Lost++
	default:
		return ErrTimerBusy
	}
	return nil
}

func (t timer) isLost(ctx context.Context, r *wire.Timer) bool {
	age := t.driver.Now().Sub(r.Sent)
	if age < inTransit || t.controls().paused(t.Queue) {
		return false
	}
	if t.driver.Depth != nil {
		ctx, cancel := context.WithTimeout(ctx, t.cfg.SendTimeout/2)
		defer cancel()
		if depth, err := t.driver.Depth(ctx, t.topic(), 1); err != nil {
			// While the backend is down, ticks would pile up in the outbox.
			return age >= maxPatience
		} else if depth.Waiting == 0 {
			return true
		}
	}
	return age >= min(minPatience<<min(r.Lost, 10), maxPatience)
}

// progress is the record of a tick's command that this process runs. A nil one does nothing.
type progress struct {
	*job
	// stopBeating returns when the last heartbeat has ended.
	stopBeating func()
}

var errOverlap = errors.New("another tick is running")

// claimTick records that a tick's command starts. It settles the message, and reports false, if it must not.
func (d *delivery) claimTick() bool {
	if plan := d.route.plan; d.head.Tick.IsZero() || d.head.Replays > 0 || plan == (wire.Plan{}) || plan.Overlap {
		return true
	}
	p := &progress{job: &d.job}
	err := p.set(context.Background(), d.driver.Now().Add(heartbeatLasts), true)
	if err == nil {
		d.progress = p
		p.beat()
		return true
	}
	d.consumer.end(d)
	if !errors.Is(err, errOverlap) {
		d.giveBack(err)
		return false
	}
	// One of the two was taken for lost.
	d.log(slog.LevelWarn, "async: tick skipped", err)
	_, _ = timer{core: d.core, name: d.route.spec.Name}.change(context.Background(), func(_ context.Context, r *wire.Timer) ([]driver.Envelope, error) {
		r.Skipped++
		return nil, nil
	})
	d.settle(driver.Batch{})
	return false
}

// set writes Until. Only a claim takes the record from another tick, and only from one that has ended.
// A claim that fails is recorded too, or the timer would go on waiting for that tick to start.
func (p *progress) set(ctx context.Context, until time.Time, claim bool) error {
	key := wire.ProgressKey(p.cfg.Queue, p.route.spec.Name, p.head.TickIndex)
	stored, err := update(ctx, p.core, key, func(_ context.Context, v *versioned[wire.Progress]) ([]driver.Envelope, error) {
		switch own := v.value.Tick.Equal(p.head.Tick); {
		case !own && !claim:
			return nil, errUnchanged
		case !own && v.value.Until.After(p.driver.Now()):
			v.value.Skipped = later(v.value.Skipped, p.head.Tick)
		default:
			v.value.Tick, v.value.Until = p.head.Tick, until
		}
		return nil, nil
	})
	if err == nil && claim && !stored.value.Tick.Equal(p.head.Tick) {
		return errOverlap
	}
	return err
}

func (p *progress) beat() {
	ctx, cancel := context.WithCancel(p.life)
	done := make(chan struct{})
	p.stopBeating = func() {
		cancel()
		<-done
	}
	go func() {
		defer close(done)
		for driver.Sleep(heartbeat, ctx.Done()) {
			// The next beat makes up for one that fails.
			_ = p.set(ctx, p.driver.Now().Add(heartbeatLasts), false)
		}
	}()
}

// rest ends the heartbeat, after the try.
func (p *progress) rest() {
	if p != nil {
		p.stopBeating()
	}
}

// last says until when the command is unfinished, or with zero that it has ended.
func (p *progress) last(until time.Time) {
	if p == nil {
		return
	}
	if err := p.set(context.Background(), until, false); err != nil {
		p.log(slog.LevelWarn, "async: the end of a tick could not be stored, so the next may be skipped", err)
	}
}
