package memq

import (
	"context"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// lease is an item that has left its topic's queues, for a consumer or for a transaction that changes it.
// It is the context of its delivery. The queue's mutex guards it.
type lease struct {
	driver.Scope
	driver.Cancellation
	driver.Counted
	queue *Queue
	topic *topic
	item  *item
	// at is its place among the topic's leases, or -1 once it has ended.
	at int
	// running is false for a transaction's.
	running bool
	// token is set for one that flow control has claimed.
	token int64
	// cancelling is the transaction whose commit will cancel the item, if that waits.
	cancelling *transaction
}

type leaseKey struct{}

func (l *lease) Value(key any) any {
	switch key.(type) {
	case leaseKey, driver.CancellableKey:
		return l
	case driver.CountedKey:
		return &l.Counted
	}
	return l.Scope.Value(key)
}

// Recheck has nothing to ask, since Cancel tells each lease itself.
func (*lease) Recheck(context.Context) error { return nil }

func (q *Queue) lease(t *topic, it *item, running bool) *lease {
	l := &lease{queue: q, topic: t, item: it, at: len(t.leases), running: running}
	t.leases, it.lease = append(t.leases, l), l
	return l
}

// end puts next in the item's place, on a topic, or with nil nothing. It does nothing the second time.
func (l *lease) end(on *topic, next *item) {
	if l.at < 0 {
		return
	}
	q := l.queue
	if next != l.item {
		l.tally()
	}
	if next == nil {
		l.detach()
		q.forget(l.item)
		return
	}
	// The topic may be the lease's own, which must not be dropped as empty.
	defer l.detach()
	if next.sequence = l.item.sequence; q.rows[next.sequence] != nil {
		q.rows[next.sequence], next.counted = next, l.item.counted
	}
	if l.item.cancelled && !wire.IsDead(on.name) {
		q.putCancelled(wire.CancelledTopic(on.name), next)
	} else {
		on.push(next)
	}
}

// detach ends the lease, and puts its item nowhere.
func (l *lease) detach() {
	leases := l.topic.leases
	last := leases[len(leases)-1]
	leases[l.at], last.at, leases[len(leases)-1] = last, l.at, nil
	l.topic.leases, l.at, l.item.lease = leases[:len(leases)-1], -1, nil
	l.queue.tidy(l.topic)
}

// message returns the lease's delivery. [lease.await] must follow.
func (l *lease) message(ctx context.Context) *message.Message {
	l.Begin(ctx)
	msg := l.item.message()
	msg.SetContext(l)
	return msg
}

// await ends the lease once msg is settled or ctx ends. It locks the queue.
func (l *lease) await(ctx context.Context, msg *message.Message) {
	defer l.End(nil)
	acked := driver.Await(ctx, msg)
	l.queue.mu.Lock()
	defer l.queue.mu.Unlock()
	if acked {
		l.end(nil, nil)
	} else {
		l.end(l.topic, l.item)
	}
}

// ack ends the lease that a write acks, if that is one of this queue's, and returns the envelopes that are left to put.
func (q *Queue) ack(delivery context.Context, put []driver.Envelope) []driver.Envelope {
	if delivery == nil {
		return put
	}
	l, _ := delivery.Value(leaseKey{}).(*lease)
	if l == nil || l.queue != q {
		return put
	}
	if len(put) == 0 || !put[0].Successor {
		l.end(nil, nil)
		return put
	}
	next := put[0]
	q.store.Updated(next)
	l.end(q.topic(next.Topic), newItem(next.Message, q.now().Add(next.Wait)))
	return put[1:]
}
