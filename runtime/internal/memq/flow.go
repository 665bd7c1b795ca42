package memq

import (
	"cmp"
	"container/heap"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// flow is the queue's [driver.Flow]. A flow topic has all of its items in its heap, due or not.
type flow struct{ *Queue }

// flowWatch is one call of Watch.
type flowWatch struct {
	topic   string
	changed func()
}

func (flow) Poll() time.Duration { return 0 }

func (f flow) Watch(ctx context.Context, topic string, changed func()) context.Context {
	ctx, cancel := driver.Either(ctx, f.life)
	w := &flowWatch{topic, changed}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.flowWatches[w] = struct{}{}
	context.AfterFunc(ctx, func() {
		cancel()
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.flowWatches, w)
	})
	return ctx
}

func (q *Queue) tellFlow(topic string) {
	for w := range q.flowWatches {
		if w.topic == topic {
			w.changed()
		}
	}
}

func (f flow) Read(_ context.Context, q driver.Query) (driver.Found, error) {
	defer f.lockWithStore()()
	return f.read(q)
}

func (f flow) read(q driver.Query) (driver.Found, error) {
	found := driver.Found{Now: f.now().UnixMicro()}
	for _, h := range q.Heads {
		found.Heads = append(found.Heads, f.topics[h.Topic].head(h, found.Now))
	}
	for _, seq := range q.Seqs {
		if it := f.rows[uint64(seq)]; it != nil {
			found.Rows = append(found.Rows, it.row())
		}
	}
	for _, key := range q.Keys {
		if r := f.store.read(nil, key); r.Version > 0 {
			found.Records = append(found.Records, r)
		}
	}
	if q.Page > 0 {
		// Each page would cost a look at all records, so the first has all.
		for key, r := range f.store.records {
			if key > q.After && strings.HasPrefix(key, q.Prefix) {
				found.Page = append(found.Page, r.Record)
			}
		}
		slices.SortFunc(found.Page, func(a, b driver.Record) int { return strings.Compare(a.Key, b.Key) })
	}
	if q.NextTopic != "" {
		found.NextTopic = f.nextTopic(q.NextTopic)
	}
	return found, context.Cause(f.life)
}

// head returns the first rows of a flow topic, which may be nil.
func (t *topic) head(h driver.Head, now int64) (rows []driver.Row) {
	if t == nil {
		return nil
	}
	limit, dueBy := h.Limit, h.DueBy(now)
	var first []*item
	for len(first) < limit && len(t.delayed) > 0 && t.delayed[0].due.UnixMicro() <= dueBy {
		first = append(first, heap.Pop(&t.delayed).(*item))
	}
	for _, it := range first {
		heap.Push(&t.delayed, it)
	}
	for _, l := range t.leases {
		if !l.running && !h.Unlocked && l.item.due.UnixMicro() <= dueBy {
			first = append(first, l.item)
		}
	}
	slices.SortFunc(first, earlier)
	for _, it := range first[:min(limit, len(first))] {
		rows = append(rows, it.row())
	}
	return rows
}

func (it *item) row() driver.Row {
	r := driver.Row{
		Seq:       int64(it.sequence),
		Topic:     it.topic.name,
		Due:       it.due.UnixMicro(),
		Cancelled: it.cancelled,
		ID:        it.id,
		Metadata:  it.decode(message.Metadata{}),
	}
	if l := it.lease; l != nil && l.running {
		r.Token, r.Leased = l.token, true
	}
	return r
}

func (f flow) Rearrange(
	_ context.Context, _ string, decide func(func(driver.Query) (driver.Found, error)) (driver.Changes, error),
) (claims []driver.Claim, err error) {
	defer f.lockWithStore()()
	c, err := decide(f.read)
	if err = cmp.Or(err, f.checkUnlocked(c)); err != nil {
		return nil, err
	}
	for _, r := range c.Deletes {
		if l := f.rows[uint64(r.Seq)].lease; l != nil {
			l.tally()
		}
		f.forget(f.takeOut(r))
	}
	for _, m := range c.Moves {
		it := f.takeOut(m.Row)
		if m.Rewrite {
			it.metadata = encode(m.Row.Metadata)
		}
		if m.Claim {
			claims = append(claims, f.claim(it, f.topic(m.To)))
		} else {
			it.due, it.cancelled = time.UnixMicro(m.Due), it.cancelled && !wire.IsCancelled(m.To)
			f.topic(m.To).push(it)
		}
	}
	f.putAll(c.Put)
	for _, r := range c.Set {
		f.store.set(r)
	}
	for _, key := range c.Unset {
		delete(f.store.records, key)
	}
	return claims, nil
}

func (f flow) checkUnlocked(c driver.Changes) error {
	var stale driver.StaleError
	check := func(r driver.Row) {
		if l := f.rows[uint64(r.Seq)].lease; l != nil && !l.running {
			stale.Seqs = append(stale.Seqs, r.Seq)
		}
	}
	for _, r := range c.Deletes {
		check(r)
	}
	for _, m := range c.Moves {
		check(m.Row)
	}
	if len(stale.Seqs) > 0 {
		return &stale
	}
	return nil
}

// takeOut returns a row's item, which is then in no topic.
func (f flow) takeOut(r driver.Row) *item {
	it := f.rows[uint64(r.Seq)]
	if it.lease != nil {
		it.lease.detach()
	} else {
		heap.Remove(&it.topic.delayed, it.at)
		f.tidy(it.topic)
	}
	return it
}

func (f flow) claim(it *item, t *topic) driver.Claim {
	f.sequence++
	l, msg := f.lease(t, it, true), it.message()
	l.token, it.topic = int64(f.sequence), t
	l.Begin(f.life)
	msg.SetContext(l)
	return driver.Claim{Message: msg, Seq: int64(it.sequence), Token: l.token, Lease: l}
}

// Held implements [driver.Lease]. No lease runs out here.
func (l *lease) Held() bool { return l.Err() == nil }

// Drop implements [driver.Lease].
func (*lease) Drop() {}

// forget is called for an item that has gone for good.
func (q *Queue) forget(it *item) {
	if q.rows[it.sequence] != nil {
		delete(q.rows, it.sequence)
		q.count(it, nil)
	}
}

// count has an item take room of another counter, or with nil of none.
func (q *Queue) count(it *item, unfinished *int) {
	if it.counted == unfinished {
		return
	}
	if it.counted != nil {
		*it.counted--
		q.flowRoom.Broadcast()
	}
	if it.counted = unfinished; unfinished != nil {
		*unfinished++
	}
}

// tidy drops the topic of a key that has nothing left.
func (q *Queue) tidy(t *topic) {
	if t.isLine && len(t.delayed)+len(t.leases) == 0 && q.topics[t.name] == t {
		delete(q.topics, t.name)
	}
}
