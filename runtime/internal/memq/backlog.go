package memq

import (
	"bytes"
	"cmp"
	"container/heap"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

type backlog struct{ *Queue }

// matches returns f's messages in the order of their first sends.
// One that is in no consumer's hands has a lease that is not in its topic.
func (b backlog) matches(f driver.Filter) (found []*lease) {
	for _, t := range b.topicsOf(f) {
		offer := func(it *item, l *lease) {
			running := l != nil && l.running
			if (f.ID == "" || f.ID == it.id) && (running || !it.cancelled || f.WithCancelled) &&
				f.Has(it.message(), running) {
				found = append(found, cmp.Or(l, &lease{topic: t, item: it, at: -1}))
			}
		}
		for e := t.ready.Front(); e != nil; e = e.Next() {
			offer(e.Value.(*item), nil)
		}
		for _, it := range t.delayed {
			offer(it, nil)
		}
		for _, l := range t.leases {
			offer(l.item, l)
		}
	}
	slices.SortFunc(found, func(a, b *lease) int { return cmp.Compare(a.item.sequence, b.item.sequence) })
	return found
}

func (b backlog) Count(_ context.Context, f driver.Filter) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return min(len(b.matches(f)), cmp.Or(f.UpTo, math.MaxInt)), context.Cause(b.life)
}

func (b backlog) List(
	_ context.Context, f driver.Filter, after string, limit int,
) (page []driver.Unfinished, err error) {
	last, err := strconv.ParseUint(cmp.Or(after, "0"), 10, 64)
	if err != nil {
		return nil, driver.ErrBadCursor
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	found := b.matches(f)
	if f.Backward {
		slices.Reverse(found)
	}
	for _, l := range found {
		if (after == "" || l.item.sequence != last && (l.item.sequence < last) == f.Backward) && len(page) < limit {
			page = append(page, l.unfinished(nil))
		}
	}
	return page, context.Cause(b.life)
}

func (b backlog) Find(ctx context.Context, id string) (found []driver.Unfinished, err error) {
	tx, err := b.store.join(ctx)
	if tx != nil {
		b.store.mu.Lock()
		defer b.store.mu.Unlock()
		for _, e := range tx.envelopes {
			if e.Message.UUID == id {
				found = append(found, driver.Unfinished{
					Entry: driver.Entry{Message: e.Message.Copy()},
					Topic: e.Topic,
					Due:   b.now().Add(e.Wait),
				})
			}
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, l := range b.matches(driver.Filter{Match: driver.Match{ID: id}}) {
		found = append(found, l.unfinished(tx))
	}
	return found, err
}

// unfinished returns the item as a transaction, which may be nil, sees it.
func (l *lease) unfinished(tx *transaction) driver.Unfinished {
	it, msg := l.item, l.item.message()
	if msg.Payload = bytes.Clone(msg.Payload); it.cancelled || tx != nil && l.cancelling == tx {
		msg.Metadata[wire.Cancelled] = "true"
	}
	return driver.Unfinished{
		Entry:  driver.Entry{Cursor: fmt.Sprint(it.sequence), Message: msg},
		Topic:  l.topic.name,
		Seq:    int64(it.sequence),
		Leased: l.running,
		Due:    it.due,
	}
}

func (b backlog) NextTopic(_ context.Context, after string) (next string, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.nextTopic(after), context.Cause(b.life)
}

func (q *Queue) nextTopic(after string) (next string) {
	for name, t := range q.topics {
		if name > after && (next == "" || name < next) && (t.peek() != nil || len(t.leases) > 0) {
			next = name
		}
	}
	return next
}

func (b backlog) Cancel(ctx context.Context, filters ...driver.Filter) (total int, err error) {
	for i := 0; err == nil && i < len(filters); i++ {
		var n int
		n, err = b.cancel(ctx, filters[i])
		total += n
	}
	return total, err
}

func (b backlog) cancel(ctx context.Context, f driver.Filter) (int, error) {
	to := f.CancelledTopic()
	return b.change(ctx, f, change{
		staged:  func(e *driver.Envelope) { e.Topic, e.Wait = to, 0 },
		waiting: func(l *lease) { l.end(nil, nil); b.putCancelled(to, l.item) },
		leased: func(l *lease) {
			if l.at >= 0 {
				b.cancelNow(l, to)
				return
			}
			// It has come back, or ended, since the transaction found it.
			for _, back := range b.matches(driver.Filter{Topic: f.Topic, Match: driver.Match{ID: l.item.id}}) {
				if back.item.sequence == l.item.sequence {
					b.cancelNow(back, to)
				}
			}
		},
	})
}

func (b backlog) cancelNow(l *lease, to string) {
	if l.at >= 0 {
		l.item.cancelled = true
		l.Cancel()
		return
	}
	l.topic.remove(map[*item]bool{l.item: true})
	b.putCancelled(to, l.item)
}

func (q *Queue) putCancelled(topic string, it *item) {
	it.cancelled, it.due = false, time.Time{}
	q.topic(topic).push(it)
}

func (b backlog) Reschedule(ctx context.Context, f driver.Filter, due time.Time) (int, error) {
	return b.change(ctx, f, change{
		staged: func(e *driver.Envelope) {
			e.Message, e.Wait = e.Message.Copy(), due.Sub(b.now())
			wire.SetTime(e.Message.Metadata, wire.Due, due)
			if wire.IsFlow(e.Topic) {
				e.Wait = 0
			}
		},
		waiting: func(l *lease) {
			msg := l.item.message()
			wire.SetTime(msg.Metadata, wire.Due, due)
			if l.topic.isFlow {
				l.end(b.topic(wire.InboxTopic(wire.WorkTopic(l.topic.name))), newItem(msg, b.now()))
			} else {
				l.end(l.topic, newItem(msg, due))
			}
		},
		skip: func(it *item) bool {
			was := it.due
			if it.topic.isFlow {
				was = wire.DueTime(it.message().Metadata)
			}
			return !due.After(b.now()) && !was.After(b.now())
		},
	})
}

// change is what to do with each kind of match: one that the transaction itself has sent, one that
// waits, and one that another has.
type change struct {
	staged          func(*driver.Envelope)
	waiting, leased func(*lease)
	// skip reports an item that waits, and counts, but needs no change.
	skip func(*item) bool
}

// change keeps the matches that wait from consumers until the transaction ends, as a database's locks would.
func (b backlog) change(ctx context.Context, f driver.Filter, c change) (n int, err error) {
	s := b.store
	tx, err := s.join(ctx)
	if err != nil {
		return 0, err
	}
	if tx == nil {
		tx = newTransaction()
		defer func() { err = s.end(tx, true) }()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if driver.Closed(tx.ended) {
		return 0, errTxEnded
	}
	for i := range tx.envelopes {
		if e := &tx.envelopes[i]; f.HasTopic(e.Topic) && f.Has(e.Message, false) {
			c.staged(e)
			n++
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	var waiting, leased []*lease
	taken, from := map[*item]bool{}, map[*topic]bool{}
	for _, l := range b.matches(f) {
		switch {
		case l.at >= 0 && (c.leased == nil || l.item.cancelled || l.cancelling == tx || l.running && f.Target != ""):
			continue
		case l.at >= 0:
			leased = append(leased, l)
		case c.skip == nil || !c.skip(l.item):
			if l = b.lease(l.topic, l.item, false); c.leased != nil {
				l.cancelling = tx
			}
			waiting, taken[l.item], from[l.topic] = append(waiting, l), true, true
		}
		n++
	}
	for t := range from {
		t.remove(taken)
	}
	tx.endings = append(tx.endings, func(commit bool) {
		for _, l := range waiting {
			if commit {
				c.waiting(l)
			} else {
				l.end(l.topic, l.item)
			}
		}
		for i := 0; commit && i < len(leased); i++ {
			c.leased(leased[i])
		}
	})
	return n, nil
}

// remove takes items out of the topic's queues.
func (t *topic) remove(items map[*item]bool) {
	for e := t.ready.Front(); e != nil; {
		next := e.Next()
		if items[e.Value.(*item)] {
			t.ready.Remove(e)
		}
		e = next
	}
	t.delayed = slices.DeleteFunc(t.delayed, func(it *item) bool { return items[it] })
	for i, it := range t.delayed {
		it.at = i
	}
	heap.Init(&t.delayed)
	t.queue.tidy(t)
	t.room.Broadcast()
	t.laterRoom.Broadcast()
}
