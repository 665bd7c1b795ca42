package memq

import (
	"bytes"
	"cmp"
	"container/heap"
	"container/list"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
)

// item is a message at rest, in less room than a [message.Message] takes.
type item struct {
	id string
	// metadata alternates keys and values.
	metadata []string
	payload  []byte
	due      time.Time
	sequence uint64
	// claimed hides a dead letter from a second Remove.
	claimed bool
	// cancelled is set while it has a lease.
	cancelled bool
}

func newItem(msg *message.Message, due time.Time) *item {
	it := &item{id: msg.UUID, metadata: make([]string, 0, 2*len(msg.Metadata)), payload: bytes.Clone(msg.Payload), due: due}
	for key, value := range msg.Metadata {
		it.metadata = append(it.metadata, key, value)
	}
	return it
}

func (it *item) message() *message.Message {
	msg := message.NewMessage(it.id, it.payload)
	for i := 0; i < len(it.metadata); i += 2 {
		msg.Metadata[it.metadata[i]] = it.metadata[i+1]
	}
	return msg
}

// topic is guarded by its queue's mutex, which only take, wakeAll and the timer lock themselves.
type topic struct {
	name    string
	mu      *sync.Mutex
	now     func() time.Time
	ready   list.List // of *item
	delayed byDue
	timer   *time.Timer
	work    *sync.Cond
	// room is for senders of due messages, and laterRoom for those of delayed ones.
	room, laterRoom *sync.Cond
	leases          []*lease
}

func newTopic(name string, mu *sync.Mutex, now func() time.Time) *topic {
	return &topic{name: name, mu: mu, now: now, work: sync.NewCond(mu), room: sync.NewCond(mu), laterRoom: sync.NewCond(mu)}
}

func (t *topic) push(it *item) {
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

// take waits for a due message, and leases it. It returns nil once stopped.
func (q *Queue) take(t *topic, stopped func() bool) *lease {
	t.mu.Lock()
	defer t.mu.Unlock()
	for !stopped() {
		if front := t.ready.Front(); front != nil {
			t.room.Signal()
			return q.lease(t, t.ready.Remove(front).(*item), true)
		}
		t.work.Wait()
	}
	// This waiter may have been the one woken for a message.
	t.work.Signal()
	return nil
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
func (h byDue) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *byDue) Push(x any)        { *h = append(*h, x.(*item)) }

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
