package amqp

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/rabbitmq/amqp091-go"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

const (
	// A batch is as many messages as a browser asks for at once.
	maxBatch      = 400
	maxBatchBytes = 8 << 20
	// unackedPerChannel is how many messages a channel holds before the next batch gets another.
	unackedPerChannel = 1000
	// browseGrace is how long after its context's end a browser may see its last acks through.
	browseGrace = 250 * time.Millisecond
	// othersWait is how long a browser waits for other consumers to give messages back.
	othersWait = 2 * time.Second
)

// browser looks at a queue's messages by taking them without an ack, and giving them back.
type browser struct {
	session *session
	queue   string
	// size is how many messages the queue had at the start, and others how many consumers.
	size, others  int
	seen, removed int
	// first is the message that was taken to learn the size, until it is seen.
	first []letter
	// largest is the size of the largest message so far.
	largest int
	// The broker searches all that a channel holds for each ack, so the messages are spread over several.
	channels []*browseChannel
}

// browseChannel keeps the messages that it was delivered unacked.
type browseChannel struct {
	acks
	acked bool
}

// letter is a message in a browser's last channel.
type letter struct {
	*message.Message
	tag uint64
}

// browse runs fn with the only browser of a queue. It waits for a broker or a queue that is down.
func (b *Backend) browse(ctx context.Context, queue string, fn func(*browser) error) error {
	for misses := 0; ; misses++ {
		s, err := b.redial(ctx, forDeadLetters, func(error) {})
		if err != nil {
			return err
		}
		br := &browser{session: s, queue: queue}
		if err = s.during(ctx, func() error { return br.open(ctx) }); err == nil {
			return br.run(ctx, fn)
		}
		s.close()
		if isRefusal(err) || ctx.Err() != nil {
			return fmt.Errorf("open %s: %w", queue, err)
		}
		if !driver.Pause(ctx, misses) {
			return fmt.Errorf("open %s: %w: %w", queue, err, ctx.Err())
		}
	}
}

func (b *browser) run(ctx context.Context, fn func(*browser) error) error {
	defer b.session.close()
	defer context.AfterFunc(ctx, func() {
		driver.Sleep(browseGrace, b.session.ctx.Done())
		b.session.kill()
	})()
	err := fn(b)
	// The broker takes the rest back by itself, but acks would be lost with the session.
	if failure := b.restore(); err == nil && b.removed > 0 {
		err = failure
	}
	if err == nil {
		return nil
	}
	if ctx.Err() != nil && !errors.Is(err, ctx.Err()) {
		err = ctx.Err()
	}
	return fmt.Errorf("stopped after %d of the %d messages in %s: %w", b.seen, b.size, b.queue, err)
}

func (b *browser) open(ctx context.Context) error {
	ch, err := b.lock(ctx)
	if err != nil {
		return err
	}
	b.addChannel(ch)
	return b.session.call(ctx, func() error {
		forbidden, err := destination{topic: b.queue}.declare(b.session)
		if err == nil {
			err = b.measure(ctx, ch)
		}
		if forbidden != nil && isMissing(err) {
			return missing(forbidden)
		}
		return err
	})
}

// lock keeps two browsers from hiding messages from each other. The lock is an
// exclusive queue, which goes with the session.
func (b *browser) lock(ctx context.Context) (ch *amqp091.Channel, err error) {
	for misses := 0; ; misses++ {
		err = b.session.call(ctx, func() (err error) {
			if ch, err = b.session.conn.Channel(); err == nil {
				_, err = ch.QueueDeclare(b.queue+".lock", false, false, true, false,
					amqp091.Table{"x-queue-type": "classic"})
			}
			return err
		})
		// The queue is not found while the last holder's is being deleted.
		busy := hasCode(err, amqp091.ResourceLocked) || hasCode(err, amqp091.NotFound)
		if !busy || !driver.Pause(ctx, min(misses, 2)) {
			return ch, err
		}
	}
}

// measure learns the queue's size. A count alone may be zero or old while the queue is starting,
// but only a leader that is up to date answers a get. The last browser's messages may also be
// on their way back still, and until then it counts as a consumer.
func (b *browser) measure(ctx context.Context, ch *amqp091.Channel) error {
	behind := 0
	for began, misses := time.Now(), 0; ; misses++ {
		if b.first == nil {
			d, ok, err := ch.Get(b.queue, false)
			if err != nil {
				return err
			}
			if ok {
				b.first, behind = []letter{b.take(&d)}, int(d.MessageCount)
			}
		}
		q, err := b.session.inspect(b.queue)
		if err != nil {
			return err
		}
		// Our get counts as a consumer too.
		b.size, b.others = q.Messages+len(b.first), max(0, q.Consumers-len(b.first))
		sound := q.Messages == 0
		if b.first != nil {
			sound = q.Consumers > 0 || q.Messages >= behind
		}
		if sound && (b.others == 0 || time.Since(began) > othersWait) {
			return nil
		}
		if !driver.Pause(ctx, min(misses, 2)) {
			return ctx.Err()
		}
	}
}

func (b *browser) addChannel(ch *amqp091.Channel) {
	b.channels = append(b.channels, &browseChannel{acks: acks{ch: ch, open: map[uint64]struct{}{}}})
}

func (b *browser) current() *browseChannel { return b.channels[len(b.channels)-1] }

func (b *browser) take(d *amqp091.Delivery) letter {
	msg := unmarshal(d)
	if msg.UUID == "" {
		// The broker dead-lettered a foreign message itself, before any bus gave it an ID.
		msg.UUID = fmt.Sprintf("%.16x", sha256.Sum256(fmt.Append(nil, msg.Metadata, msg.Payload)))
	}
	b.current().open[d.DeliveryTag] = struct{}{}
	b.largest = max(b.largest, len(d.Body))
	return letter{msg, d.DeliveryTag}
}

// each calls fn with the matches of each batch, among the first depth messages, until fn reports that it is done.
func (b *browser) each(ctx context.Context, depth int, m driver.Match, fn func([]letter) (done bool, err error)) error {
	for batch := b.first; b.seen < depth; batch = nil {
		if err := ctx.Err(); err != nil {
			return err
		}
		// Batches grow, so that a search that ends early has little to give back.
		n := min(depth-b.seen, maxBatch, max(16, 4*b.seen), max(1, maxBatchBytes/(b.largest+1)))
		if batch == nil {
			var err error
			if batch, err = b.fetch(n); err != nil {
				return cmp.Or(context.Cause(b.session.ctx), err)
			}
		}
		var matches []letter
		for _, l := range batch {
			if m.Has(l.Message) {
				matches = append(matches, l)
			}
		}
		b.seen += len(batch)
		if done, err := fn(matches); done || err != nil {
			return err
		}
		if len(batch) == 0 {
			break
		}
	}
	return nil
}

// fetch takes n messages, or fewer if somebody else has emptied the queue.
func (b *browser) fetch(n int) (batch []letter, err error) {
	// A batch may take as long as it likes, while its messages keep coming.
	stalled := time.AfterFunc(callTimeout, func() { b.session.fail(errUnanswered) })
	defer stalled.Stop()
	if len(b.current().open) >= unackedPerChannel {
		if ch, err := b.session.conn.Channel(); err == nil {
			b.addChannel(ch)
		} else if !errors.Is(err, amqp091.ErrChannelMax) {
			return nil, err
		}
	}
	ch, tag := b.current().ch, fmt.Sprint(consumerTag, "-", b.seen)
	if err := ch.Qos(n, 0, false); err != nil {
		return nil, err
	}
	deliveries, err := ch.Consume(b.queue, tag, false, false, false, false, nil)
	if err != nil {
		return nil, err
	}
	for more := true; more && len(batch) < n; {
		var d amqp091.Delivery
		select {
		case d, more = <-deliveries:
		case <-time.After(time.Second):
			if d, more, err = ch.Get(b.queue, false); err != nil {
				return nil, err
			} else if more {
				// The broker is only slow, and owes the consumer as many as before.
				n = min(n+1, b.size-b.seen)
			}
		}
		if more {
			stalled.Reset(callTimeout)
			batch = append(batch, b.take(&d))
		}
	}
	if err := ch.Cancel(tag, false); err != nil {
		return nil, err
	}
	for d := range deliveries {
		batch = append(batch, b.take(&d))
	}
	return batch, nil
}

// remove acks letters of the last batch.
func (b *browser) remove(letters []letter) {
	ended := make([]settlement, len(letters))
	for i, l := range letters {
		ended[i] = settlement{tag: l.tag, acked: true}
	}
	h := b.current()
	b.session.socket.together(func() { h.send(ended) })
	h.acked = h.acked || len(letters) > 0
	b.removed += len(letters)
}

// restore gives the taken messages back, and waits until the next browser would see them.
func (b *browser) restore() error {
	for _, h := range b.channels {
		err := b.session.call(b.session.ctx, func() (err error) {
			if h.acked {
				// The queue answers after the acks before it, so the channel sends on those past maxPendingAcks.
				_, _, err = h.ch.Get(b.queue, false)
			}
			return errors.Join(err, h.ch.Nack(0, true, true))
		})
		if err != nil {
			return err
		}
	}
	return b.session.call(b.session.ctx, func() error {
		// The count may never return, if an operator purges the queue meanwhile.
		for misses := range 10 {
			q, err := b.session.inspect(b.queue)
			if err != nil || q.Consumers <= b.others && q.Messages >= b.size-b.removed ||
				!driver.Pause(b.session.ctx, misses) {
				return err
			}
		}
		return nil
	})
}
