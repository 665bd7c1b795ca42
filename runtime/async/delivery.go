package async

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/codec"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const (
	// maxRedeliveries is the number of crashes that make a command a dead letter.
	maxRedeliveries = 10
	// suspectRedeliveries is the number from which a command may be their cause.
	suspectRedeliveries = 3
	// redeliverySpread, times the count of crashes, is the time over which their commands return.
	redeliverySpread = 400 * time.Millisecond
	// ackGrace is how long a command that was in a crash waits to run. A requeue publishes and
	// then acks, so one that killed its worker before that ack reached the broker would multiply.
	ackGrace = 200 * time.Millisecond

	// A held message is looked at again after half the time that it has been held, within these bounds.
	minHold = 500 * time.Millisecond
	maxHold = 24 * time.Second
)

// delivery is one received message on its way to being settled. This file
// decides its fate, and settle.go carries that out.
type delivery struct {
	job
	consumer *consumer
	queue    *queue
	ctx      context.Context
	// progress is set while a tick's command runs.
	progress *progress
}

func (c *consumer) handle(q *queue, msg *message.Message) {
	d := &delivery{job: job{core: c.core, topic: q.topic, msg: msg}, consumer: c, queue: q, ctx: msg.Context()}
	defer func() {
		// Only a hook of the user's, such as Backoff, can panic here.
		if r := recover(); r != nil {
			d.giveBack(recovered(r))
		}
		<-q.workers
	}()
	unnamed := msg.UUID == ""
	if unnamed {
		msg.UUID = wire.NewID()
	}
	redelivered := msg.Metadata[wire.Redelivered] != ""
	delete(msg.Metadata, wire.Redelivered)
	var err error
	d.head, err = wire.Read(msg.Metadata)
	d.route = c.route(d.head.Command)

	switch {
	case wire.Size(msg.Metadata) > wire.MaxMetadata || len(msg.UUID) > wire.MaxID:
		d.bury(DeadMalformed, fmt.Errorf("the metadata is over %d bytes or the ID over %d, and the excess was dropped", wire.MaxMetadata, wire.MaxID))
	case err != nil && d.head.Version <= wire.Version:
		d.bury(DeadMalformed, err)
	case d.expired():
		d.drop()
	case d.head.Due.After(c.driver.Now()):
		d.park()
	case redelivered:
		d.afterCrash()
	case d.head.Version > wire.Version:
		d.hold(fmt.Errorf("the message has format %d, and this release reads up to %d", d.head.Version, wire.Version))
	case d.route == nil:
		if malformed := codec.Check(msg.Payload); malformed != nil {
			d.bury(DeadMalformed, malformed)
		} else {
			d.hold(errors.New("no such command is registered"))
		}
	case d.head.Store != "" && !d.hasItsStore():
		d.hold(errors.New("its outcome or reply goes to a store that this worker does not have; give it the sender's Config.Store"))
	case unnamed && d.route.spec.Tx:
		// The done mark needs an ID that a redelivery has too.
		d.put(d.next())
	default:
		d.run()
	}
}

func (d *delivery) expired() bool {
	return !d.head.Deadline.IsZero() && !time.Now().Before(d.head.Deadline)
}

func (d *delivery) drop() {
	err := errors.New("its caller's deadline passed before it started")
	d.log(slog.LevelWarn, "async: call dropped", err)
	d.finished(wire.Dead, "")
	if !d.observed() {
		d.settle(driver.Batch{})
		return
	}
	o := d.outcome(wire.Dead, nil, err)
	o.Dropped = true
	d.conclude(o, d.conclusion(o))
}

func (d *delivery) run() {
	if d.head.Redeliveries > 0 && !d.native && !driver.Sleep(ackGrace, d.closing.Done()) {
		d.release()
		return
	}
	if d.head.Redeliveries >= suspectRedeliveries {
		// Suspects run one at a time, so that a slow command is not blamed for a neighbour's crashes.
		if !d.consumer.suspectRunning.CompareAndSwap(false, true) {
			d.requeue(d.next(), jitter(time.Second))
			return
		}
		defer d.consumer.suspectRunning.Store(false)
	}
	if d.queue.limiter != nil && !driver.Sleep(d.queue.limiter.Reserve().Delay(), d.closing.Done()) {
		d.release()
		return
	}
	if d.expired() {
		d.drop()
		return
	}
	if d.lost() || d.paused() || !d.consumer.begin(d) {
		d.release()
		return
	}
	if d.started = d.driver.Now(); d.tracked() && !d.markRunning() || !d.claimTick() {
		return
	}
	ctx := d.ctx
	if d.driver.Leases && d.driver.Durable {
		var cancel context.CancelCauseFunc
		ctx, cancel = context.WithCancelCause(ctx)
		defer cancel(nil)
		defer context.AfterFunc(d.lease(), func() { cancel(ErrLeaseLost) })()
	}
	if !d.head.Deadline.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, d.head.Deadline)
		defer cancel()
	}
	info := Info{ID: d.msg.UUID, Command: d.route.spec.Name, Attempt: d.head.Attempt, MaxAttempts: d.maxAttempts()}
	d.try(ctx, info, func(v verdict) {
		d.progress.rest()
		d.consumer.end(d)
		d.afterTry(v)
	})
}

func (d *delivery) paused() bool {
	return !d.consumer.holdsInPlace && d.controls().paused(d.queue.name)
}

func (d *delivery) maxAttempts() int {
	if d.waits() || !d.head.Tick.IsZero() {
		return cmp.Or(d.route.spec.Attempts, 1)
	}
	return cmp.Or(d.route.spec.Attempts, defaultAttempts)
}

func (d *delivery) afterTry(v verdict) {
	result, err := v.result, v.err
	switch {
	case v.done != nil:
		d.finishCommitted(v.done)
		return
	case err == nil:
		d.finish(wire.Succeeded, result, nil)
		return
	}
	unsettled, unreadable := v.unsettled(), v.unreadable()
	_, permanent := errors.AsType[permanentError](err)
	locked, _ := errors.AsType[*driver.LockedError](err)
	switch {
	case unreadable != nil && unreadable.Malformed:
		d.bury(DeadMalformed, err)
	case unreadable != nil:
		d.hold(err)
	case !unsettled && isKnown(d.route.spec.Errors, err):
		d.log(slog.LevelInfo, "async: command rejected", err)
		d.finish(wire.Rejected, result, err)
	case d.consumer.tries.Err() != nil:
		d.log(slog.LevelWarn, "async: command interrupted by shutdown", err)
		d.release()
	case d.lost():
		d.log(slog.LevelWarn, "async: command interrupted, since its lease was lost", err)
		d.msg.Nack()
	case unsettled && locked != nil:
		// The longer that the holder has been at it, the less likely it is to end soon.
		wait := jitter(min(max(locked.Age/2, minHold), maxHold))
		d.log(slog.LevelWarn, "async: command steps aside for another delivery of itself", locked, slog.Duration("retry_in", wait))
		d.requeue(d.next(), wait)
	case unsettled:
		d.giveBack(err)
	case !permanent && d.head.Attempt < d.maxAttempts():
		d.retry(result, err)
	case d.waits():
		d.fail(result, err)
	case permanent:
		d.bury(DeadPermanent, err)
	default:
		d.bury(DeadExhausted, err)
	}
}

// fail gives the error of a call that waits to its caller, in place of a dead letter.
func (d *delivery) fail(result any, err error) {
	d.logFailure("async: call failed", err)
	d.finish(wire.Dead, result, err)
}

func (d *delivery) retry(result any, err error) {
	asked, ok := errors.AsType[retryAfterError](err)
	wait := asked.wait
	if !ok {
		wait = d.cfg.Backoff(d.head.Attempt)
	}
	wait = min(max(wait, 0), maxDelay)
	if d.waits() && !d.head.Deadline.IsZero() && wait >= time.Until(d.head.Deadline) {
		d.fail(result, err)
		return
	}
	d.log(slog.LevelWarn, "async: command failed and will be retried", err, slog.Duration("retry_in", wait))
	next := d.next()
	wire.SetCount(next.Metadata, wire.Attempt, d.head.Attempt+1)
	// The method read the message and returned, which clears it of both suspicions.
	delete(next.Metadata, wire.Redeliveries)
	delete(next.Metadata, wire.HeldSince)
	due := d.driver.Now().Add(wait)
	wire.SetTime(next.Metadata, wire.Due, due)
	d.progress.last(due.Add(minPatience))
	var records []driver.Record
	if d.tracked() {
		next.Metadata[wire.LastError] = wire.Cut(errorText(err), wire.MaxLastError)
		o := d.outcome(wire.Retrying, nil, err)
		o.Due = due
		records = append(records, d.record(o))
	}
	d.put(next, records...)
}

// hold keeps a message that a newer worker may be able to read.
func (d *delivery) hold(why error) {
	now := d.driver.Now()
	since := d.head.HeldSince
	if since.IsZero() || since.After(now) {
		since = now
	}
	held := now.Sub(since)
	if held >= d.cfg.HoldTimeout {
		d.bury(DeadUnknown, why)
		return
	}
	wait := min(jitter(min(max(held/2, minHold), maxHold)), d.cfg.HoldTimeout-held)
	d.log(slog.LevelWarn, "async: command held back for a newer worker", why, slog.Duration("retry_in", wait))
	next := d.next()
	wire.SetTime(next.Metadata, wire.HeldSince, since)
	d.requeue(next, wait)
}

// afterCrash stores the count before the command runs again, since it may kill this process too.
func (d *delivery) afterCrash() {
	count := d.head.Redeliveries + 1
	why := fmt.Errorf("its worker died or lost the backend, %d of %d times", count, maxRedeliveries)
	if count >= maxRedeliveries {
		d.bury(DeadCrashed, why)
		return
	}
	d.log(slog.LevelWarn, "async: command delivered again", why)
	next := d.next()
	wire.SetCount(next.Metadata, wire.Redeliveries, count)
	d.requeue(next, rand.N(time.Duration(count)*redeliverySpread))
}
