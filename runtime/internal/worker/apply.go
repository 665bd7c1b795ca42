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
	"github.com/asyncgen/asyncgen/runtime/internal/outcomes"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const (
	// A call to the backend that fails is tried again after a pause that doubles, between these.
	minPause, maxPause = 100 * time.Millisecond, 5 * time.Second
	// patience is how long a backend must refuse a message, without saying that it is too large, before a
	// smaller one is tried. A successor gets longer, since its dead letter takes the command's other attempts away.
	patience, successorPatience = 30 * time.Second, 2 * time.Minute
)

// apply carries out a fate, and then acks or nacks. It is the only function that does.
func (c *Consumer) apply(d *delivery, f fate) {
	// One under flow control has come with a worker, whether or not it runs.
	d.permit.release()
	if d.turn != nil {
		d.turn.Leave()
	}
	was := d.cancelled
	d.count(f.state)
	switch forget := c.carryOut(d, f); {
	case d.cancelled != was:
		// A cancellation has kept the fate from being written.
		d.releaseTick = nil
		c.advance(d)
	case forget:
		if d.counted {
			c.cfg.MemberEnded(d.head.Batch)
		}
		if !d.hasSpentItsTry(&f) {
			d.recorded.Release()
		}
		// The ack does not wait for the record, so that a pair which delivers one at a time can go on.
		d.msg.Ack()
		if d.hasSpentItsTry(&f) {
			d.recorded.End(f.state != wire.Succeeded && f.state != wire.Rejected)
		}
	default:
		d.recorded.Release()
		d.msg.Nack()
	}
}

// carryOut reports whether the backend may forget the message.
func (c *Consumer) carryOut(d *delivery, f fate) bool {
	c.report(d, f)
	if f.action != ack {
		if f.pause > 0 {
			driver.Sleep(f.pause, c.cfg.Closing.Done())
		}
		return c.release(d)
	}
	if f.paced {
		c.transport.Pace(f.write.Put[0].Message, c.cfg.Closing.Done())
	}
	// Where there are records, they decide which delivery's answer holds. The message then
	// stays until the caller has that, so that after a crash the next delivery answers from them.
	if len(f.write.Set) == 0 {
		c.reply(d, f.reply)
		f.reply = nil
	}
	f, err := c.write(d, f)
	if errors.Is(err, driver.ErrConflict) {
		f.reply, err = c.storedReply(d, f)
	}
	switch {
	case err == nil:
		c.reply(d, f.reply)
		return true
	case errors.Is(err, driver.ErrLeaseLost):
		return false
	}
	// A broker that calls even the smallest form too large gets the message back, and makes its dead letter itself.
	if c.cfg.Closing.Err() != nil {
		c.abandoned.Store(true)
	}
	c.logError(d, slog.LevelError, "async: command could not be settled, and will be delivered again", err)
	driver.Sleep(storePause, c.cfg.Closing.Done())
	return false
}

// report logs and counts a fate, and lets its timer know.
func (c *Consumer) report(d *delivery, f fate) {
	c.log(d, f.log)
	if !f.repeated && wire.IsFinal(f.state) {
		c.runner.ended(&d.job, f.state, f.reason)
	}
	var err error
	if f.state == wire.CancelledState && d.releaseTick == nil && d.route != nil {
		// Its timer may be waiting for it.
		d.releaseTick, _, err = c.cfg.ClaimTick(d.route, &d.head)
	}
	if d.releaseTick != nil {
		err = d.releaseTick(f.state, f.due)
	}
	if err != nil {
		c.logError(d, slog.LevelWarn, "async: the end of a tick could not be stored, so the next may be skipped", err)
	}
}

// write commits what a fate stores, for as long as that takes. It returns the fate that
// was stored, which is a smaller one if the backend will never take that which was given.
func (c *Consumer) write(d *delivery, f fate) (fate, error) {
	if f.write.IsEmpty() {
		return f, nil
	}
	began, write := time.Now(), d.source.Write
	err := c.keepTrying(d, "async: command could not be settled yet; trying again", func(ctx context.Context) error {
		for form, changed := f, false; ; changed = true {
			d.count(form.state)
			stored, err := write(ctx, d.lease, form.write, form.reply == nil || len(form.write.Set) == 0)
			write = d.source.WriteAgain
			if err == nil || stored > 0 || errors.Is(err, driver.ErrConflict) {
				if changed && !errors.Is(err, driver.ErrConflict) {
					c.reportSmaller(d, f, form)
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
func (c *Consumer) reportSmaller(d *delivery, told, stored fate) {
	stored.repeated = stored.repeated || wire.IsFinal(told.state)
	c.report(d, stored)
	for _, e := range stored.write.Put {
		if d.callback != nil && e.Message.UUID == d.callbackID && wire.IsDead(e.Topic) {
			c.runner.ended(&job{topic: d.topic, route: d.callback}, wire.Dead, wire.Refused)
		}
	}
}

// storedReply returns the answer in the records that kept a fate from being written. Those
// are of a delivery that is further on, and has its own successor or outcome, or else they tell of a cancellation.
func (c *Consumer) storedReply(d *delivery, f fate) (*wire.Reply, error) {
	for i := 0; (f.reply != nil || d.tracked) && i < len(f.write.Set); i++ {
		r, err := c.get(d, f.write.Set[i].Key)
		if err != nil {
			return nil, err
		}
		if o, _ := outcomes.Read(r); d.isCancelledIn(r) {
			d.cancelled = true
			break
		} else if o != nil && o.Final() {
			return d.replyOf(&o.Reply), nil
		}
	}
	return nil, nil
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
		if !time.Now().Before(deadline) || tried && driver.Closed(d.lease.Done()) {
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
	wire.SetCount(msg.Metadata, wire.FormatVersion, wire.Version)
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

func (c *Consumer) release(d *delivery) (ack bool) {
	ctx, cancel := c.runner.detached()
	defer cancel()
	return d.source.Release(ctx, d.lease, d.topic, d.msg)
}

func (c *Consumer) log(d *delivery, line command.LogLine) {
	line.Write(d.ctx, c.runner.Logger, d.topic, d.msg)
}

func (c *Consumer) logError(d *delivery, level slog.Level, text string, err error) {
	c.log(d, command.LogLine{Level: level, Text: text, Error: guard.Text(err)})
}
