package memq

import (
	"context"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// sweepStep is how many entries a map may gain, at the least, before its expired ones are dropped.
const sweepStep = 1024

type records struct {
	byKey map[string]record
	// sweepAt is the number of records at which the expired ones are next dropped.
	sweepAt int
	// locks has the transaction that has written each key, and has not ended.
	locks map[string]*transaction
}

type record struct {
	driver.Record
	expires time.Time
}

// subject is a record's key, or a command's ID.
type subject struct{ key, id string }

type watch struct {
	changed chan struct{}
	waiters int
}

func (s *Store) signal(of subject) {
	if w := s.awaited[of]; w != nil {
		close(w.changed)
		w.changed = make(chan struct{})
	}
}

// awaitUntil asks done after each change of a subject.
func (s *Store) awaitUntil(ctx context.Context, of subject, done func() bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := s.awaited[of]
	if w == nil {
		w = &watch{changed: make(chan struct{})}
		s.awaited[of] = w
	}
	w.waiters++
	defer func() {
		w.waiters--
		if w.waiters == 0 {
			delete(s.awaited, of)
		}
	}()
	for !done() {
		if err := s.pause(ctx, w.changed); err != nil {
			return err
		}
	}
	return nil
}

// pause waits for signal without the mutex.
func (s *Store) pause(ctx context.Context, signal <-chan struct{}) error {
	s.mu.Unlock()
	defer s.mu.Lock()
	select {
	case <-signal:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-s.life.Done():
		return driver.ErrClosed
	}
}

// awaitRecords waits until no other transaction has any of a write's records, and then checks their versions.
func (s *Store) awaitRecords(ctx context.Context, tx *transaction, w driver.Write) error {
	for i := 0; i < len(w.Set); i++ {
		holder := s.records.locks[w.Set[i].Key]
		if holder == nil || holder == tx {
			continue
		}
		if w.Impatient {
			return driver.ErrLocked
		}
		if err := s.pause(ctx, holder.ended); err != nil {
			return err
		}
		i = -1
	}
	if slices.ContainsFunc(w.Set, func(r driver.Record) bool { return s.read(tx, r.Key).Version >= r.Version }) {
		return driver.ErrConflict
	}
	return nil
}

func (s *Store) set(r driver.Record) {
	now, all := s.now(), &s.records
	if len(all.byKey) >= all.sweepAt {
		maps.DeleteFunc(all.byKey, func(_ string, r record) bool { return !r.expires.After(now) })
		all.sweepAt = 2*len(all.byKey) + sweepStep
	}
	all.byKey[r.Key] = record{r, now.Add(r.Keep)}
	s.signal(subject{key: r.Key})
}

func (s *Store) expire(list []driver.Expiry) {
	for _, e := range list {
		switch r, ok := s.records.byKey[e.Key]; {
		case !ok || r.Owner != e.Owner:
		case e.Keep <= 0:
			delete(s.records.byKey, e.Key)
		default:
			s.records.byKey[e.Key] = record{r.Record, s.now().Add(e.Keep)}
		}
	}
}

func (s *Store) read(tx *transaction, key string) driver.Record {
	r, ok := s.records.byKey[key]
	if tx != nil && s.records.locks[key] == tx {
		r.Record = tx.records[key]
	} else if !ok || !r.expires.After(s.now()) {
		return driver.Record{Key: key}
	}
	return driver.Record{Key: key, Version: r.Version, Value: r.Value}
}

// MarkDone implements [driver.Store].
func (s *Store) MarkDone(ctx context.Context, mark driver.Record, others ...driver.Record) error {
	if err := s.lockMark(ctx, mark); err != nil || len(others) == 0 {
		return err
	}
	return s.Commit(ctx, driver.Write{Set: others})
}

func (s *Store) lockMark(ctx context.Context, mark driver.Record) error {
	tx, err := s.join(ctx)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch holder := s.records.locks[mark.Key]; {
	case holder != nil && holder != tx:
		return &driver.LockedError{Holder: "another transaction of this process"}
	case s.read(tx, mark.Key).Version >= mark.Version:
		return driver.ErrConflict
	}
	return s.stage(tx, driver.Write{Set: []driver.Record{mark}})
}

// Get implements [driver.Store].
func (s *Store) Get(ctx context.Context, key string) (driver.Record, error) {
	tx, err := s.join(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.read(tx, key), err
}

// GetAll implements [driver.Store].
func (s *Store) GetAll(_ context.Context, keys []string) (found []driver.Record, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range keys {
		if r := s.read(nil, key); r.Version > 0 {
			found = append(found, r)
		}
	}
	return found, context.Cause(s.life)
}

// Scan implements [driver.Store].
func (s *Store) Scan(_ context.Context, prefix, after string, limit int) (found []driver.Record, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key := range s.records.byKey {
		if strings.HasPrefix(key, prefix) && key > after && s.read(nil, key).Version > 0 {
			found = append(found, s.read(nil, key))
		}
	}
	slices.SortFunc(found, func(a, b driver.Record) int { return strings.Compare(a.Key, b.Key) })
	return found[:min(limit, len(found))], context.Cause(s.life)
}

// ScanBack implements [driver.Store].
func (s *Store) ScanBack(ctx context.Context, prefix, upTo string, limit int) ([]driver.Record, error) {
	found, err := s.Scan(ctx, prefix, "", math.MaxInt)
	found = slices.DeleteFunc(found, func(r driver.Record) bool { return r.Key > upTo })
	slices.Reverse(found)
	return found[:min(limit, len(found))], err
}

// Await implements [driver.Store].
func (s *Store) Await(ctx context.Context, key string, version int64) (r driver.Record, err error) {
	err = s.awaitUntil(ctx, subject{key: key}, func() bool {
		r = s.read(nil, key)
		return r.Version > version
	})
	return r, err
}
