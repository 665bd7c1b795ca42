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
	"github.com/asyncgen/asyncgen/runtime/internal/transport"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// delivery is one received message on its way to being settled: its facts, and what it has acquired.
type delivery struct {
	facts
	queue  *queue
	source *transport.Source
	// ctx is the parent of its try, and lease ends when the backend takes it back.
	ctx, lease context.Context

	// waiting ends its wait for a turn, and trying its try.
	waiting, trying driver.Scope
	// told is set, from any goroutine, when the store tells of a cancellation.
	told   atomic.Bool
	permit permit
	// waitedForRate says that its queue's rate has delayed it.
	waitedForRate bool
	// previous closes when the messages before it have joined their sequences, if it has to join one.
	previous <-chan struct{}
	// suspect says that it is the one command of this process that runs after several crashes.
	suspect bool
	// releaseTick is set for a tick's command that has started, and releaseTx while it may begin a transaction.
	releaseTick func(state string, due time.Time) error
	releaseTx   func()
	// recorded is its lease in a record, or nil.
	recorded *leases.Lease
	// counted says that its end is to add to a tally.
	counted bool
	// stopWatching is set while its outcome record is watched for a cancellation.
	stopWatching func()
}

// receive reads a message's first facts.
func (c *Consumer) receive(q *queue, from *feed, msg *message.Message) *delivery {
	d := &delivery{queue: q, ctx: msg.Context(), lease: msg.Context().Value(leaseKey{}).(context.Context)}
	d.lane, d.holdTimeout = from.lane, c.cfg.HoldTimeout
	if d.unnamed = msg.UUID == ""; d.unnamed {
		msg.UUID = wire.NewID()
	}
	d.redelivered = msg.Metadata[wire.Redelivered] != ""
	d.cancelled = d.lane == transport.Cancelled || msg.Metadata[wire.Cancelled] != "" &&
		(c.transport.Backend.InStore || d.lane == transport.Controlled || d.lane == transport.Anchored)
	delete(msg.Metadata, wire.Redelivered)
	delete(msg.Metadata, wire.Cancelled)
	if d.lane == transport.Commands || d.lane == transport.Callbacks {
		// Only the store's own topics have members and ticks, whatever another sender's metadata say.
		wire.Unanchor(msg.Metadata)
	}
	var err error
	if d.job, err = c.runner.newJob(q.topic, msg, delivered); err != nil {
		d.badMetadata = err.Error()
	}
	d.foreignStore = d.head.Store != "" && d.head.Store != c.runner.storeID
	if d.lane == transport.Controlled {
		c.takeTurn(d)
	} else {
		// The number of a row that it once had would be taken for that of its own.
		delete(msg.Metadata, wire.Row)
		d.inRow = d.inRow || d.lane == transport.Anchored
		d.source, d.ungated = from.Source, d.route != nil && d.stored && flow.Wants(&d.route.Spec, msg.Metadata)
	}
	return d
}

// count has the end of a batch's member add to its tally, if the command is then in a final state.
func (d *delivery) count(state string) {
	if d.head.Batch == "" {
		return
	}
	var count *driver.Count
	if d.counted = wire.IsFinal(state); d.counted {
		count = driver.MemberCount(d.service, d.head.Batch, state)
	}
	driver.SetCount(d.lease, count)
}

// advance decides, and gathers what that asks for, until the delivery is settled.
func (c *Consumer) advance(d *delivery) {
	for {
		d.now, d.leaseLost = c.transport.Now(), d.lease.Err() != nil
		d.drained = c.tries.Err() != nil
		d.cancelled = d.cancelled || d.told.Load()
		d.checkDeadline()
		if d.cancelled {
			if r, needed := c.cfg.FreeKey(d.service, d.msg); needed {
				d.freed = r
			}
		}
		switch f := decide(&d.facts); f.action {
		case run:
			// It goes on from afterRun, which is reached even if the method ends this goroutine.
			c.run(d)
			return
		case gate:
			c.gate(d)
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
			d.overtakenBy(r)
		}
	}
	d.lookedUp = true
	return nil
}

// overtakenBy takes in an outcome record that is further on than the delivery.
func (d *delivery) overtakenBy(r driver.Record) {
	if d.isCancelledIn(r) {
		d.cancelled = true
	} else {
		d.prior = priorIn(r, false)
	}
}

// isCancelledIn reports an outcome record which says that the command is cancelled, and awaits a worker.
func (d *delivery) isCancelledIn(r driver.Record) bool {
	o, _ := outcomes.Read(r)
	return o != nil && o.Unsettled && wire.ReplaysIn(r.Version) == d.head.Replays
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
	err = c.keepTrying(d, "async: command's state cannot be read yet; trying again",
		func(ctx context.Context) (err error) {
			if r, err = fn(ctx); err != nil && d.lease.Err() != nil {
				return driver.ErrLeaseLost
			}
			return redact.Error(err)
		})
	return r, err
}
