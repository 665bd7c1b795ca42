package memq

import (
	"bytes"
	"cmp"
	"container/heap"
	"container/list"
	"context"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// item is a message at rest, in less room than a [message.Message] takes.
type item struct {
	id string
	// metadata alternates keys and values.
	metadata []string
	payload  []byte
	due      time.Time
	sequence uint64
	// topic is where it is, with either a lease or a place in the heap.
	topic *topic
	lease *lease
	at    int
	// counted is the unfinished count of its last topic.
	counted *int
	// claimed hides a dead letter from a second Remove.
	claimed bool
	// cancelled is set while it has a lease.
	cancelled bool
}

func newItem(msg *message.Message, due time.Time) *item {
	return &item{id: msg.UUID, metadata: encode(msg.Metadata), payload: bytes.Clone(msg.Payload), due: due}
}

func encode(md message.Metadata) []string {
	list := make([]string, 0, 2*len(md))
	for key, value := range md {
		list = append(list, key, value)
	}
	return list
}

func (it *item) decode(md message.Metadata) message.Metadata {
	for i := 0; i < len(it.metadata); i += 2 {
		md[it.metadata[i]] = it.metadata[i+1]
	}
	return md
}

func (it *item) message() *message.Message {
	msg := message.NewMessage(it.id, it.payload)
	it.decode(msg.Metadata)
	return msg
}

// topic is guarded by its queue's mutex, which only take, wakeAll and the timer lock themselves.
type topic struct {
	name  string
	queue *Queue
	// isFlow is set for a flow topic, and isLine for one of those that belongs to a key.
	isFlow, isLine bool
	// unfinished counts the items in all of its queue's flow topics, if it is one of them. They share one capacity.
	unfinished *int
	mu         *sync.Mutex
	now        func() time.Time
	ready      list.List // of *item
	delayed    byDue
	timer      *time.Timer
	work       *sync.Cond
	// room is for senders of due messages, and laterRoom for those of delayed ones.
	room, laterRoom *sync.Cond
	leases          []*lease
}

func newTopic(name string, q *Queue) *topic {
	t := &topic{
		name:      name,
		queue:     q,
		mu:        &q.mu,
		now:       q.now,
		work:      sync.NewCond(&q.mu),
		room:      sync.NewCond(&q.mu),
		laterRoom: sync.NewCond(&q.mu),
	}
	if t.isFlow = wire.IsFlow(name); t.isFlow {
		_, _, t.isLine = wire.LineOf(name)
		t.room = q.flowRoom
	}
	if inbox := wire.InboxTopic(wire.WorkTopic(name)); name == inbox {
		t.unfinished = new(int)
	} else if wire.IsUnderFlow(name) {
		t.unfinished = q.topic(inbox).unfinished
	}
	return t
}

// push adds an item, and tells whoever takes the topic's.
func (t *topic) push(it *item) {
	t.insert(it)
	if t.isFlow {
		t.queue.tellFlow(wire.WorkTopic(t.name))
	}
}

func (t *topic) insert(it *item) {
	t.queue.count(it, t.unfinished)
	if it.topic = t; t.isFlow {
		if it.due.IsZero() {
			it.due = t.now()
		}
		it.due = it.due.Truncate(time.Microsecond)
		t.queue.rows[it.sequence] = it
		heap.Push(&t.delayed, it)
		return
	}
	if it.due.IsZero() || !it.due.After(t.now()) {
		t.ready.PushBack(it)
		t.work.Signal()
		return
	}
	heap.Push(&t.delayed, it)
	if t.delayed[0] == it {
		t.promote()
	}
}

// promote moves what has fallen due to the ready list, and sets the timer for the rest.
func (t *topic) promote() {
	now := t.now()
	for len(t.delayed) > 0 && !t.delayed[0].due.After(now) {
		t.ready.PushBack(heap.Pop(&t.delayed))
		t.work.Signal()
		t.laterRoom.Signal()
	}
	if t.timer != nil {
		t.timer.Stop()
	}
	if len(t.delayed) > 0 {
		t.timer = time.AfterFunc(t.delayed[0].due.Sub(now), func() {
			t.mu.Lock()
			defer t.mu.Unlock()
			t.promote()
		})
	}
}

// take waits for a due message, leases it, and sends it to out, which must have room. Sending under
// the mutex has the messages arrive in the topic's order. It returns nil once stopped.
func (q *Queue) take(
	ctx context.Context, t *topic, out chan<- *message.Message, stopped func() bool,
) (*lease, *message.Message) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for !stopped() {
		if front := t.ready.Front(); front != nil {
			t.room.Signal()
			l := q.lease(t, t.ready.Remove(front).(*item), true)
			msg := l.message(ctx)
			out <- msg
			return l, msg
		}
		t.work.Wait()
	}
	// This waiter may have been the one woken for a message.
	t.work.Signal()
	return nil, nil
}

func (t *topic) wakeAll() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.work.Broadcast()
	t.room.Broadcast()
	t.laterRoom.Broadcast()
}

func (t *topic) stop() {
	t.delayed = nil
	t.promote()
	t.room.Broadcast()
	t.laterRoom.Broadcast()
}

// byDue is a heap with the earliest item first.
type byDue []*item

func (h byDue) Len() int           { return len(h) }
func (h byDue) Less(i, j int) bool { return earlier(h[i], h[j]) < 0 }

func (h byDue) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].at, h[j].at = i, j
}

func (h *byDue) Push(x any) {
	it := x.(*item)
	it.at, *h = len(*h), append(*h, it)
}

func (h *byDue) Pop() any {
	last := len(*h) - 1
	it := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	return it
}

func earlier(a, b *item) int {
	return cmp.Or(a.due.Compare(b.due), cmp.Compare(a.sequence, b.sequence))
}
