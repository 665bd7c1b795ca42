package async

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/codec"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const (
	// nackPause comes before a nack, after which most backends deliver again at once.
	nackPause = time.Second
	// With no delay and no store, a message that is not due goes round its queue
	// at most once a lap, and costs at least minPause each time.
	lap      = 250 * time.Millisecond
	minPause = 2 * time.Millisecond
)

// detached returns a context that neither the try's timeout nor the drain cancels.
func (j *job) detached() (context.Context, context.CancelFunc) {
	return context.WithTimeout(driver.Urgent(context.Background()), j.cfg.SendTimeout)
}

// write commits a batch. On a store's own queue, finish removes the message with it.
func (d *delivery) write(b driver.Batch, finish bool) error {
	if len(b.Put)+len(b.Set) == 0 {
		return nil
	}
	if finish && d.native && d.driver.Durable {
		b.Ack = d.lease()
	} else if d.lost() {
		// The backend delivers it again, so a successor would be a second copy.
		return driver.ErrLeaseLost
	}
	ctx, cancel := d.detached()
	defer cancel()
	return d.commit(ctx, b)
}

// settle acks the message once the batch has put its successor in place.
func (d *delivery) settle(b driver.Batch) { d.ack(d.write(b, true)) }

// ack ends the delivery, by the error of its last write.
func (d *delivery) ack(err error) {
	switch {
	case errors.Is(err, driver.ErrLeaseLost):
		d.msg.Nack()
	case err == nil || errors.Is(err, driver.ErrConflict):
		// After a conflict, a copy that is further on has its own successor or outcome.
		d.msg.Ack()
	default:
		d.giveBack(err)
	}
}

func (d *delivery) lease() context.Context { return d.ctx.Value(leaseKey{}).(context.Context) }

// lost reports whether the backend has taken the message back.
func (d *delivery) lost() bool { return d.driver.Leases && d.lease().Err() != nil }

// giveBack leaves a message that could not be settled with the backend.
func (d *delivery) giveBack(err error) {
	d.log(slog.LevelError, "async: command could not be settled, and will be delivered again", err)
	driver.Sleep(nackPause, d.closing.Done())
	// While only the store is down, nacks would count as crashes and end in a dead letter.
	if d.relay != nil && d.driver.NackLooksLikeCrash && !d.lost() {
		ctx, cancel := d.detached()
		defer cancel()
		if d.publish(ctx, d.topic, d.next()) == nil {
			d.msg.Ack()
			return
		}
	}
	d.msg.Nack()
}

// release returns the message as it came, costing it neither an attempt nor a redelivery.
func (d *delivery) release() {
	if d.driver.NackLooksLikeCrash {
		d.put(d.next())
	} else {
		d.msg.Nack()
	}
}

// next returns a copy of the message, to be put back.
func (d *delivery) next() *message.Message {
	next := d.msg.Copy()
	wire.SetCount(next.Metadata, wire.Attempt, d.head.Attempt)
	return next
}

func (d *delivery) put(msg *message.Message, records ...driver.Record) {
	d.settle(driver.Batch{Put: []driver.Envelope{d.parcel(d.topic, msg)}, Set: records})
}

func (d *delivery) requeue(next *message.Message, wait time.Duration) {
	wire.SetTime(next.Metadata, wire.Due, d.driver.Now().Add(wait))
	d.put(next)
}

// park puts back a message that came before its time.
func (d *delivery) park() {
	next, now := d.next(), d.driver.Now()
	if !d.driver.Delays && d.store == nil {
		pause := min(d.head.Looked.Add(lap).Sub(now), d.head.Due.Sub(now), lap)
		driver.Sleep(max(pause, minPause), d.closing.Done())
		wire.SetTime(next.Metadata, wire.Looked, d.driver.Now())
	}
	d.put(next)
}

// markRunning records the start of a try. It settles the message, and reports
// false, if that fails or another copy of the message is further on.
func (d *delivery) markRunning() bool {
	o := d.outcome(wire.Running, nil, nil)
	if text, ok := d.msg.Metadata[wire.LastError]; ok {
		o.Error = &wire.Failure{Text: text}
	}
	running := d.record(o)
	err := d.write(driver.Batch{Set: []driver.Record{running}}, false)
	var stored driver.Record
	if errors.Is(err, driver.ErrConflict) {
		stored, err = d.get(running.Key)
	}
	// The same version is this very try, begun by a worker that vanished.
	if err == nil && stored.Version <= running.Version {
		return true
	}
	d.consumer.end(d)
	d.replyFrom(stored)
	d.ack(err)
	return false
}

func (j *job) get(key string) (driver.Record, error) {
	ctx, cancel := j.detached()
	defer cancel()
	r, err := j.store.Get(ctx, key)
	return r, redact(err)
}

// finish settles a command whose try gave its final outcome.
func (d *delivery) finish(state string, result any, err error) {
	d.finished(state, "")
	var o *wire.Outcome
	var b driver.Batch
	if d.observed() {
		o = d.outcome(state, result, err)
		b = d.conclusion(o)
	}
	if d.route.spec.Tx && state != wire.Dead {
		b.Set = append(b.Set, d.mark(1, o))
	}
	d.conclude(o, b)
}

// finishCommitted settles a command whose transaction has written all that there is to write.
func (d *delivery) finishCommitted(done *committed) {
	if !done.earlier {
		d.finished(wire.Succeeded, "")
	}
	var b driver.Batch
	if o := done.outcome; done.earlier && o != nil && d.tracked() {
		// After a replay the record has moved on, and only the mark knows the outcome.
		o.Arguments = codec.Embeddable(d.msg.Payload)
		b.Set = append(b.Set, d.record(o))
	}
	d.conclude(done.outcome, b)
}

// conclude commits a final outcome's batch, and answers a caller that waits.
func (d *delivery) conclude(o *wire.Outcome, b driver.Batch) {
	d.progress.last(time.Time{})
	if !d.waits() || len(b.Set) == 0 {
		d.reply(o)
		d.settle(b)
		return
	}
	// The records decide which copy's answer holds. The message stays until the
	// caller has it, so that after a crash the next delivery answers from them.
	err := d.write(b, false)
	if err == nil {
		d.reply(o)
	}
	for i := 0; errors.Is(err, driver.ErrConflict) && i < len(b.Set); i++ {
		if stored, failure := d.get(b.Set[i].Key); failure != nil {
			err = failure
		} else if d.replyFrom(stored) {
			break
		}
	}
	d.ack(err)
}

// replyFrom answers from a record, and reports whether that had a final outcome.
func (d *delivery) replyFrom(r driver.Record) bool {
	o, _ := readOutcome(r)
	if o == nil || !o.Final() {
		return false
	}
	d.reply(o)
	return true
}

// reply answers a caller that waits. If that fails the caller times out, which
// is better than running the method again.
func (d *delivery) reply(o *wire.Outcome) {
	if o == nil || !d.waits() || d.expired() {
		return
	}
	replies := d.driver.Replies
	if replies == nil && d.hasItsStore() {
		replies = d.store.Driver().Replies
	} else if replies == nil {
		return
	}
	msg := message.NewMessage(d.msg.UUID, wire.Marshal(&o.Reply))
	wire.SetCount(msg.Metadata, wire.FormatVersion, wire.Version)
	if !d.head.Deadline.IsZero() {
		wire.SetTime(msg.Metadata, wire.Deadline, d.head.Deadline)
	}
	ctx, cancel := d.detached()
	defer cancel()
	ctx, end := d.observe(ctx, observe.Reply, d.topic, d.subject().Command, d.msg)
	err := redact(replies.Reply(ctx, d.head.ReplyTo, msg))
	if end(observe.End{Err: err}); err != nil {
		d.log(slog.LevelError, "async: reply could not be sent", err)
	}
}

func (d *delivery) bury(reason DeadReason, err error) {
	if reason == DeadCrashed && d.route != nil && d.route.spec.Tx {
		// Its worker may have died just after the commit.
		if v := d.checkMark(nil); v.done != nil {
			d.finishCommitted(v.done)
			return
		}
	}
	d.log(slog.LevelError, "async: command is a dead letter", err, slog.String("reason", string(reason)))
	d.finished(wire.Dead, reason)
	death := wire.Death{Reason: string(reason), At: d.driver.Now(), Attempts: d.head.Attempt - 1, Error: errorText(err)}
	var unreadable *codec.PayloadError
	if reason == DeadExhausted || reason == DeadPermanent {
		death.Attempts++
	} else {
		unreadable, _ = errors.AsType[*codec.PayloadError](err)
	}
	if p, ok := errors.AsType[*panicError](err); ok {
		death.Stack = p.stack
	}
	if unreadable != nil && unreadable.Cause != nil {
		// A dead letter has the arguments anyway, so it may quote them.
		death.Error += fmt.Sprintf(" (%v)", unreadable.Cause)
	}
	death.Error = hidePasswords(death.Error)
	dead := wire.DeadLetter(d.msg, death)

	var o *wire.Outcome
	var b driver.Batch
	if d.observed() && len(d.msg.UUID) <= wire.MaxID {
		o = d.outcome(wire.Dead, nil, err)
		if b = d.conclusion(o); unreadable != nil || wire.Size(d.msg.Metadata) > wire.MaxMetadata {
			// A callback could not be given the command.
			b.Put = nil
		}
	}
	b.Put = append(b.Put, driver.Envelope{Topic: wire.DeadTopic(d.topic), Message: dead})
	d.conclude(o, b)
}
