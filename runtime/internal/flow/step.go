package flow

import (
	"context"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// This file lets a test run the commands one at a time, in place of a feed's own rounds.

// step implements [driver.Step].
func (f *Feed) step(ctx context.Context, worst wire.Level) (ran bool, next time.Time) {
	select {
	case <-f.running:
	case <-f.alive.Done():
		return false, next
	}
	var started []delivery
	for busy := true; busy && len(started) == 0 && f.cfg.Fetching.Err() == nil; {
		// This comes first, so that what falls due meanwhile is seen either here as still
		// to come, or by the round as due.
		next = f.nextDue(ctx)
		v, err := f.round(ctx, 1, func(l wire.Level) bool { return l <= worst && f.workers.Take(l) }, false)
		busy, started = v.changed && err == nil, v.started
	}
	for _, d := range started {
		<-d.ended
		_, _ = f.round(ctx, 0, nil, false)
	}
	if len(started) > 0 {
		return true, time.Time{}
	}
	return false, next
}

// nextDue returns when a round will have something to do, or zero if that is now or never.
func (f *Feed) nextDue(ctx context.Context) time.Time {
	f.rounds.Lock()
	defer f.rounds.Unlock()
	wait, _, err := f.peek(ctx, false, false)
	if err != nil || wait <= 0 || wait == driver.Forever {
		return time.Time{}
	}
	return f.flow.cfg.Now().Add(wait)
}

// stepFor runs a command that a nested call may be waiting for, since the test that would
// do so is waiting for the call.
func (f *Flow) stepFor(ctx context.Context, topic string, isOffered func() bool) bool {
	feed, ok := f.stepped.Load(topic)
	if !ok {
		return false
	}
	ran, next := feed.(*Feed).step(ctx, wire.Low)
	// The offer to the caller itself is no reason to move the clock.
	if !ran && !next.IsZero() && !isOffered() {
		f.cfg.Advance(next)
		return true
	}
	return ran
}
