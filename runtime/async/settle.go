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
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const (
	// nackPause comes before a nack, after which most backends deliver again at once.
	nackPause = time.Second
	// On a backend with no delay, a message that is not due goes round its queue
	// at most once a lap, and costs at least minPause each time.
	lap      = 250 * time.Millisecond
	minPause = 2 * time.Millisecond
)

// settle acks the message once store has put its successor in place. store
// gets a context that neither the try's timeout nor the drain has cancelled.
func (d *delivery) settle(store func(context.Context) error) {
	if store != nil {
		if d.lost() {
			// The backend delivers it again, so a successor would be a second copy.
			d.msg.Nack()
			return
		}
		ctx, cancel := context.WithTimeout(driver.Urgent(context.Background()), d.cfg.SendTimeout)
		defer cancel()
		if err := store(ctx); err != nil {
			d.giveBack(err)
			return
		}
	}
	d.msg.Ack()
}

// lost reports whether the backend has taken the message back.
func (d *delivery) lost() bool {
	return d.driver.Leases && d.ctx.Value(leaseKey{}).(context.Context).Err() != nil
}

// giveBack leaves a message that could not be settled with the backend.
func (d *delivery) giveBack(err error) {
	d.log(slog.LevelError, "async: command could not be settled, and will be delivered again", err)
	driver.Sleep(nackPause, d.closing.Done())
	d.msg.Nack()
}

// release returns the message as it came, costing it neither an attempt nor a redelivery.
func (d *delivery) release() {
	if d.driver.NackLooksLikeCrash {
		d.put(d.queue.topic, d.next())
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

func (d *delivery) put(topic string, msg *message.Message) {
	d.settle(func(ctx context.Context) error { return d.publish(ctx, topic, msg) })
}

func (d *delivery) requeue(next *message.Message, wait time.Duration) {
	wire.SetTime(next.Metadata, wire.Due, d.driver.Now().Add(wait))
	d.put(d.queue.topic, next)
}

// park puts back a message that came before its time.
func (d *delivery) park() {
	next := d.next()
	if !d.driver.Delays {
		now := d.driver.Now()
		pause := min(d.head.Looked.Add(lap).Sub(now), d.head.Due.Sub(now), lap)
		driver.Sleep(max(pause, minPause), d.closing.Done())
		wire.SetTime(next.Metadata, wire.Looked, d.driver.Now())
	}
	d.put(d.queue.topic, next)
}

// finish settles a command that has its final outcome.
func (d *delivery) finish(result any, err error) {
	d.reply(result, err)
	d.settle(nil)
}

// reply answers a caller that waits. If that fails the caller times out, which
// is better than running the method again.
func (d *delivery) reply(result any, failure error) {
	if !d.waits() || d.driver.Replies == nil || d.expired() {
		return
	}
	var s spec
	if d.route != nil {
		s = d.route.spec
	}
	msg := message.NewMessage(d.msg.UUID, d.encodeReply(s, result, failure))
	wire.SetCount(msg.Metadata, wire.FormatVersion, wire.Version)
	ctx, cancel := context.WithTimeout(context.Background(), d.cfg.SendTimeout)
	defer cancel()
	if err := d.driver.Replies.Reply(ctx, d.head.ReplyTo, msg); err != nil {
		d.log(slog.LevelError, "async: reply could not be sent", err)
	}
}

func (d *delivery) bury(reason DeadReason, err error) {
	d.log(slog.LevelError, "async: command is a dead letter", err, slog.String("reason", string(reason)))
	death := wire.Death{Reason: string(reason), At: d.driver.Now(), Attempts: d.head.Attempt - 1, Error: errorText(err)}
	if reason == DeadExhausted || reason == DeadPermanent {
		death.Attempts++
	}
	if p, ok := errors.AsType[*panicError](err); ok {
		death.Stack = p.stack
	}
	// A dead letter has the arguments anyway, so it may quote them.
	if p, ok := errors.AsType[*codec.PayloadError](err); ok && p.Cause != nil {
		death.Error += fmt.Sprintf(" (%v)", p.Cause)
	}
	death.Error = hidePasswords(death.Error)
	d.reply(nil, err)
	d.put(wire.DeadTopic(d.queue.topic), wire.Bury(d.msg, death))
}
