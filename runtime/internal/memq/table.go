package memq

import (
	"bytes"
	"cmp"
	"context"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/google/btree"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// row is a message at rest, in less room than a [message.Message] takes.
type row struct {
	driver.Row
	// metadata alternates keys and values.
	metadata []string
	payload  []byte
	batch    string
	// lease is set while it runs, and lockedBy while a transaction has changed it.
	lease    *driver.Lease
	lockedBy *transaction
	// isUnread says that it has no time of sending, as a row of another language.
	isUnread bool
	// isLater says that it was not due when it was last looked at.
	isLater bool
}

func newRow(e *driver.Envelope, now time.Time) *row {
	return &row{
		Row:      e.Row(nowFor(e, now)),
		metadata: encode(e.Message.Metadata),
		payload:  bytes.Clone(e.Message.Payload),
		batch:    e.Batch(),
		isUnread: e.Message.Metadata[wire.Sent] == "",
	}
}

// nowFor returns the time from which the envelope's wait counts, so that it is due at once, or else not early.
func nowFor(e *driver.Envelope, now time.Time) int64 {
	switch {
	case e == nil || e.Wait <= 0:
		return now.UnixMicro()
	case e.Due.IsZero():
		return now.Add(time.Microsecond - 1).UnixMicro()
	}
	return e.Due.Add(time.Microsecond-1).UnixMicro() - driver.Micros(e.Wait)
}

func encode(md message.Metadata) []string {
	list := make([]string, 0, 2*len(md))
	for key, value := range md {
		if key != wire.Redelivered {
			list = append(list, key, value)
		}
	}
	return list
}

func (r *row) message() *message.Message {
	msg := message.NewMessage(r.ID, r.payload)
	for i := 0; i < len(r.metadata); i += 2 {
		msg.Metadata[r.metadata[i]] = r.metadata[i+1]
	}
	return msg
}

// index is some rows in an order.
type index = *btree.BTreeG[*row]

func newIndex(compare func(a, b *row) int) index {
	const degree = 16
	return btree.NewG(degree, func(a, b *row) bool { return cmp.Or(compare(a, b), cmp.Compare(a.Seq, b.Seq)) < 0 })
}

// from yields an index's rows from the place of one that need not exist, for as long as they match.
func from(in index, start driver.Row, matches func(*row) bool) iter.Seq[*row] {
	return func(yield func(*row) bool) {
		if in != nil {
			in.AscendGreaterOrEqual(&row{Row: start}, func(r *row) bool { return matches(r) && yield(r) })
		}
	}
}

func byDue(a, b *row) int { return cmp.Compare(a.Due, b.Due) }

// table is the rows, with the indexes that a database has.
type table struct {
	lastSeq int64
	rows    map[int64]*row
	byID    map[string][]*row
	topics  map[string]*topic
	// members counts, by batch, the rows that are not dead.
	members                             map[string]int
	sequences, duplicates, lines, waits index
	gathered, expiring                  index
	unread                              map[*row]struct{}
	// later has the rows that are not due, and timer is set for the first of them.
	later index
	timer *time.Timer
}

func newTable() table {
	return table{
		rows:     map[int64]*row{},
		byID:     map[string][]*row{},
		topics:   map[string]*topic{},
		members:  map[string]int{},
		later:    newIndex(byDue),
		unread:   map[*row]struct{}{},
		waits:    newIndex(func(a, b *row) int { return cmp.Compare(a.WaitKey, b.WaitKey) }),
		expiring: newIndex(func(a, b *row) int { return cmp.Compare(a.Expires, b.Expires) }),
		gathered: newIndex(func(a, b *row) int {
			return cmp.Or(cmp.Compare(a.Gather, b.Gather), cmp.Compare(a.StartAt, b.StartAt))
		}),
		duplicates: newIndex(func(a, b *row) int { return cmp.Compare(a.Unique, b.Unique) }),
		sequences: newIndex(func(a, b *row) int {
			return cmp.Or(cmp.Compare(a.Order, b.Order), cmp.Compare(a.Turn, b.Turn))
		}),
		lines: newIndex(func(a, b *row) int {
			return cmp.Or(cmp.Compare(a.Line, b.Line), cmp.Compare(a.Topic, b.Topic),
				cmp.Compare(a.Priority, b.Priority), cmp.Compare(a.Since, b.Since))
		}),
	}
}

// topic is the rows of one queue.
type topic struct {
	// states has those that do not run.
	states  [driver.Dead + 1]index
	running map[*row]struct{}
	// waiting and delayed count the unfinished ones that do not run.
	waiting, delayed int
	watchers         []*watcher
}

type watcher struct {
	states []driver.State
	tell   func(driver.Notice)
}

func (s *Store) topic(name string) *topic {
	t := s.topics[name]
	if t == nil {
		t = &topic{running: map[*row]struct{}{}}
		s.topics[name] = t
	}
	return t
}

// all yields the rows of a topic, which may be nil.
func (t *topic) all() iter.Seq[*row] {
	return func(yield func(*row) bool) {
		if t == nil {
			return
		}
		for r := range t.running {
			if !yield(r) {
				return
			}
		}
		for _, state := range t.states {
			for r := range from(state, driver.Row{Due: math.MinInt64}, func(*row) bool { return true }) {
				if !yield(r) {
					return
				}
			}
		}
	}
}

func (t *topic) count(r *row, by int) {
	switch {
	case !r.State.IsUnfinished():
	case r.isLater:
		t.delayed += by
	default:
		t.waiting += by
	}
}

func (t *topic) tell(r *row) {
	for _, w := range t.watchers {
		if slices.Contains(w.states, r.State) {
			w.tell(driver.Notice{Topic: r.Topic, State: r.State, Due: r.Due})
		}
	}
}

// Watch implements [driver.Store].
func (s *Store) Watch(
	name string, states []driver.State, tell func(driver.Notice),
) (alive context.Context, done func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := context.Cause(s.life); err != nil {
		return nil, nil, err
	}
	t, own := s.topic(name), &watcher{states, tell}
	t.watchers = append(t.watchers, own)
	s.goroutines.Add(1)
	return s.life, func() {
		defer s.goroutines.Done()
		s.mu.Lock()
		defer s.mu.Unlock()
		t.watchers = slices.DeleteFunc(t.watchers, func(w *watcher) bool { return w == own })
	}, nil
}

func (s *Store) insert(r *row) {
	s.lastSeq++
	r.Seq = s.lastSeq
	s.rows[r.Seq] = r
	s.byID[r.ID] = append(s.byID[r.ID], r)
	s.link(r)
}

func (s *Store) remove(r *row) {
	s.unlink(r)
	delete(s.rows, r.Seq)
	s.unname(r)
	s.signal(subject{id: r.ID})
}

func (s *Store) unname(r *row) {
	s.byID[r.ID] = slices.DeleteFunc(s.byID[r.ID], func(other *row) bool { return other == r })
	if len(s.byID[r.ID]) == 0 {
		delete(s.byID, r.ID)
	}
}

// update changes a row, and gives it a lease or with nil none. A flagged row that comes to wait is cancelled.
func (s *Store) update(r *row, to driver.Row, md message.Metadata, lease *driver.Lease) {
	s.unlink(r)
	if to.ID != r.ID {
		s.unname(r)
		s.byID[to.ID] = append(s.byID[to.ID], r)
	}
	to.Flagged = r.Flagged && to.State.IsUnfinished() && !to.Cancelling
	to.Running = lease != nil
	to.Locked = false
	if to.Flagged && to.Token == 0 && to.State != driver.InBroker {
		to = to.CancelledAt(s.micros())
		to.Flagged = false
	}
	r.Row = to
	r.lease = lease
	if md != nil {
		r.metadata = encode(md)
		r.isUnread = md[wire.Sent] == ""
	}
	s.link(r)
	if !r.State.IsUnfinished() {
		s.signal(subject{id: r.ID})
	}
}

// keyIndexes calls visit for each index of keys that has a row.
func (s *Store) keyIndexes(r *row, visit func(index, *row) (*row, bool)) {
	if r.Order != "" {
		visit(s.sequences, r)
	}
	if r.Unique != "" {
		visit(s.duplicates, r)
	}
	if r.Gather != "" {
		visit(s.gathered, r)
	}
	if r.Expires > 0 {
		visit(s.expiring, r)
	}
	if r.Line != "" {
		visit(s.lines, r)
	}
	if r.WaitKey != "" {
		visit(s.waits, r)
	}
}

func (s *Store) link(r *row) {
	s.keyIndexes(r, index.ReplaceOrInsert)
	if r.isUnread {
		s.unread[r] = struct{}{}
	}
	if r.batch != "" && r.State != driver.Dead {
		s.members[r.batch]++
	}
	t := s.topic(r.Topic)
	if r.Running {
		t.running[r] = struct{}{}
		return
	}
	if t.states[r.State] == nil {
		t.states[r.State] = newIndex(byDue)
	}
	t.states[r.State].ReplaceOrInsert(r)
	r.isLater = r.Due > s.micros()
	t.count(r, +1)
	if !r.isLater {
		t.tell(r)
		return
	}
	s.later.ReplaceOrInsert(r)
	if first, _ := s.later.Min(); first == r {
		s.promote()
	}
}

func (s *Store) unlink(r *row) {
	s.keyIndexes(r, index.Delete)
	if r.isUnread {
		delete(s.unread, r)
	}
	if r.batch != "" && r.State != driver.Dead {
		s.members[r.batch]--
		if s.members[r.batch] == 0 {
			delete(s.members, r.batch)
		}
	}
	t := s.topics[r.Topic]
	if r.Running {
		delete(t.running, r)
		return
	}
	t.states[r.State].Delete(r)
	if r.isLater {
		s.later.Delete(r)
	}
	if max(t.waiting, t.delayed) >= s.capacity {
		s.room.Broadcast()
	}
	t.count(r, -1)
}

// promote tells of the rows that have fallen due, and sets the timer for the next.
func (s *Store) promote() {
	now := s.now()
	r, more := s.later.Min()
	for ; more && r.Due <= now.UnixMicro(); r, more = s.later.Min() {
		s.later.Delete(r)
		t := s.topics[r.Topic]
		t.count(r, -1)
		r.isLater = false
		t.count(r, +1)
		t.tell(r)
		s.room.Broadcast()
	}
	if s.timer != nil {
		s.timer.Stop()
	}
	if more && s.life.Err() == nil {
		s.timer = time.AfterFunc(time.UnixMicro(r.Due).Sub(now), func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.promote()
		})
	}
}
