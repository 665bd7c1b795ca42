package memq

import (
	"container/heap"
	"context"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
)

// Step delivers, with no subscription, the next message of the topics that have a
// channel in consumers, and waits until it is settled. If that message is
// delayed, it first calls advance with the due time. It reports false if there is none.
func (q *Queue) Step(ctx context.Context, consumers map[string]chan *message.Message, advance func(time.Time)) bool {
	q.mu.Lock()
	var next *item
	var from string
	for name := range consumers {
		if it := q.topic(name).peek(); it != nil && (next == nil || earlier(it, next) < 0) {
			next, from = it, name
		}
	}
	if next == nil {
		q.mu.Unlock()
		return false
	}
	t := q.topics[from]
	if front := t.ready.Front(); front != nil {
		t.ready.Remove(front)
	} else {
		heap.Pop(&t.delayed)
	}
	l := q.lease(t, next, true)
	q.mu.Unlock()
	advance(next.due)
	q.deliver(ctx, l, consumers[from])
	return true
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
