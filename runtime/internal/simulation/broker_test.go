package simulation

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// broker has messages and subscriptions. The simulation chooses each delivery.
// It keeps no dead letters, of which the model alone is told.
type broker struct {
	queued     []*queued
	feeds      []*feed
	deliveries int
}

// queued is a message that has not been acked.
type queued struct {
	topic                  string
	msg                    *message.Message
	due                    time.Time
	delivered, redelivered bool
}

// feed is one subscription.
type feed struct {
	driver.SubscribeOptions
	process   *process
	ctx       context.Context
	topic     string
	out       chan *message.Message
	unsettled []*lease
}

// brokerLink is one process's connection to the broker.
type brokerLink struct{ *process }

func (brokerLink) Close() error { return nil }

func (l brokerLink) AsyncDriver() driver.Driver {
	w := l.world
	d := driver.Driver{
		Name: "broker", Durable: true, Delays: true, Leases: !w.pair, NackLooksLikeCrash: !w.pair,
		Replies: w.memory.Driver().Replies,
	}
	if w.wiring == brokerAndStore {
		d.Now = w.now
	}
	return d
}

// Publish is given one message at a time.
func (l brokerLink) Publish(topic string, msgs ...*message.Message) error {
	w, msg := l.world, msgs[0]
	write := driver.Write{Put: []driver.Envelope{{Topic: topic, Message: msg}}}
	w.mu.Lock()
	w.model.nameCallbacks(write.Put)
	w.mu.Unlock()
	stored := false
	err := l.call(msg.Context(), "publish "+topic+":"+describe(msg), func() error {
		stored = true
		if w.sabotage.loses(msg) {
			return nil
		}
		w.committed(write)
		if !wire.IsDead(topic) {
			q := &queued{topic: topic, msg: msg.Copy(), due: wire.DueTime(msg.Metadata)}
			w.broker.queued = append(w.broker.queued, q)
		}
		return nil
	})
	if err != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.model.writeFailed(write, stored)
	}
	return err
}

func (l brokerLink) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	f := &feed{SubscribeOptions: driver.SubscribeOptionsFrom(ctx), process: l.process, ctx: ctx, topic: topic}
	f.out = make(chan *message.Message, f.Prefetch)
	w := l.world
	w.mu.Lock()
	defer w.mu.Unlock()
	w.broker.feeds = append(w.broker.feeds, f)
	return f.out, nil
}

// deliveryMoves returns a move for each feed that has room, and a message that is due.
func (w *world) deliveryMoves() (moves []func()) {
	for _, f := range w.broker.feeds {
		at := slices.IndexFunc(w.broker.queued, func(q *queued) bool {
			return q.topic == f.topic && !q.delivered && !q.due.After(time.Now()) && !f.wouldRace(q)
		})
		if at >= 0 && len(f.unsettled) < f.Prefetch && !driver.Closed(f.Stop) && !w.isDown() {
			moves = append(moves, func() { w.deliver(f, w.broker.queued[at]) })
		}
	}
	return moves
}

func (w *world) deliver(f *feed, q *queued) {
	ctx, end := context.WithCancel(context.Background())
	msg := q.msg.Copy()
	msg.SetContext(ctx)
	if q.redelivered && !w.pair {
		msg.Metadata[wire.Redelivered] = "true"
	}
	held := &lease{process: f.process, msg: q.msg, since: time.Now(), end: end}
	w.broker.deliveries++
	held.name = fmt.Sprintf("delivery %d, %s:%s", w.broker.deliveries, q.topic, describe(msg))
	held.free = func() {
		q.delivered = false
		q.redelivered = true
	}
	q.delivered = true
	w.leases = append(w.leases, held)
	f.unsettled = append(f.unsettled, held)
	w.log("%s gets %s", f.process.name, held.name)
	f.out <- msg
	w.goroutines.Go(func() {
		defer end()
		acked := driver.Await(f.ctx, msg)
		lost := f.process.wait(f.ctx, serverCall, fmt.Sprintf("ack=%t %s", acked, held.name)) != none
		w.mu.Lock()
		defer w.mu.Unlock()
		f.unsettled = slices.DeleteFunc(f.unsettled, func(other *lease) bool { return other == held })
		switch {
		case !slices.Contains(w.leases, held):
		case lost:
			w.takeBack(held)
		case acked:
			w.broker.queued = slices.DeleteFunc(w.broker.queued, func(other *queued) bool { return other == q })
		default:
			held.free()
		}
		w.forget(held)
	})
}

// endFeeds closes the subscriptions that are over, and reports whether there were any.
func (b *broker) endFeeds() bool {
	before := len(b.feeds)
	b.feeds = slices.DeleteFunc(b.feeds, func(f *feed) bool {
		over := f.process.dead || f.ctx.Err() != nil || driver.Closed(f.Stop) && len(f.unsettled) == 0
		if over {
			close(f.out)
		}
		return over
	})
	return len(b.feeds) < before
}
