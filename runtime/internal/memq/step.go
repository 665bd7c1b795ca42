package memq

import (
	"container/heap"
	"context"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// Step delivers, with no subscription, the next message of the topics that have a
// channel in consumers, and waits until it is settled. If that message is
// delayed, it first calls advance with the due time. It reports false if there is none
// that is due by dueBy, which may be zero for any time.
func (q *Queue) Step(ctx context.Context, consumers map[string]chan *message.Message, dueBy time.Time, advance func(time.Time)) bool {
	q.mu.Lock()
	var next *item
	var from string
	for name := range consumers {
		if it := q.topic(name).peek(); it != nil && (next == nil || earlier(it, next) < 0) {
			next, from = it, name
		}
	}
	if next == nil || !dueBy.IsZero() && next.due.After(dueBy) {
		q.mu.Unlock()
		return false
	}
	t := q.topics[from]
	if front := t.ready.Front(); front != nil {
		t.ready.Remove(front)
	} else {
		heap.Pop(&t.delayed)
	}
	q.step(ctx, t, next, consumers[from], advance)
	return true
}

// StepTo is like [Queue.Step], for the message with an ID.
func (q *Queue) StepTo(ctx context.Context, id string, consumers map[string]chan *message.Message, advance func(time.Time)) bool {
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
	q.deliver(ctx, l, out)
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
