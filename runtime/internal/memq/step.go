package memq

import (
	"cmp"
	"container/heap"
	"context"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// Next returns when the next message of the topics that have a channel in consumers is due, or zero if there is none.
func (q *Queue) Next(consumers map[string]chan *message.Message) time.Time {
	q.mu.Lock()
	defer q.mu.Unlock()
	if next := q.first(consumers); next != nil {
		return cmp.Or(next.due, q.now())
	}
	return time.Time{}
}

func (q *Queue) first(consumers map[string]chan *message.Message) (next *item) {
	for name := range consumers {
		if it := q.topic(name).peek(); it != nil && (next == nil || earlier(it, next) < 0) {
			next = it
		}
	}
	return next
}

// Step delivers that message, with no subscription, and waits until it is settled. It reports false if none is due.
func (q *Queue) Step(ctx context.Context, consumers map[string]chan *message.Message) bool {
	q.mu.Lock()
	next := q.first(consumers)
	if next == nil || next.due.After(q.now()) {
		q.mu.Unlock()
		return false
	}
	t := next.topic
	if front := t.ready.Front(); front != nil {
		t.ready.Remove(front)
	} else {
		heap.Pop(&t.delayed)
	}
	q.step(ctx, t, next, consumers[t.name], func(time.Time) {})
	return true
}

// StepTo is like [Queue.Step], for the message with an ID.
// If that is delayed, it first calls advance with the due time.
func (q *Queue) StepTo(
	ctx context.Context, id string, consumers map[string]chan *message.Message, advance func(time.Time),
) bool {
	q.mu.Lock()
	for _, l := range (backlog{q}).matches(driver.Filter{Match: driver.Match{ID: id}}) {
		if out := consumers[l.topic.name]; out != nil && l.at < 0 {
			l.topic.remove(map[*item]bool{l.item: true})
			q.step(ctx, l.topic, l.item, out, advance)
			return true
		}
	}
	q.mu.Unlock()
	return false
}

// step unlocks the queue.
func (q *Queue) step(ctx context.Context, t *topic, it *item, out chan<- *message.Message, advance func(time.Time)) {
	l, due := q.lease(t, it, true), it.due
	q.mu.Unlock()
	advance(due)
	msg := l.message(ctx)
	select {
	case out <- msg:
	case <-ctx.Done():
	}
	l.await(ctx, msg)
}

func (t *topic) peek() *item {
	if front := t.ready.Front(); front != nil {
		return front.Value.(*item)
	}
	if len(t.delayed) > 0 {
		return t.delayed[0]
	}
	return nil
}
