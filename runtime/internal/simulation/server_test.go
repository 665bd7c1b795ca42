package simulation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// This file is the server: the memory store has its records, transactions, dead letters and
// replies. The other messages are rows here, so that the scheduler chooses each delivery.

var (
	errRefused    = driver.NotSent(errors.New("refused"))
	errUnanswered = errors.New("no answer")
)

type row struct {
	topic       string
	msg         *message.Message
	due         time.Time
	redelivered bool
	// lease is its delivery's, and locked says that a commit is removing it.
	lease  *lease
	locked bool
	// flagged says that it was cancelled, and could not be moved.
	flagged bool
	// seq is its number, and token that of flow control's last lease. Another transaction has it until lockedUntil.
	seq, token  int64
	lockedUntil time.Time
}

type lease struct {
	row   *row
	feed  *feed
	end   context.CancelFunc
	since time.Time
	driver.Cancellation
	driver.Counted
	told bool
}

type leaseKey struct{}

// feed is one subscription.
type feed struct {
	driver.SubscribeOptions
	link      *link
	ctx       context.Context
	topic     string
	out       chan *message.Message
	unsettled int
}

// link is a process's connection to the server, as its backend or its store.
type link struct {
	*process
	isStore bool
}

func (l *link) AsyncDriver() driver.Driver { return l.Driver() }
func (l *link) AsyncStore() driver.Store   { return l }
func (l *link) ID() string                 { return l.world.memory.Store().ID() }
func (*link) Close() error                 { return nil }

func (l *link) Driver() driver.Driver {
	d := l.world.memory.Driver()
	d.Durable, d.Store, d.NackLooksLikeCrash = true, nil, !l.isStore
	if l.isPair() {
		d.Leases, d.NackLooksLikeCrash = false, false
	}
	if l.isStore {
		d.Store = l
		d.Tallies = tallies{l}
		d.Backlog = backlog{l}
		d.Flow = flowStore{l}
		d.DeadLetters = deadRows{d.DeadLetters, l}
	} else if l.world.wiring == brokerAndStore {
		d.DeadLetters = nil
	}
	return d
}

func (l *link) isPair() bool { return l.world.pair && !l.isStore }

// call runs effect as its gate says.
func (l *link) call(ctx context.Context, label string, effect func() error) error {
	f := l.wait(ctx, true, "%s", label)
	if f == refused {
		l.world.mu.Lock()
		defer l.world.mu.Unlock()
		if l.dead {
			return driver.NotSent(driver.ErrClosed)
		}
		return errRefused
	}
	if err := effect(); f == none {
		return err
	}
	return errUnanswered
}

func (l *link) Publish(topic string, msgs ...*message.Message) error {
	return l.Commit(msgs[0].Context(), driver.Write{
		Put: []driver.Envelope{{Topic: topic, Message: msgs[0], Wait: time.Until(wire.DueTime(msgs[0].Metadata))}},
	})
}

// isControl reports a record that has no bearing on any command's fate.
func isControl(key string) bool {
	return key == wire.ControlKey(queue) || strings.HasPrefix(key, wire.WorkersPrefix(queue)) ||
		strings.HasPrefix(key, wire.ActivityPrefix(queue))
}

func (l *link) Commit(ctx context.Context, b driver.Write) error {
	w := l.world
	if len(b.Set) > 0 && isControl(b.Set[0].Key) {
		return w.memory.Store().Commit(ctx, b)
	}
	label := "write"
	w.number(b)
	for _, e := range b.Put {
		label += " " + e.Topic + ":" + describe(e.Message)
	}
	for _, r := range b.Set {
		label += " " + r.Key
	}
	stored := false
	err := l.call(ctx, label, func() error {
		err := w.commit(ctx, b)
		stored = err == nil
		return err
	})
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, e := range b.Put {
		if err != nil {
			w.model.writeFailed(e.Message, stored && b.Ack == nil && len(b.Set) == 0 && driver.TxFrom(ctx) == nil)
		}
	}
	return err
}

func (w *world) commit(ctx context.Context, b driver.Write) error {
	if b.Ack == nil {
		return w.memory.Store().Commit(ctx, b)
	}
	held := b.Ack.Value(leaseKey{}).(*lease)
	w.mu.Lock()
	ours := held.row.lease == held && slices.Contains(w.rows, held.row) || w.sabotage == ignoresLeases
	held.row.locked = held.row.locked || ours
	w.mu.Unlock()
	if !ours {
		return driver.NotSent(driver.ErrLeaseLost)
	}
	b.Ack = nil
	if len(b.Put) > 0 && b.Put[0].Successor {
		w.mu.Lock()
		w.places[b.Put[0].Message] = row{seq: held.row.seq, due: time.Now()}
		w.mu.Unlock()
	}
	err := w.memory.Store().Commit(ctx, b)
	w.mu.Lock()
	defer w.mu.Unlock()
	if held.row.locked = false; err != nil {
		return err
	}
	w.tally(held)
	w.remove(held.row)
	if len(b.Put) > 0 && b.Put[0].Successor && w.sabotage != dropsFlags {
		for _, r := range w.rows {
			r.flagged = r.flagged || held.row.flagged && r.msg.UUID == held.row.msg.UUID && !wire.IsDead(r.topic)
		}
	}
	return nil
}

// enqueue takes each message that has committed.
func (w *world) enqueue(e driver.Envelope) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.sabotage == losesRetries && e.Message.Metadata[wire.Attempt] == "3" {
		return nil
	}
	w.model.stored(e.Topic, e.Message)
	if isTick(e.Message) {
		w.storedTick(e.Message)
	}
	if wire.IsDead(e.Topic) && e.Message.Metadata[wire.Row] == "" {
		return w.memory.Publish(e.Topic, e.Message.Copy())
	}
	if w.sabotage != dropsWakes || !isWake(e.Message) {
		w.insert(e)
	}
	return nil
}

// number gives a write's rows their numbers and times, as a database does before the commit.
// So a lower one may commit late.
func (w *world) number(b driver.Write) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, e := range b.Put {
		// Deliveries of one round draw their callbacks' tracking numbers in no order.
		msg := e.Message
		if strings.HasSuffix(msg.Metadata[wire.Command], wire.OutcomeSuffix) && !strings.HasPrefix(msg.UUID, "#") {
			c := w.model.commands[numberOf(msg)]
			c.callbacks++
			msg.UUID = fmt.Sprintf("#%d.%d", c.n, c.callbacks)
		}
		if wire.IsUnderFlow(e.Topic) && b.Ack == nil {
			w.places[e.Message] = row{seq: w.nextSeq(), due: time.Now()}
		}
	}
}

func (w *world) nextSeq() int64 {
	w.lastSeq++
	return w.lastSeq
}

func (w *world) insert(e driver.Envelope) {
	r, numbered := w.places[e.Message]
	if !numbered {
		r = row{seq: w.nextSeq(), due: time.Now()}
	}
	r.topic, r.msg, r.due = e.Topic, e.Message.Copy(), r.due.Add(max(0, e.Wait))
	if w.rows = append(w.rows, &r); wire.IsFlow(e.Topic) {
		w.flowChanged()
	}
}

func (w *world) remove(r *row) {
	w.rows = slices.DeleteFunc(w.rows, func(other *row) bool { return other == r })
}

func (l *link) Get(ctx context.Context, key string) (r driver.Record, err error) {
	get := func() (err error) {
		r, err = l.world.memory.Store().Get(ctx, key)
		if l.world.sabotage == endsTriesEarly && strings.Contains(key, "/lease/") {
			r.Value = wire.Marshal(&wire.Lease{Ended: true})
		}
		return err
	}
	if isControl(key) {
		err = get()
	} else {
		err = l.call(ctx, "read "+key, get)
	}
	return r, err
}

func (l *link) Scan(ctx context.Context, prefix string) ([]driver.Record, error) {
	return l.world.memory.Store().Scan(ctx, prefix)
}

func (l *link) Swap(ctx context.Context, r driver.Record, over int64) error {
	return l.call(ctx, "swap "+r.Key, func() error { return l.world.memory.Store().Swap(ctx, r, over) })
}

func (l *link) Await(ctx context.Context, key string, version int64) (driver.Record, error) {
	return l.world.memory.Store().Await(ctx, key, version)
}

func (l *link) Lock(ctx context.Context, r driver.Record) error {
	if l.world.sabotage == forgetsDoneRecords {
		return nil
	}
	return l.call(ctx, "lock "+r.Key, func() error { return l.world.memory.Store().Lock(ctx, r) })
}

func (l *link) Begin(ctx context.Context) (*driver.Tx, error) {
	tx, err := l.world.memory.Store().Begin(ctx)
	commit, about := tx.Commit, tryIn(ctx)
	tx.Commit = func(ctx context.Context) error {
		return l.call(ctx, "commit "+about, func() error { return commit(ctx) })
	}
	l.world.mu.Lock()
	defer l.world.mu.Unlock()
	l.rollbacks = append(l.rollbacks, tx.Rollback)
	return tx, err
}

func (l *link) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	f := &feed{SubscribeOptions: driver.SubscribeOptionsFrom(ctx), link: l, ctx: ctx, topic: topic}
	f.out = make(chan *message.Message, f.Prefetch)
	l.world.mu.Lock()
	defer l.world.mu.Unlock()
	l.world.feeds = append(l.world.feeds, f)
	return f.out, nil
}

// deliverable returns a move for each feed that has room, and a message that is due.
func (w *world) deliverable() (moves []func()) {
	for _, f := range w.feeds {
		at := slices.IndexFunc(w.rows, func(r *row) bool {
			return r.topic == f.topic && r.lease == nil && !r.locked && !r.due.After(time.Now())
		})
		if at >= 0 && f.unsettled < f.Prefetch && !driver.Closed(f.Stop) && !time.Now().Before(w.downUntil) {
			moves = append(moves, func() { w.deliver(f, w.rows[at]) })
		}
	}
	return moves
}

func (w *world) lease(f *feed, r *row) (*lease, *message.Message) {
	ctx, end := context.WithCancel(context.Background())
	held, msg := &lease{row: r, feed: f, end: end, since: time.Now()}, r.msg.Copy()
	ctx = context.WithValue(context.WithValue(ctx, leaseKey{}, held), driver.CancellableKey{}, held)
	msg.SetContext(context.WithValue(ctx, driver.CountedKey{}, &held.Counted))
	if r.redelivered && !f.link.isPair() {
		msg.Metadata[wire.Redelivered] = "true"
	}
	if r.flagged {
		msg.Metadata[wire.Cancelled] = "true"
	}
	r.lease, w.leases = held, append(w.leases, held)
	return held, msg
}

func (w *world) deliver(f *feed, r *row) {
	held, msg := w.lease(f, r)
	f.unsettled++
	w.log("%s gets %s:%s", f.link.name, r.topic, describe(msg))
	f.out <- msg
	w.goroutines.Go(func() {
		acked := driver.Await(f.ctx, msg)
		lost := f.link.wait(f.ctx, true, "ack=%t %s:%s", acked, r.topic, describe(r.msg)) != none
		w.mu.Lock()
		defer w.mu.Unlock()
		f.unsettled--
		switch {
		case r.lease != held:
		case lost:
			w.takeBack(held, "")
		case acked:
			if slices.Contains(w.rows, r) {
				w.tally(held)
			}
			w.remove(r)
		default:
			r.redelivered = !f.link.isStore
		}
		w.endLease(held)
	})
}

// takeBack ends a lease as a crash does. It logs why, unless that is empty.
func (w *world) takeBack(held *lease, why string) {
	if why != "" {
		w.log("%s: %s", why, describe(held.row.msg))
	}
	if slices.Contains(w.rows, held.row) && !wire.IsDead(held.row.topic) {
		held.row.redelivered = true
		w.model.interrupted(held.row.msg)
	}
	w.endLease(held)
}

func (w *world) endLease(held *lease) {
	held.end()
	if held.row.lease == held {
		held.row.lease = nil
	}
	w.leases = slices.DeleteFunc(w.leases, func(other *lease) bool { return other == held })
}

// endFeeds closes the subscriptions that are over, and reports whether there were any.
func (w *world) endFeeds() bool {
	before := len(w.feeds)
	w.feeds = slices.DeleteFunc(w.feeds, func(f *feed) bool {
		over := f.link.dead || f.ctx.Err() != nil || driver.Closed(f.Stop) && f.unsettled == 0
		if over {
			close(f.out)
		}
		return over
	})
	return len(w.feeds) < before
}
