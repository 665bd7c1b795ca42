// Package memq is the queue and the store behind the memory backend and asynctest.
package memq

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// yieldAt is the backlog from which a sender lets workers run. One that never
// blocks would otherwise keep its processor until the queue is full.
const yieldAt = 64

// Queue holds messages by topic until a subscription acks them.
type Queue struct {
	capacity int
	now      func() time.Time
	store    *Store

	life          context.Context
	end           context.CancelCauseFunc
	subscriptions sync.WaitGroup

	mu        sync.Mutex
	topics    map[string]*topic
	listeners map[string]*listener
	sequence  uint64
	// rows has the items that have been in a flow topic, by sequence. Their senders wait at flowRoom.
	rows        map[uint64]*item
	flowRoom    *sync.Cond
	flowWatches map[*flowWatch]struct{}
	// tallies is by name and by kind.
	tallies map[string]map[string]int
}

// New returns a queue with room for capacity due messages on each topic, and
// as many delayed ones. Messages fall due by the clock now.
func New(capacity int, now func() time.Time) *Queue {
	q := &Queue{
		capacity:  capacity,
		now:       now,
		topics:    map[string]*topic{},
		listeners: map[string]*listener{},
		tallies:   map[string]map[string]int{},
	}
	q.rows, q.flowRoom, q.flowWatches = map[uint64]*item{}, sync.NewCond(&q.mu), map[*flowWatch]struct{}{}
	q.life, q.end = context.WithCancelCause(context.Background())
	q.store = newStore(q)
	return q
}

// Store returns the queue as a store.
func (q *Queue) Store() *Store { return q.store }

// Driver declares the queue's features.
func (q *Queue) Driver() driver.Driver {
	return driver.Driver{
		Name: "memory", Delays: true, Leases: true, Now: q.now, Depth: q.depth,
		DeadLetters: deadLetters{q},
		Backlog:     backlog{q},
		Flow:        flow{q},
		Tallies:     tallies{q},
		Replies:     replies{q},
		Store:       q.store,
	}
}

func (q *Queue) depth(_ context.Context, name string, _ int) (d driver.Depth, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	now := q.now()
	for _, t := range q.topicsOf(driver.Filter{Topic: name}) {
		d.Waiting, d.Delayed, d.Running = d.Waiting+t.ready.Len(), d.Delayed+t.delayed.Len(), d.Running+len(t.leases)
		if first := t.ready.Front(); first != nil {
			// Only a delayed one has a time of its own.
			it := first.Value.(*item)
			d.Oldest = max(d.Oldest, now.Sub(cmp.Or(it.due, wire.Time(it.message().Metadata, wire.Sent), now)))
		}
		for i := 0; t.isFlow && i < len(t.delayed); i++ {
			if due := t.delayed[i].due; !due.After(now) {
				d.Waiting, d.Delayed, d.Oldest = d.Waiting+1, d.Delayed-1, max(d.Oldest, now.Sub(due))
			}
		}
	}
	return d, context.Cause(q.life)
}

// topicsOf returns those that a filter selects from, or with no Topic all.
func (q *Queue) topicsOf(f driver.Filter) (found []*topic) {
	if t := q.topics[f.Topic]; f.Topic != "" && !wire.IsRange(f.Topic) {
		return slices.DeleteFunc([]*topic{t}, func(t *topic) bool { return t == nil })
	}
	for name, t := range q.topics {
		if f.Topic == "" || f.HasTopic(name) {
			found = append(found, t)
		}
	}
	return found
}

// Publish queues copies of msgs. While the topic is full it waits, until the message's context ends.
func (q *Queue) Publish(name string, msgs ...*message.Message) error {
	for _, msg := range msgs {
		it := newItem(msg, wire.DueTime(msg.Metadata))
		q.mu.Lock()
		t := q.topic(name)
		if t.isFlow {
			it.due = time.Time{}
		}
		err := q.awaitRoom(msg.Context(), t, it.due)
		if err == nil {
			q.put(t, it)
		}
		behind := t.ready.Len() > yieldAt && len(t.leases) > 0
		q.mu.Unlock()
		if err != nil {
			return driver.NotSent(err)
		}
		if behind {
			runtime.Gosched()
		}
	}
	return nil
}

func (q *Queue) put(t *topic, it *item) {
	q.sequence++
	it.sequence = q.sequence
	t.push(it)
}

func (q *Queue) putAll(envelopes []driver.Envelope) {
	for _, e := range envelopes {
		q.put(q.topic(e.Topic), newItem(e.Message, q.now().Add(e.Wait)))
	}
}

// lockWithStore takes both locks, in the only order that is allowed.
func (q *Queue) lockWithStore() (unlock func()) {
	q.store.mu.Lock()
	q.mu.Lock()
	return func() {
		q.mu.Unlock()
		q.store.mu.Unlock()
	}
}

func (q *Queue) awaitRoom(ctx context.Context, t *topic, due time.Time) error {
	room, length := t.room, t.ready.Len
	switch {
	case t.unfinished != nil:
		length = func() int { return *t.unfinished }
	case t.isFlow || wire.IsReminders(t.name):
		length = func() int { return 0 }
	case !due.IsZero() && due.After(q.now()):
		room, length = t.laterRoom, func() int { return len(t.delayed) }
	}
	if length() >= q.capacity && !driver.IsUnbounded(ctx) {
		defer context.AfterFunc(ctx, t.wakeAll)()
		for length() >= q.capacity && q.life.Err() == nil {
			if ctx.Err() != nil {
				return fmt.Errorf("the queue is full, with %d messages: %w", q.capacity, ctx.Err())
			}
			room.Wait()
		}
	}
	return context.Cause(q.life)
}

// Subscribe adds a consumer that competes with the topic's others.
func (q *Queue) Subscribe(ctx context.Context, name string) (<-chan *message.Message, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if err := context.Cause(q.life); err != nil {
		return nil, err
	}
	t := q.topic(name)
	in := driver.SubscribeOptionsFrom(ctx)
	ctx, cancel := driver.Either(ctx, q.life)
	stopped := func() bool { return ctx.Err() != nil || driver.Closed(in.Stop) }
	// Each slot has one message out at a time.
	out := make(chan *message.Message, in.Prefetch)
	var slots sync.WaitGroup
	for range in.Prefetch {
		slots.Go(func() {
			for l, msg := q.take(ctx, t, out, stopped); l != nil; l, msg = q.take(ctx, t, out, stopped) {
				l.await(ctx, msg)
			}
		})
	}
	q.subscriptions.Go(func() {
		select {
		case <-in.Stop:
		case <-ctx.Done():
		}
		t.wakeAll()
		slots.Wait()
		cancel()
		// Any that nobody has received is back in the topic.
		for len(out) > 0 {
			select {
			case <-out:
			default:
			}
		}
		close(out)
	})
	return out, nil
}

// Close ends every subscription, and drops what is queued.
func (q *Queue) Close() error {
	q.mu.Lock()
	q.end(driver.ErrClosed)
	for _, t := range q.topics {
		t.stop()
	}
	q.mu.Unlock()
	q.subscriptions.Wait()
	return nil
}

func (q *Queue) topic(name string) *topic {
	t := q.topics[name]
	if t == nil {
		t = newTopic(name, q)
		q.topics[name] = t
	}
	return t
}
