package simulation

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// flowStore is the server's [driver.Flow].
// Its sweep finds only the gates of rows that were deleted by hand, so that it hides no lost wake.
type flowStore struct{ *link }

// watch is one call of Watch. The scheduler chooses when it is told.
type watch struct {
	ctx     context.Context
	changed func()
	pending bool
}

// watchKey finds the topic in the context of its rounds.
type watchKey struct{}

type gateRecord struct {
	value   []byte
	expires time.Time
	// swept says that the sweep may see it.
	swept bool
}

func (flowStore) Poll() time.Duration { return 30 * time.Second }

func (s flowStore) Watch(ctx context.Context, topic string, changed func()) context.Context {
	ctx, cancel := context.WithCancel(context.WithValue(ctx, watchKey{}, topic))
	s.world.mu.Lock()
	defer s.world.mu.Unlock()
	if s.rollbacks = append(s.rollbacks, cancel); topic == queue {
		s.world.watches = append(s.world.watches, &watch{ctx: ctx, changed: changed})
	}
	return ctx
}

func (w *world) flowChanged() {
	w.watches = slices.DeleteFunc(w.watches, func(watch *watch) bool { return watch.ctx.Err() != nil })
	for _, watch := range w.watches {
		watch.pending = true
	}
}

func (w *world) watchMoves() (moves []func()) {
	for _, watch := range w.watches {
		if watch.pending && watch.ctx.Err() == nil {
			moves = append(moves, func() {
				watch.pending = false
				watch.changed()
			})
		}
	}
	return moves
}

func (s flowStore) Read(_ context.Context, q driver.Query) (driver.Found, error) {
	w := s.world
	w.mu.Lock()
	defer w.mu.Unlock()
	found := w.look(q)
	for _, r := range w.rows {
		if q.NextTopic != "" && r.topic > q.NextTopic && (found.NextTopic == "" || r.topic < found.NextTopic) {
			found.NextTopic = r.topic
		}
	}
	return found, nil
}

func (w *world) look(q driver.Query) driver.Found {
	found := driver.Found{Now: time.Now().UnixMicro()}
	rows := slices.SortedFunc(slices.Values(w.rows), func(a, b *row) int {
		return cmp.Or(cmp.Compare(a.due.UnixMicro(), b.due.UnixMicro()), cmp.Compare(a.seq, b.seq))
	})
	for _, h := range q.Heads {
		var head []driver.Row
		for _, r := range rows {
			if r.topic == h.Topic && len(head) < h.Limit && r.due.UnixMicro() <= h.DueBy(found.Now) &&
				(r.lease == nil || !h.DueOnly) && (!h.Unlocked || !r.isLocked()) {
				head = append(head, r.read())
			}
		}
		if w.sabotage == readsFromTheEnd && len(head) > 1 && h.Topic == wire.SentTopic(queue) {
			head = head[1:]
		}
		found.Heads = append(found.Heads, head)
	}
	for _, r := range rows {
		if slices.Contains(q.Seqs, r.seq) {
			found.Rows = append(found.Rows, r.read())
		}
	}
	maps.DeleteFunc(w.gateRecords, func(_ string, g gateRecord) bool { return !g.expires.After(time.Now()) })
	for _, key := range slices.Sorted(maps.Keys(w.gateRecords)) {
		g := w.gateRecords[key]
		if slices.Contains(q.Keys, key) {
			found.Records = append(found.Records, driver.Record{Key: key, Value: g.value})
		}
		if g.swept && len(found.Page) < q.Page && key > q.After {
			found.Page = append(found.Page, driver.Record{Key: key, Value: g.value})
		}
	}
	return found
}

func (r *row) isLocked() bool { return r.locked || time.Now().Before(r.lockedUntil) }

func (r *row) read() driver.Row {
	return driver.Row{
		Seq: r.seq, Token: r.token, Topic: r.topic, Due: r.due.UnixMicro(), Leased: r.lease != nil,
		Cancelled: r.flagged, ID: r.msg.UUID, Metadata: maps.Clone(r.msg.Metadata),
	}
}

func (s flowStore) Rearrange(
	ctx context.Context, _ string, decide func(func(driver.Query) (driver.Found, error)) (driver.Changes, error),
) (claims []driver.Claim, err error) {
	w := s.world
	err = s.call(ctx, fmt.Sprint("round of ", ctx.Value(watchKey{})), func() error {
		w.mu.Lock()
		defer w.mu.Unlock()
		c, err := decide(func(q driver.Query) (driver.Found, error) { return w.look(q), nil })
		if err == nil {
			claims, err = s.apply(c)
		}
		return err
	})
	for i := 0; err != nil && i < len(claims); i++ {
		claims[i].Lease.Drop()
	}
	if err != nil {
		return nil, err
	}
	return claims, nil
}

func (s flowStore) apply(c driver.Changes) (claims []driver.Claim, err error) {
	w, bySeq, stale := s.world, map[int64]*row{}, new(driver.StaleError)
	for _, r := range w.rows {
		bySeq[r.seq] = r
	}
	changed := slices.Clone(c.Deletes)
	for _, m := range c.Moves {
		changed = append(changed, m.Row)
	}
	for _, read := range changed {
		if r := bySeq[read.Seq]; r.isLocked() {
			stale.Seqs = append(stale.Seqs, r.seq)
		}
	}
	if len(stale.Seqs) > 0 {
		return nil, stale
	}
	for _, r := range c.Deletes {
		if held := bySeq[r.Seq].lease; held != nil && r.Token != 0 {
			w.tally(held)
		}
		w.remove(bySeq[r.Seq])
	}
	for _, m := range c.Moves {
		r := bySeq[m.Row.Seq]
		if r.lease != nil {
			w.endLease(r.lease)
		}
		r.topic = m.To
		r.due = time.UnixMicro(m.Due)
		r.token = 0
		r.redelivered = false
		r.flagged = r.flagged && !wire.IsCancelled(m.To)
		if m.Rewrite {
			r.msg.Metadata = maps.Clone(m.Row.Metadata)
			delete(r.msg.Metadata, wire.Redelivered)
		}
		if m.Claim {
			claims = append(claims, s.claim(r))
		}
	}
	for _, e := range c.Put {
		w.insert(e)
	}
	for _, r := range c.Set {
		w.gateRecords[r.Key] = gateRecord{r.Value, time.Now().Add(r.Keep), w.gateRecords[r.Key].swept}
	}
	for _, key := range c.Unset {
		delete(w.gateRecords, key)
	}
	if slices.ContainsFunc(c.Tell, wire.IsFlow) {
		w.flowChanged()
	}
	w.checkLines()
	return claims, nil
}

func (s flowStore) claim(r *row) driver.Claim {
	w := s.world
	held, msg := w.lease(&feed{link: s.link}, r)
	r.token, r.due = w.nextSeq(), time.Now()
	w.log("%s leases %s", s.name, describe(msg))
	return driver.Claim{Message: msg, Seq: r.seq, Token: r.token, Lease: flowLease{held, msg.Context()}}
}

type flowLease struct {
	*lease
	ctx context.Context
}

func (l flowLease) Held() bool { return l.ctx.Err() == nil }

func (l flowLease) Drop() {
	w := l.feed.link.world
	w.mu.Lock()
	defer w.mu.Unlock()
	if l.row.lease == l.lease {
		w.takeBack(l.lease, "")
	}
}

// deadRows is the dead letters that are still rows, as those of flow control are.
type deadRows struct {
	driver.DeadLetters
	*link
}

func (d deadRows) Remove(
	_ context.Context, topic string, m driver.Match, first func(*message.Message) error,
) (int, error) {
	w := d.world
	w.mu.Lock()
	defer w.mu.Unlock()
	at := slices.IndexFunc(w.rows, func(r *row) bool { return r.topic == topic && r.lease == nil && m.Has(r.msg) })
	if at < 0 {
		return 0, nil
	}
	held, msg := w.lease(&feed{link: d.link}, w.rows[at])
	w.mu.Unlock()
	err := first(msg)
	w.mu.Lock()
	w.endLease(held)
	return 1, err
}

// meddle does what others may do to a row that waits: lock it for a while, or delete it by hand.
func (w *world) meddle() {
	rows := slices.DeleteFunc(slices.Clone(w.rows), func(r *row) bool {
		return !wire.IsUnderFlow(r.topic) && r.topic != wire.AnchoredTopic(queue) || r.lease != nil || r.locked
	})
	if len(rows) == 0 {
		return
	}
	r := rows[w.random.IntN(len(rows))]
	if c := w.model.own(r.msg); w.random.IntN(3) > 0 {
		w.log("lock %s", describe(r.msg))
		r.lockedUntil = time.Now().Add(time.Second)
	} else if c != nil && !c.tracked && !c.waits {
		w.log("delete %s by hand", describe(r.msg))
		c.deletedByHand = true
		w.remove(r)
		for key, g := range w.gateRecords {
			g.swept = g.swept || slices.ContainsFunc(wire.GatesIn(r.msg.Metadata).All(),
				func(name wire.Gate) bool { return strings.HasSuffix(key, string(name)) })
			w.gateRecords[key] = g
		}
	}
}
