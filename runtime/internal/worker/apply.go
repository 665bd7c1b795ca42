package worker

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/guard"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const (
	// A call to the backend that fails is tried again after a pause that doubles, between these.
	minPause, maxPause = 100 * time.Millisecond, 5 * time.Second
	// patience is how long a backend must refuse a message, without saying that it is too large, before a
	// smaller one is tried. A successor gets longer, since its dead letter takes the command's other attempts away.
	patience, successorPatience = 30 * time.Second, 2 * time.Minute
)

// apply carries out a fate, and then lets go of the message.
func (c *Consumer) apply(d *delivery, f fate) {
	d.leaveWorker()
	c.report(d, f)
	if f.action == release {
		d.letGo(&f, c.release(d, f))
		return
	}
	err := c.carryOut(d, f)
	switch {
	case errors.Is(err, driver.ErrErased):
		d.erase()
	case errors.Is(err, driver.ErrConflict):
		// Another delivery has marked the command as done, and its outcome stands.
		d.result = result{kind: alreadyDone}
		d.lookedUp = false
		d.prior = nil
	default:
		d.letGo(&f, err == nil)
		return
	}
	c.advance(d)
}

// leaveWorker frees the worker that a row has come with, whether or not it has run.
func (d *delivery) leaveWorker() {
	d.leaveParty()
	d.reserved()
	if d.taken != nil {
		d.taken.Leave()
	}
	d.permit.release()
}

// letGo has the backend forget the message, or else gives it back. A row is forgotten by its settlement.
func (d *delivery) letGo(f *fate, forget bool) {
	switch {
	case d.taken != nil && !forget && d.hasNoted:
		// Its lease runs out, so that the next worker looks for what it has stored.
	case d.taken != nil && !forget:
		d.taken.Finish(false)
	case d.taken != nil:
	case forget && d.hasSpentItsTry(f):
		// The ack does not wait for the record, so that a pair which delivers one at a time can go on.
		d.msg.Ack()
		d.recorded.End(f.state != wire.Succeeded && f.state != wire.Rejected)
	case forget:
		d.recorded.Release()
		d.msg.Ack()
	default:
		d.recorded.Release()
		d.msg.Nack()
	}
}

// carryOut stores a fate, and answers any caller.
func (c *Consumer) carryOut(d *delivery, f fate) error {
	if f.paced {
		c.transport.Pace(f.write.Put[0].Message, c.cfg.Closing.Done())
	}
	// Where the store keeps the answer, it decides which delivery's holds.
	if len(f.write.Set) == 0 && !d.tracked && !d.isWorkflow {
		c.reply(d, f.reply)
		f.reply = nil
	}
	f, err := c.write(d, f)
	switch {
	case err == nil:
		c.reply(d, f.reply)
		if d.woken != nil {
			c.runner.Workflows.Heard(d.woken)
		}
		if f.outcome != nil && d.head.Batch != "" {
			c.cfg.Batches.MemberEnded(d.head.Batch)
		}
	case errors.Is(err, driver.ErrLeaseLost):
		c.replyFromHistory(d, f)
	case !driver.IsOvertaken(err):
		// A broker that calls even the smallest form too large gets the message back, and makes its dead letter itself.
		if c.cfg.Closing.Err() != nil {
			c.abandoned.Store(true)
		}
		c.logError(d, slog.LevelError, "async: command could not be settled, and will be delivered again", err)
		driver.Sleep(storePause, c.cfg.Closing.Done())
	}
	return err
}

// report logs and counts a fate, and lets its timer know.
func (c *Consumer) report(d *delivery, f fate) {
	c.log(d, f.log)
	if !f.repeated && !d.counted && wire.IsFinal(f.state) {
		d.counted = true
		c.runner.ended(&d.job, f.state, f.reason)
	}
	if f.state == wire.Expired && !d.cancelled && c.cfg.Sweeper != nil {
		c.cfg.Sweeper.Hurry()
	}
	if !d.head.Tick.IsZero() && d.route != nil && c.cfg.Ticker != nil {
		c.cfg.Ticker.Settled(d.route, &d.head, d.ticking, wire.IsFinal(f.state), f.due)
		d.ticking = false
	}
}

// write commits what a fate stores, for as long as that takes. It returns the fate that
// was stored, which is a smaller one if the backend will never take that which was given.
func (c *Consumer) write(d *delivery, f fate) (fate, error) {
	if d.taken == nil && f.write.IsEmpty() && d.expiries(f.state, nil, d.now) == nil {
		return f, nil
	}
	began, again := time.Now(), false
	err := c.keepTrying(d, "async: command could not be settled yet; trying again", func(ctx context.Context) error {
		for form, changed := f, false; ; changed = true {
			stored, err := c.commit(ctx, d, form, again)
			again = true
			if err == nil || stored > 0 || errors.Is(err, driver.ErrConflict) {
				if changed && !errors.Is(err, driver.ErrConflict) {
					c.reportSmaller(d, form)
				}
				form.write.Put = form.write.Put[stored:]
				f = form
			}
			if err == nil || ctx.Err() != nil || !isRefusal(err, &f, time.Since(began)) {
				return err
			}
			if !wire.IsFinal(form.state) && d.mayHaveEnded() {
				if err := c.lookUp(d); err != nil {
					return err
				}
			}
			d.now = c.transport.Now()
			var ok bool
			if form, ok = smaller(&d.facts, form, guard.Text(err), driver.IsTooLarge(err)); !ok {
				return err
			}
		}
	})
	return f, err
}

// commit makes one try at storing a fate. After an error, the first stored envelopes are in place.
func (c *Consumer) commit(ctx context.Context, d *delivery, f fate, again bool) (stored int, err error) {
	w := f.write
	w.Expire = d.expiries(f.state, w.Put, d.now)
	switch {
	case d.taken == nil && again:
		return c.transport.WriteAgain(ctx, d.leased, w)
	case d.taken == nil:
		return c.transport.Write(ctx, d.leased, w)
	}
	w = d.settlement(w, f.outcome, &d.result, d.prior)
	d.woken = w.Wake
	if next := w.Settle.Next; next != nil && !wire.IsDead(next.Topic) && next.Wait == 0 {
		next.Due = wire.DueTime(next.Message.Metadata)
		next.Wait = max(0, next.Due.Sub(c.transport.Now()))
	}
	return 0, redact.Error(d.taken.Settle(ctx, c.transport.ForStore(w)))
}

// isRefusal reports whether a write that has failed for so long may be failing for what it holds.
// If the backend is only down, the smaller one fails too, and the whole is tried again.
func isRefusal(err error, f *fate, failing time.Duration) bool {
	switch {
	case driver.IsOvertaken(err) || errors.Is(err, driver.ErrClosed):
		return false
	case driver.IsTooLarge(err):
		return true
	case wire.IsFinal(f.state):
		return failing >= patience
	}
	return failing >= successorPatience
}

// reportSmaller reports a fate that was stored in place of another.
func (c *Consumer) reportSmaller(d *delivery, stored fate) {
	c.report(d, stored)
	for _, e := range stored.write.Put {
		if d.callback != nil && e.Message.UUID == d.callbackID && wire.IsDead(e.Topic) {
			c.runner.ended(&job{topic: d.topic, route: d.callback}, wire.Dead, wire.Refused)
		}
	}
}

// replyFromHistory answers for a tracked call whose row has gone, as by a commit whose answer was lost.
func (c *Consumer) replyFromHistory(d *delivery, f fate) {
	if f.reply == nil || !d.tracked {
		return
	}
	ctx, cancel := c.runner.detached()
	defer cancel()
	if o, err := c.cfg.Outcomes.LookUp(ctx, d.service, d.msg.UUID); err == nil && o.Final() {
		c.reply(d, &o.Reply)
	}
}

// reply answers a caller for as long as that waits.
// If it fails the caller times out, which is better than running the method again.
func (c *Consumer) reply(d *delivery, reply *wire.Reply) {
	if reply == nil || !c.transport.CanReply(&d.head) {
		return
	}
	deadline := d.head.Deadline
	if deadline.IsZero() {
		deadline = time.Now().Add(patience)
	}
	var failure error
	tried := false
	_ = c.keepTrying(d, "async: reply could not be sent yet; trying again", func(ctx context.Context) error {
		if !time.Now().Before(deadline) || tried && d.taken == nil && driver.Closed(d.leased.Done()) {
			return nil
		}
		tried = true
		if failure = c.sendReply(ctx, d, reply); driver.IsTooLarge(failure) {
			small := withoutResult(d.head.Command, *reply, guard.Text(failure))
			failure = c.sendReply(ctx, d, &small)
		}
		return failure
	})
	if failure != nil {
		c.logError(d, slog.LevelError, "async: reply could not be sent", failure)
	}
}

func (c *Consumer) sendReply(ctx context.Context, d *delivery, reply *wire.Reply) error {
	msg := message.NewMessage(d.msg.UUID, wire.Marshal(reply))
	wire.SetCount(msg.Metadata, wire.FormatVersion, wire.Plain)
	if reply.Encrypted != "" {
		wire.SetCount(msg.Metadata, wire.FormatVersion, wire.Encrypted)
	}
	// A reply may wait in the store, where an erasure has to find it.
	for name, text := range wire.IndexesIn(d.msg.Metadata) {
		msg.Metadata[wire.IndexPrefix+name] = text
	}
	if !d.head.Deadline.IsZero() {
		wire.SetTime(msg.Metadata, wire.Deadline, d.head.Deadline)
	}
	ctx, end := c.runner.Meter.Begin(ctx, observe.Step{Kind: observe.Reply, Subject: d.subject(), Message: d.msg})
	err := c.transport.Reply(ctx, d.head.ReplyTo, msg)
	end(observe.End{Err: err})
	return err
}

// keepTrying calls fn until it works, or until that can do no more good: another delivery has got there first, the
// message is too large, or the backend, the subscription or the drain has ended. The first call is made in any case.
// The log gets failure once a minute.
func (c *Consumer) keepTrying(d *delivery, failure string, fn func(context.Context) error) error {
	parent, timeout := context.Background(), c.runner.Timeout
	var told time.Time
	for round := 0; ; round++ {
		ctx, cancel := driver.WithTimeout(driver.Unbounded(parent), timeout)
		err := fn(ctx)
		cancel()
		if err == nil || driver.IsOvertaken(err) || driver.IsTooLarge(err) || errors.Is(err, driver.ErrClosed) {
			return err
		}
		if told.IsZero() || time.Since(told) >= time.Minute {
			told = time.Now()
			c.logError(d, slog.LevelError, failure, err)
		}
		// A write that timed out may yet be stored, so a slow backend is given longer rather than ever more copies.
		parent, timeout = d.queue.settling, max(timeout, 2*min(timeout, 2*time.Minute))
		if !driver.Sleep(driver.Jitter(min(minPause<<min(round, 10), maxPause), driver.Chance(d.msg.UUID, time.Now())),
			parent.Done()) {
			return err
		}
	}
}

// release prepares to give a message back. It reports true if a broker has been given a copy, and may forget it.
func (c *Consumer) release(d *delivery, f fate) bool {
	if f.pause > 0 {
		driver.Sleep(f.pause, c.cfg.Closing.Done())
	}
	if d.taken != nil {
		return false
	}
	ctx, cancel := c.runner.detached()
	defer cancel()
	return c.transport.Release(ctx, d.leased, d.topic, d.msg)
}

func (c *Consumer) log(d *delivery, line command.LogLine) {
	line.Write(d.ctx, c.runner.Logger, d.topic, d.msg)
}

func (c *Consumer) logError(d *delivery, level slog.Level, text string, err error) {
	c.log(d, command.LogLine{Level: level, Text: text, Error: guard.Text(err)})
}
