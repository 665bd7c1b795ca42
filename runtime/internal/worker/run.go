package worker

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/guard"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
	"github.com/asyncgen/asyncgen/runtime/internal/transport"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// This file takes a delivery from the decision to run it to the result of its try.

const (
	// staleClaim is how long a command may wait for its turn before the store is asked again whether it is cancelled.
	staleClaim = 20 * time.Millisecond
	// watchAfter spares short methods a watch on their outcome records.
	watchAfter = 200 * time.Millisecond
)

// run tries the command, if it is admitted.
func (c *Consumer) run(d *delivery) {
	var lease context.Context
	if d.source.Binds {
		lease = d.lease
	}
	d.trying.BeginUnder(d.ctx, lease)
	defer d.trying.End(nil)
	d.waiting.Begin(c.cfg.Closing)
	defer d.waiting.End(nil)
	if row := d.cancellable(); row != nil {
		row.OnCancel(d.tellCancelled)
	}
	r, ok := c.admit(d)
	if ok && d.turn != nil && !d.queue.limits.awaitTurn(d.turn, d.waitedForRate) {
		r, ok = result{kind: interrupted}, false
	}
	if !ok {
		d.started = time.Time{}
		c.afterRun(d, r)
		return
	}
	ctx := context.Context(&d.trying)
	if !d.head.Deadline.IsZero() {
		var end context.CancelFunc
		ctx, end = context.WithDeadline(ctx, d.head.Deadline)
		defer end()
	}
	c.runner.try(ctx, &d.job, &d.permit, false, func(r result) { c.afterRun(d, r) })
}

// tellCancelled may be called from any goroutine, once the delivery runs.
func (d *delivery) tellCancelled() {
	d.told.Store(true)
	d.trying.End(driver.ErrCancelled)
	d.waiting.End(nil)
}

// cancellable is nil unless a store has delivered the message.
func (d *delivery) cancellable() driver.Cancellable {
	if !d.inRow {
		return nil
	}
	row, _ := d.lease.Value(driver.CancellableKey{}).(driver.Cancellable)
	return row
}

// admit waits for the command's turn, unless that wait is ended, and records its start.
// If it must not start, the result says why.
func (c *Consumer) admit(d *delivery) (r result, ok bool) {
	if d.head.Redeliveries > 0 && !driver.Sleep(d.source.CrashPause, d.waiting.Done()) {
		return result{kind: interrupted}, false
	}
	// Suspects run one at a time, so that a slow command is not blamed for a neighbour's crashes.
	if d.head.Redeliveries >= suspectCrashes {
		if d.suspect = c.suspectRunning.CompareAndSwap(false, true); !d.suspect {
			return result{kind: behindSuspect}, false
		}
	}
	limits, ahead := d.queue.limits, d.lane == transport.Callbacks || d.lane == transport.Controlled
	if !d.permit.acquire(&d.waiting, limits.slots, ahead) || !c.awaitRate(d, ahead) {
		return result{kind: interrupted}, false
	}
	if r, ok = c.mayStart(d); !ok {
		return r, false
	}
	if r, ok = c.takeLease(d); !ok {
		return r, false
	}
	if d.tracked {
		version, err := c.recordRunning(d)
		switch {
		case err != nil:
			return notRun(storeDown, err), false
		case d.prior != nil || d.cancelled:
			return result{kind: alreadyDone}, false
		case !d.inRow:
			c.watchOutcome(d, version)
		}
	}
	var err error
	if d.releaseTick, ok, err = c.cfg.ClaimTick(d.route, &d.head); err != nil {
		return notRun(storeDown, err), false
	} else if !ok {
		return notRun(overlapping, errors.New("another tick is running")), false
	}
	if !d.route.Tx {
		// Its ticket says that it runs, so of what came during the writes above, only a cancellation may stop it.
		if (d.tracked || d.releaseTick != nil) && c.isStale(d) {
			if err := c.recheck(d); err != nil {
				return notRun(storeDown, err), false
			}
		}
		return result{kind: interrupted}, !d.told.Load()
	}
	// This wait comes last, since a queue on SQLite has one transaction at a time, and the writes above can be shared.
	if d.releaseTx = limits.awaitTx(d.waiting.Done()); d.releaseTx == nil {
		return result{kind: interrupted}, false
	}
	return c.mayStart(d)
}

// isStale reports a row that may have been cancelled unnoticed, since it was claimed or last checked.
func (c *Consumer) isStale(d *delivery) bool {
	return d.inRow && c.transport.Now().Sub(d.now) > staleClaim
}

func (c *Consumer) awaitRate(d *delivery, ahead bool) (ok bool) {
	if d.queue.limits.rate == nil {
		return true
	}
	c.limited.Store(d, d.msg.UUID)
	defer c.limited.Delete(d)
	ok, d.waitedForRate = d.queue.limits.awaitRate(&d.waiting, ahead, d.turn != nil)
	return ok
}

// recheck asks the store whether the command is cancelled.
func (c *Consumer) recheck(d *delivery) error {
	ctx, cancel := c.runner.detached()
	defer cancel()
	if row := d.cancellable(); row != nil {
		return redact.Error(row.Recheck(ctx))
	}
	if !d.tracked {
		return nil
	}
	r, err := c.transport.Store.Get(ctx, wire.OutcomeKey(d.service, d.msg.UUID))
	d.cancelled = d.cancelled || d.isCancelledIn(r)
	return redact.Error(err)
}

// mayStart looks at what may have changed during a wait, and counts the command as running.
func (c *Consumer) mayStart(d *delivery) (r result, ok bool) {
	now := c.transport.Now()
	if c.isStale(d) {
		if err := c.recheck(d); err != nil {
			return notRun(storeDown, err), false
		}
		d.now = now
	}
	if d.started.IsZero() {
		d.started = now
	}
	switch {
	case d.checkDeadline():
		return result{kind: late}, false
	case d.cancelled || d.told.Load() || d.lease.Err() != nil || c.runner.Gate.Paused(d.queue.name) ||
		!c.running.add(c.cfg.Closing, d):
		return result{kind: interrupted}, false
	}
	return r, true
}

// recordRunning writes the start of a try, and returns the record's version. Or it finds that the record is further on.
func (c *Consumer) recordRunning(d *delivery) (version int64, err error) {
	running := d.outcomeRecord(d.outcome(wire.Running, wire.Reply{Error: d.lastFailure()}, d.started), d.started)
	ctx, cancel := c.runner.detached()
	defer cancel()
	_, err = d.source.Write(ctx, d.lease, driver.Write{Set: []driver.Record{running}}, false)
	if !errors.Is(err, driver.ErrConflict) {
		return running.Version, err
	}
	stored, err := c.transport.Store.Get(ctx, running.Key)
	// The same version is this very try, begun by a worker that vanished.
	if err == nil && stored.Version > running.Version {
		d.overtakenBy(stored)
	}
	return running.Version, redact.Error(err)
}

// watchOutcome is for a message that a broker holds, which can be cancelled only through its outcome record.
func (c *Consumer) watchOutcome(d *delivery, version int64) {
	ctx, stop := context.WithCancel(context.Background())
	key := wire.OutcomeKey(d.service, d.msg.UUID)
	timer := time.AfterFunc(watchAfter, func() {
		for {
			r, err := c.transport.Store.Await(ctx, key, version)
			if err != nil {
				return
			}
			if version = r.Version; d.isCancelledIn(r) {
				d.tellCancelled()
				return
			}
		}
	})
	d.stopWatching = func() {
		timer.Stop()
		stop()
	}
}

// afterRun frees the command's turn, and goes on to its fate.
func (c *Consumer) afterRun(d *delivery, r result) {
	for _, end := range [...]func(){d.releaseTx, d.stopWatching} {
		if end != nil {
			end()
		}
	}
	if d.lane == transport.Commands && d.stored || d.lane == transport.Anchored {
		d.queue.limits.slots.expect()
	}
	d.permit.release()
	c.running.remove(d)
	if d.suspect {
		defer c.suspectRunning.Store(false)
	}
	if d.result = r; c.cfg.Backoff != nil && !r.waitSet && len(d.route.Backoff) == 0 && d.mayRetry() {
		c.askBackoff(d)
	}
	if (r.kind == failed || r.kind == inDoubt) && !d.mayRetry() {
		// A retry would meet its cancellation later, and a death would not. If the store is down, the death stands.
		_ = c.recheck(d)
	}
	c.advance(d)
}

func (c *Consumer) askBackoff(d *delivery) {
	var wait time.Duration
	attempt := d.head.Attempt
	err := guard.Isolate(func() error {
		wait = c.cfg.Backoff(attempt)
		return nil
	})
	if d.result.wait, d.result.waitSet = wait, err == nil; err != nil {
		trouble := describe(&d.route.Spec, err, false)
		c.log(d, trouble.line(slog.LevelError, "async: Config.Backoff failed, so the default applies"))
	}
}
