package worker

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/flow"
	"github.com/asyncgen/asyncgen/runtime/internal/guard"
	"github.com/asyncgen/asyncgen/runtime/internal/leases"
	"github.com/asyncgen/asyncgen/runtime/internal/outcomes"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// delivery is one received message on its way to being settled: its facts, and what it has acquired.
type delivery struct {
	facts
	arrival
	queue *queue
	// ctx is the parent of its try.
	ctx context.Context
	// waiting ends its wait for a turn, and trying its try.
	waiting, trying driver.Scope
	// told is set, from any goroutine, when the store tells of a cancellation.
	told   atomic.Bool
	permit permit
	// unreserved says that its queue counts it as such. waitedForRate says that the queue's rate has delayed it.
	unreserved, waitedForRate bool
	// suspect says that it is the one command of this process that runs after several crashes.
	suspect bool
	// ticking says that the ticker knows it to be running. releaseTx is set while it may begin a transaction.
	ticking   bool
	releaseTx func()
	// counted says that a final state of the command has been counted.
	counted bool
	// woken is what its settlement brings a workflow, or nil.
	woken *driver.Wake
	// recorded is its lease in a record, or nil.
	recorded *leases.Lease
}

// receive reads a message's first facts.
func (c *Consumer) receive(q *queue, from arrival, msg *message.Message) *delivery {
	d := &delivery{arrival: from, queue: q, ctx: msg.Context()}
	d.holdTimeout = c.cfg.HoldTimeout
	d.unnamed = msg.UUID == ""
	if d.unnamed {
		msg.UUID = wire.NewID()
	}
	d.redelivered = msg.Metadata[wire.Redelivered] != ""
	delete(msg.Metadata, wire.Redelivered)
	if from.taken == nil || !from.taken.Lease.Row.Own {
		// Only the store's own rows are members, ticks or a workflow's calls, whatever another sender's metadata say.
		delete(msg.Metadata, wire.Batch)
		delete(msg.Metadata, wire.AfterBatch)
		delete(msg.Metadata, wire.Scheduled)
		delete(msg.Metadata, wire.Answers)
		delete(msg.Metadata, wire.Awaited)
	}
	var err error
	if d.job, err = c.runner.newJob(q.topic, msg, delivered); err != nil {
		d.badMetadata = err.Error()
	}
	d.leased = from.held
	d.foreignStore = d.head.Store != "" && d.head.Store != c.runner.storeID
	d.encrypted = d.head.Version == wire.Encrypted
	d.unindexed = d.route != nil && d.head.Version <= wire.Version && !d.route.Indexes.AreIn(msg.Metadata)
	if from.taken == nil {
		isMarked := d.route != nil && !d.foreignStore && (d.route.NeedsRow() || flow.Wants(&d.route.Spec, msg.Metadata))
		d.fixExpiry(c.transport.Now)
		d.needsRow = d.stored && d.head.Version <= wire.Version && (d.tracked || isMarked)
		d.lacksProgress = d.mayHaveProgress()
		return d
	}
	d.takeLease(from.taken.Lease)
	d.fixExpiry(c.transport.Now)
	d.redelivered = d.row.Token != 0
	d.cancelled = d.isCancelled()
	d.lacksProgress = d.mayHaveProgress()
	c.beginWorkflow(d)
	d.misfit = d.route != nil && d.route.Flow.IsSet() && !c.runner.Flow.Fits(d.route, d.row)
	d.permit.slots = q.limits.slots
	d.permit.has = from.taken.HasWorker
	d.unreserved = from.taken.HasWorker && q.limits.rate != nil
	return d
}

// advance decides, and gathers what that asks for, until the delivery is settled.
func (c *Consumer) advance(d *delivery) {
	for {
		d.now = c.transport.Now()
		d.leaseLost = d.leased.Err() != nil
		d.drained = c.tries.Err() != nil
		if d.lease != nil && d.lease.IsErased() {
			d.erase()
		}
		d.cancelled = d.cancelled || d.told.Load() || d.erased
		d.takeCancellation()
		d.checkDeadline()
		switch f := decide(&d.facts); f.action {
		case run:
			// It goes on from afterRun, which is reached even if the method ends this goroutine.
			if d.party != nil {
				c.attend(d)
			} else {
				c.run(d)
			}
			return
		case readArguments:
			c.readArguments(d)
		case readJournal:
			c.readJournal(d)
		case readProgress:
			c.readProgress(d)
		case park:
			c.park(d)
		case takeIn:
			c.takeIn(d)
		case checkKeys:
			c.checkKeys(d)
		case lookUp:
			// It will not run, and may have to wait for another delivery's transaction.
			d.leaveWorker()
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

// lookUp asks the store whether another delivery has ended a tx command.
func (c *Consumer) lookUp(d *delivery) error {
	return c.read(d, func(ctx context.Context) error {
		mark, err := c.runner.readDone(ctx, &d.job)
		if mark.Version > 0 {
			d.prior = &prior{outcome: outcomes.InMark(mark), done: true}
		}
		d.lookedUp = err == nil
		return err
	})
}

// read calls fn until it works, or the message is no longer ours.
func (c *Consumer) read(d *delivery, fn func(context.Context) error) error {
	return c.keepTrying(d, "async: command's state cannot be read yet; trying again", func(ctx context.Context) error {
		err := fn(ctx)
		if err != nil && d.leased.Err() != nil {
			return driver.ErrLeaseLost
		}
		return redact.Error(err)
	})
}
