package worker

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/guard"
	"github.com/asyncgen/asyncgen/runtime/internal/progress"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// This file takes a delivery from the decision to run it to the result of its try.

const (
	// staleClaim is how long a command may wait for its turn before the store is asked again whether it is cancelled.
	staleClaim = 20 * time.Millisecond
	// crashPause is how long a broker's command that was in a crash waits to run. Putting it back publishes
	// and then acks, so one that killed its worker before that ack had arrived would multiply.
	crashPause = 200 * time.Millisecond
)

// run tries the command, and goes on to its fate even if the method ends this goroutine.
// The try has left the stack by then, which the collector scans while the settlement waits.
func (c *Consumer) run(d *delivery) {
	defer func() {
		// Only a panic outside the method leaves no result.
		if d.result.kind != 0 {
			c.afterRun(d)
		}
	}()
	c.admitAndTry(d)
}

// admitAndTry gives the delivery its result.
func (c *Consumer) admitAndTry(d *delivery) {
	var lease context.Context
	if d.taken != nil && c.runner.durable || d.taken == nil && c.transport.Binds() {
		lease = d.leased
	}
	d.trying.BeginUnder(d.ctx, lease)
	d.waiting.Begin(c.cfg.Closing)
	defer d.waiting.End(nil)
	if d.lease != nil {
		d.lease.OnCancel(d.tellCancelled)
	}
	r, ok := c.admit(d)
	if ok && d.taken != nil && !d.queue.limits.awaitWindow(d.taken.Window, d.waitedForRate) {
		r, ok = result{kind: interrupted}, false
	}
	if !ok {
		d.started = time.Time{}
		d.result = r
		return
	}
	ctx := context.Context(&d.trying)
	if !d.head.Deadline.IsZero() && !d.isWorkflow {
		var end context.CancelFunc
		ctx, end = context.WithDeadline(ctx, d.head.Deadline)
		defer end()
	}
	c.runner.try(ctx, &d.job, &d.permit, false, func(r result) { d.result = r })
}

// tellCancelled may be called from any goroutine, once the delivery runs.
func (d *delivery) tellCancelled() {
	d.told.Store(true)
	if d.flight != nil && !d.lease.IsErased() {
		d.flight.Cancel()
	} else {
		d.trying.End(driver.ErrCancelled)
	}
	d.waiting.End(nil)
}

// admit waits for the command's turn, unless that wait is ended, and records its start.
// If it must not start, the result says why.
func (c *Consumer) admit(d *delivery) (r result, ok bool) {
	if d.taken == nil && d.head.Redeliveries > 0 && !driver.Sleep(crashPause, d.waiting.Done()) {
		return result{kind: interrupted}, false
	}
	// Suspects run one at a time, so that a slow command is not blamed for a neighbour's crashes.
	if d.head.Redeliveries >= suspectCrashes {
		if d.suspect = c.suspectRunning.CompareAndSwap(false, true); !d.suspect {
			return result{kind: behindSuspect}, false
		}
	}
	var err error
	if d.earlier, err = progress.Open(c.runner.Box, d.progress); err != nil {
		return undecodable(err), false
	}
	// A row's level has been served already. A broker's callbacks go before its commands.
	ahead := d.taken != nil || d.feed.topic != d.topic
	if !d.permit.acquire(&d.waiting, d.queue.limits.slots, ahead) || !c.awaitRate(d, ahead) {
		return result{kind: interrupted}, false
	}
	if r, ok = c.mayStart(d); !ok {
		return r, false
	}
	if r, ok = c.recordLease(d); !ok {
		return r, false
	}
	if !d.head.Tick.IsZero() && c.cfg.Ticker != nil {
		d.ticking = c.cfg.Ticker.Starts(d.route, &d.head)
		if !d.ticking {
			return notRun(overlapping, errors.New("another tick is running")), false
		}
	}
	if !d.route.Tx {
		return r, true
	}
	// This wait comes last, since a queue on SQLite has one transaction at a time.
	if d.releaseTx = d.queue.awaitTx(d); d.releaseTx == nil {
		return result{kind: interrupted}, false
	}
	return c.mayStart(d)
}

func (c *Consumer) awaitRate(d *delivery, ahead bool) (ok bool) {
	defer d.reserved()
	ok, d.waitedForRate = d.queue.limits.awaitRate(&d.waiting, ahead, d.taken != nil && d.taken.Window != nil)
	return ok
}

// reserved tells the queue that the delivery will not ask its rate for another start.
func (d *delivery) reserved() {
	if d.unreserved {
		d.unreserved = false
		d.queue.unreserved.Add(-1)
		d.queue.scheduler.Wake()
	}
}

// recheck asks the store whether the command is cancelled.
func (c *Consumer) recheck(d *delivery) error {
	if d.lease == nil {
		return nil
	}
	ctx, cancel := c.runner.detached()
	defer cancel()
	return redact.Error(d.lease.Keeper.Recheck(ctx))
}

// mayStart looks at what may have changed during a wait, and counts the command as running.
func (c *Consumer) mayStart(d *delivery) (r result, ok bool) {
	now := c.transport.Now()
	if now.Sub(d.now) > staleClaim || d.lease != nil && d.lease.Slow {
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
	case d.isOverdueAt(now):
		return result{kind: interrupted}, false
	case d.cancelled || d.told.Load() && d.steps() == 0 || d.leased.Err() != nil ||
		c.runner.Gate.Paused(d.queue.name) || !c.running.add(c.cfg.Closing, d):
		return result{kind: interrupted}, false
	}
	return r, true
}

// afterRun frees the command's turn, and goes on to its fate.
func (c *Consumer) afterRun(d *delivery) {
	// This is cheap only while the lease lasts.
	d.trying.End(nil)
	if d.releaseTx != nil {
		d.releaseTx()
	}
	if d.taken != nil {
		d.taken.Leave()
	} else if d.stored {
		d.queue.limits.slots.Expect()
	}
	d.permit.release()
	c.running.remove(d)
	if d.suspect {
		defer c.suspectRunning.Store(false)
	}
	// Encrypting may change the result.
	hasFailed := d.result.hasFailed()
	d.takeNotes()
	c.encryptResult(d)
	c.askBackoff(d)
	if hasFailed && !d.mayRetry() {
		// A retry would meet its cancellation later, and a death would not. If the store is down, the death stands.
		_ = c.recheck(d)
	}
	c.advance(d)
}

// takeNotes has the metadata tell of what the try has stored.
func (d *delivery) takeNotes() {
	if d.result.hasSetProgress {
		d.msg.Metadata[wire.HasProgress] = "true"
		d.hasNoted = true
		// Its transaction may have rolled back.
		d.lacksProgress = true
	}
	if d.flight != nil && d.result.ran() {
		d.countSteps()
		d.hasNoted = true
	}
}

// askBackoff gives the result of a command that is to be retried the wait of the configuration, if that applies.
func (c *Consumer) askBackoff(d *delivery) {
	if c.cfg.Backoff == nil || d.result.waitSet || len(d.route.Backoff) > 0 || !d.mayRetry() {
		return
	}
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
