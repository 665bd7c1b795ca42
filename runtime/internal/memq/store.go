package memq

import (
	"context"
	"errors"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Store is a queue's topics, with records beside them.
type Store struct {
	// Enqueue, if it is set, takes each message of a write after the commit, which then queues none itself.
	Enqueue func(driver.Envelope) error
	// Updated is told of each successor that takes its message's place instead. It may not call the store.
	Updated func(driver.Envelope)

	queue *Queue
	id    string

	mu      sync.Mutex
	records map[string]record
	// sweepAt is the number of records at which the expired ones are next dropped.
	sweepAt int
	// locks has the transaction that has written each key, and has not ended.
	locks map[string]*transaction
	// watches has a signal for the next change of each key that somebody awaits.
	watches map[string]*watch
}

type record struct {
	driver.Record
	expires time.Time
}

type watch struct {
	changed chan struct{}
	waiters int
}

// transaction keeps its writes until it commits. It is guarded by its store's mutex.
type transaction struct {
	records   map[string]driver.Record
	envelopes []driver.Envelope
	// ack is the context of the delivery that the commit acks, or nil.
	ack context.Context
	// endings are called last, with the store and the queue locked.
	endings []func(commit bool)
	ended   chan struct{}
}

var errTxEnded = errors.New("the context's transaction has ended")

func newStore(q *Queue) *Store {
	s := &Store{
		queue:   q,
		id:      wire.NewID(),
		records: map[string]record{},
		locks:   map[string]*transaction{},
		watches: map[string]*watch{},
	}
	s.Updated = func(driver.Envelope) {}
	return s
}

// ID implements [driver.Store].
func (s *Store) ID() string { return s.id }

// Driver implements [driver.Store].
func (s *Store) Driver() driver.Driver { return s.queue.Driver() }

// Subscribe implements [driver.Store].
func (s *Store) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	return s.queue.Subscribe(ctx, topic)
}

// Begin implements [driver.Store].
func (s *Store) Begin(context.Context) (*driver.Tx, error) {
	tx := newTransaction()
	return &driver.Tx{
		Handle:   tx,
		Owner:    s,
		Commit:   func(context.Context) error { return s.end(tx, true) },
		Rollback: func() { _ = s.end(tx, false) },
	}, context.Cause(s.queue.life)
}

// InTx implements [driver.Store]. A savepoint undoes what was written, and nothing that was cancelled or rescheduled.
func (s *Store) InTx(ctx context.Context, fn func(context.Context) error) error {
	outer, err := s.join(ctx)
	if err != nil {
		return err
	}
	if outer == nil {
		tx, _ := s.Begin(ctx)
		defer tx.Rollback()
		if err := fn(driver.WithTx(ctx, tx)); err != nil {
			return err
		}
		return tx.Commit(ctx)
	}
	s.mu.Lock()
	records, envelopes := maps.Clone(outer.records), len(outer.envelopes)
	s.mu.Unlock()
	if err = fn(ctx); err != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		maps.DeleteFunc(s.locks, func(key string, holder *transaction) bool {
			return holder == outer && records[key].Version == 0
		})
		outer.records, outer.envelopes = records, outer.envelopes[:envelopes]
	}
	return err
}

func newTransaction() *transaction {
	return &transaction{records: map[string]driver.Record{}, ended: make(chan struct{})}
}

// join returns the context's transaction, or nil.
func (s *Store) join(ctx context.Context) (*transaction, error) {
	switch tx := driver.TxFrom(ctx); {
	case tx == nil:
		return nil, context.Cause(s.queue.life)
	case tx.Owner != s:
		return nil, driver.ErrForeignTx
	default:
		return tx.Handle.(*transaction), context.Cause(s.queue.life)
	}
}

// Commit implements [driver.Store].
func (s *Store) Commit(ctx context.Context, b driver.Write) error {
	tx, err := s.join(ctx)
	switch {
	case err != nil || b.Ack == nil:
	case tx != nil:
		err = driver.ErrAckInTx
	case b.Ack.Err() != nil:
		err = driver.ErrLeaseLost
	}
	for i := 0; err == nil && i < len(b.Put); i++ {
		err = s.awaitRoom(ctx, b.Put[i])
	}
	switch {
	case err != nil:
	case tx != nil:
		err = s.write(ctx, tx, b)
	default:
		tx = newTransaction()
		if err = s.write(ctx, tx, b); err == nil {
			tx.ack = b.Ack
			return s.end(tx, true)
		}
		_ = s.end(tx, false)
	}
	if err != nil {
		return driver.NotSent(err)
	}
	return nil
}

// Lock implements [driver.Store].
func (s *Store) Lock(ctx context.Context, r driver.Record) error {
	tx, err := s.join(ctx)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if holder := s.locks[r.Key]; holder != nil && holder != tx {
		return &driver.LockedError{Holder: "another transaction of this process"}
	}
	return s.stage(tx, r)
}

// stage sets a record that no other transaction has.
func (s *Store) stage(tx *transaction, r driver.Record) error {
	switch {
	case driver.Closed(tx.ended):
		return errTxEnded
	case s.read(tx, r.Key).Version >= r.Version:
		return driver.ErrConflict
	}
	s.locks[r.Key], tx.records[r.Key] = tx, r
	return nil
}

func (s *Store) awaitRoom(ctx context.Context, p driver.Envelope) error {
	q := s.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	t := q.topic(p.Topic)
	// The write may not use the place that it was woken for.
	defer t.room.Signal()
	defer t.laterRoom.Signal()
	return q.awaitRoom(ctx, t, q.now().Add(p.Wait))
}

func (s *Store) write(ctx context.Context, tx *transaction, b driver.Write) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range b.Set {
		for holder := s.locks[r.Key]; holder != nil && holder != tx; holder = s.locks[r.Key] {
			if err := s.pause(ctx, holder.ended); err != nil {
				return err
			}
		}
		if err := s.stage(tx, r); err != nil {
			return err
		}
	}
	if driver.Closed(tx.ended) {
		return errTxEnded
	}
	tx.envelopes = append(tx.envelopes, b.Put...)
	return nil
}

// pause waits for signal without the lock.
func (s *Store) pause(ctx context.Context, signal <-chan struct{}) error {
	s.mu.Unlock()
	defer s.mu.Lock()
	select {
	case <-signal:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-s.queue.life.Done():
		return driver.ErrClosed
	}
}

func (s *Store) end(tx *transaction, commit bool) error {
	left, err := s.apply(tx, commit)
	for _, e := range left {
		err = errors.Join(err, s.Enqueue(e))
	}
	return err
}

// apply ends a transaction in one step, so that nobody sees a part of it.
// It returns the messages that are left for Enqueue.
func (s *Store) apply(tx *transaction, commit bool) (left []driver.Envelope, err error) {
	q := s.queue
	defer q.lockWithStore()()
	if driver.Closed(tx.ended) {
		return nil, errTxEnded
	}
	close(tx.ended)
	for key, r := range tx.records {
		delete(s.locks, key)
		if commit {
			s.set(r)
		}
	}
	if commit {
		left = q.ack(tx.ack, tx.envelopes)
	}
	if s.Enqueue == nil {
		q.putAll(left)
		left = nil
	}
	for _, ending := range tx.endings {
		ending(commit)
	}
	return left, nil
}

func (s *Store) set(r driver.Record) {
	now := s.queue.now()
	if len(s.records) >= s.sweepAt {
		maps.DeleteFunc(s.records, func(_ string, r record) bool { return !r.expires.After(now) })
		s.sweepAt = 2*len(s.records) + 1024
	}
	s.records[r.Key] = record{driver.Record{Key: r.Key, Version: r.Version, Value: r.Value}, now.Add(r.Keep)}
	if w := s.watches[r.Key]; w != nil {
		close(w.changed)
		w.changed = make(chan struct{})
	}
}

func (s *Store) read(tx *transaction, key string) driver.Record {
	if tx != nil && s.locks[key] == tx {
		return tx.records[key]
	}
	if r, ok := s.records[key]; ok && r.expires.After(s.queue.now()) {
		return r.Record
	}
	return driver.Record{Key: key}
}

// Get implements [driver.Store].
func (s *Store) Get(ctx context.Context, key string) (driver.Record, error) {
	tx, err := s.join(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.read(tx, key), err
}

// Scan implements [driver.Store].
func (s *Store) Scan(_ context.Context, prefix string) (found []driver.Record, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key := range s.records {
		if strings.HasPrefix(key, prefix) && s.read(nil, key).Version > 0 {
			found = append(found, s.read(nil, key))
		}
	}
	return found, context.Cause(s.queue.life)
}

// Swap implements [driver.Store]. Its first write fails if the record has moved on, and keeps it from doing so.
func (s *Store) Swap(ctx context.Context, r driver.Record, over int64) error {
	tx, err := s.join(ctx)
	if err != nil {
		return err
	}
	own := tx == nil
	if own {
		tx = newTransaction()
	}
	if err = s.write(ctx, tx, driver.Write{Set: []driver.Record{{Key: r.Key, Version: over + 1}}}); err == nil {
		s.mu.Lock()
		tx.records[r.Key] = r
		s.mu.Unlock()
	}
	if own {
		err = errors.Join(err, s.end(tx, err == nil))
	}
	return err
}

// Await implements [driver.Store].
func (s *Store) Await(ctx context.Context, key string, version int64) (driver.Record, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := s.watches[key]
	if w == nil {
		w = &watch{changed: make(chan struct{})}
		s.watches[key] = w
	}
	w.waiters++
	defer func() {
		w.waiters--
		if w.waiters == 0 {
			delete(s.watches, key)
		}
	}()
	for {
		if r := s.read(nil, key); r.Version > version {
			return r, nil
		}
		if err := s.pause(ctx, w.changed); err != nil {
			return driver.Record{}, err
		}
	}
}
