package worker

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/guard"
	"github.com/asyncgen/asyncgen/runtime/internal/outcomes"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// delivery is one received message on its way to being settled: its facts, and what it has acquired.
type delivery struct {
	facts
	queue *queue
	// ctx is the parent of its try, and lease ends when the backend takes it back.
	ctx, lease context.Context

	permit permit
	// suspect says that it is the one command of this process that runs after several crashes.
	suspect bool
	// releaseTick is set for a tick's command that has started, and releaseTx while it may begin a transaction.
	releaseTick func(state string, due time.Time) error
	releaseTx   func()
}

// receive reads a message's first facts.
func (c *Consumer) receive(q *queue, msg *message.Message, onCallbackTopic bool) *delivery {
	d := &delivery{queue: q, ctx: msg.Context(), lease: msg.Context().Value(leaseKey{}).(context.Context)}
	d.onCallbackTopic, d.holdTimeout = onCallbackTopic, c.cfg.HoldTimeout
	if d.unnamed = msg.UUID == ""; d.unnamed {
		msg.UUID = wire.NewID()
	}
	d.redelivered = msg.Metadata[wire.Redelivered] != ""
	delete(msg.Metadata, wire.Redelivered)
	var err error
	if d.job, err = c.runner.newJob(q.topic, msg, delivered); err != nil {
		d.badMetadata = err.Error()
	}
	d.foreignStore = d.head.Store != "" && d.head.Store != c.runner.storeID
	return d
}

// advance decides, and gathers what that asks for, until the delivery is settled.
func (c *Consumer) advance(d *delivery) {
	for {
		d.now, d.leaseLost = c.transport.Now(), d.lease.Err() != nil
		d.closing, d.cancelled = c.cfg.Closing.Err() != nil, c.tries.Err() != nil
		d.checkDeadline()
		switch f := decide(&d.facts); f.action {
		case run:
			// It goes on from afterRun, which is reached even if the method ends this goroutine.
			c.run(d)
			return
		case lookUp:
			if err := c.lookUp(d); err != nil {
				d.lookUpError = guard.Text(err)
			}
		default:
			c.apply(d, f)
			return
		}
	}
}

// checkDeadline goes by the real clock, as the caller does.
func (d *delivery) checkDeadline() (expired bool) {
	if !d.head.Deadline.IsZero() {
		d.untilDeadline = time.Until(d.head.Deadline)
	}
	return d.expired()
}

// run tries the command, if it is admitted.
func (c *Consumer) run(d *delivery) {
	if r, ok := c.admit(d); !ok {
		d.started = time.Time{}
		c.afterRun(d, r)
		return
	}
	ctx, unbind := c.transport.Bind(d.ctx, d.lease)
	defer unbind()
	if !d.head.Deadline.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, d.head.Deadline)
		defer cancel()
	}
	c.runner.try(ctx, &d.job, &d.permit, d.outcomeWanted(), func(r result) { c.afterRun(d, r) })
}

// admit waits for the command's turn, and records its start. If it must not start, the result says why.
func (c *Consumer) admit(d *delivery) (r result, ok bool) {
	closing := c.cfg.Closing.Done()
	if d.head.Redeliveries > 0 && !driver.Sleep(c.transport.CrashPause, closing) {
		return result{kind: interrupted}, false
	}
	// Suspects run one at a time, so that a slow command is not blamed for a neighbour's crashes.
	if d.head.Redeliveries >= suspectCrashes {
		if d.suspect = c.suspectRunning.CompareAndSwap(false, true); !d.suspect {
			return result{kind: behindSuspect}, false
		}
	}
	limits := d.queue.limits
	if !d.permit.acquire(limits.slots, d.onCallbackTopic, closing) || !limits.awaitRate(d.onCallbackTopic, closing) {
		return result{kind: interrupted}, false
	}
	if r, ok = c.mayStart(d); !ok {
		return r, false
	}
	if d.started = c.transport.Now(); d.tracked {
		if err := c.recordRunning(d); err != nil {
			return notRun(storeDown, err), false
		} else if d.prior != nil {
			return result{kind: alreadyDone}, false
		}
	}
	var err error
	if d.releaseTick, ok, err = c.cfg.ClaimTick(d.route, &d.head); err != nil {
		return notRun(storeDown, err), false
	} else if !ok {
		return notRun(overlapping, errors.New("another tick is running")), false
	}
	if !d.route.Tx {
		return r, true
	}
	// This wait comes last, since a queue on SQLite has one transaction at a time, and the writes above can be shared.
	if d.releaseTx = limits.awaitTx(closing); d.releaseTx == nil {
		return result{kind: interrupted}, false
	}
	return c.mayStart(d)
}

// mayStart looks at what may have changed during a wait, and counts the command as running.
func (c *Consumer) mayStart(d *delivery) (r result, ok bool) {
	switch {
	case d.checkDeadline():
		return result{kind: late}, false
	case d.lease.Err() != nil || c.runner.Gate.Paused(d.queue.name) || !c.running.add(c.cfg.Closing, d):
		return result{kind: interrupted}, false
	}
	return r, true
}

// recordRunning writes the start of a try, or finds that another delivery is further on.
func (c *Consumer) recordRunning(d *delivery) error {
	o := d.outcome(wire.Running, wire.Reply{}, d.started)
	if text, ok := d.msg.Metadata[wire.LastError]; ok {
		o.Error = &wire.Failure{Text: text}
	}
	running := d.outcomeRecord(o, d.started)
	ctx, cancel := c.runner.detached()
	defer cancel()
	_, err := c.transport.Write(ctx, d.lease, driver.Batch{Set: []driver.Record{running}}, false)
	if !errors.Is(err, driver.ErrConflict) {
		return err
	}
	stored, err := c.transport.Store.Get(ctx, running.Key)
	// The same version is this very try, begun by a worker that vanished.
	if err == nil && stored.Version > running.Version {
		d.prior = priorIn(stored, false)
	}
	return redact.Error(err)
}

// afterRun frees the command's turn, and goes on to its fate.
func (c *Consumer) afterRun(d *delivery, r result) {
	if d.releaseTx != nil {
		d.releaseTx()
	}
	d.permit.release()
	c.running.remove(d)
	if d.suspect {
		defer c.suspectRunning.Store(false)
	}
	if d.result = r; c.cfg.Backoff != nil && !r.waitSet && d.mayRetry() {
		c.askBackoff(d)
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

// lookUp asks the store whether another delivery has ended the command.
func (c *Consumer) lookUp(d *delivery) error {
	if d.route != nil && d.route.Tx {
		r, err := c.read(d, func(ctx context.Context) (driver.Record, error) { return c.runner.readDone(ctx, &d.job) })
		if err != nil {
			return err
		}
		if r.Version > 0 {
			d.prior = priorIn(r, true)
		}
	}
	if d.tracked && d.prior == nil {
		r, err := c.get(d, wire.OutcomeKey(d.service, d.msg.UUID))
		if err != nil {
			return err
		}
		if dead := (wire.Outcome{State: wire.Dead}); r.Version >= dead.Rank(d.head.Replays) {
			d.prior = priorIn(r, false)
		}
	}
	d.lookedUp = true
	return nil
}

func priorIn(r driver.Record, done bool) *prior {
	// A record that cannot be read still says that the command has come further.
	o, _ := outcomes.Read(r)
	return &prior{outcome: o, done: done}
}

func (c *Consumer) get(d *delivery, key string) (driver.Record, error) {
	return c.read(d, func(ctx context.Context) (driver.Record, error) { return c.transport.Store.Get(ctx, key) })
}

// read calls fn until it gives a record, or the message is no longer ours.
func (c *Consumer) read(d *delivery, fn func(context.Context) (driver.Record, error)) (r driver.Record, err error) {
	err = c.keepTrying(d, "async: command's state cannot be read yet; trying again", func(ctx context.Context) (err error) {
		if r, err = fn(ctx); err != nil && d.lease.Err() != nil {
			return driver.ErrLeaseLost
		}
		return redact.Error(err)
	})
	return r, err
}
