package memq

import (
	"context"
	"errors"
	"maps"
	"runtime"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// transaction keeps its writes until it commits.
type transaction struct {
	records map[string]driver.Record
	// put has its envelopes, and added the row of each.
	put   []driver.Envelope
	added []*row
	// changed has, for each row that it has locked or flagged, what that is to become.
	changed map[*row]*row
	ended   chan struct{}
}

var errTxEnded = errors.New("the context's transaction has ended")

func newTransaction() *transaction {
	return &transaction{records: map[string]driver.Record{}, changed: map[*row]*row{}, ended: make(chan struct{})}
}

// Begin implements [driver.Store].
func (s *Store) Begin(context.Context) (*driver.Tx, error) {
	tx := newTransaction()
	return &driver.Tx{
		Handle:   tx,
		Owner:    s,
		Commit:   func(context.Context) error { return s.endTx(tx, true) },
		Rollback: func() { _ = s.endTx(tx, false) },
	}, context.Cause(s.life)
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
	records, put := maps.Clone(outer.records), len(outer.put)
	s.mu.Unlock()
	if err = fn(ctx); err != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		maps.DeleteFunc(s.records.locks, func(key string, holder *transaction) bool {
			return holder == outer && records[key].Version == 0
		})
		outer.records = records
		outer.put = outer.put[:put]
		outer.added = outer.added[:put]
	}
	return err
}

// join returns the context's transaction, or nil.
func (s *Store) join(ctx context.Context) (*transaction, error) {
	switch tx := driver.TxFrom(ctx); {
	case tx == nil:
		return nil, context.Cause(s.life)
	case tx.Owner != s:
		return nil, driver.ErrForeignTx
	default:
		return tx.Handle.(*transaction), context.Cause(s.life)
	}
}

// Commit implements [driver.Store].
func (s *Store) Commit(ctx context.Context, w driver.Write) error {
	tx, err := s.join(ctx)
	if err == nil && tx != nil && (w.Settle != nil || w.Note != nil) {
		err = driver.ErrSettleInTx
	}
	for i := 0; err == nil && s.Test != nil && i < len(w.Put); i++ {
		err = s.Test.Check(ctx, w.Put[i])
	}
	behind := false
	if err == nil {
		behind, err = s.commit(ctx, tx, w)
	}
	if err != nil {
		return driver.NotSent(err)
	}
	if tx == nil {
		s.tellTest(s.withStored(nil, w))
	}
	if behind {
		runtime.Gosched()
	}
	return nil
}

// commit stages a write in a transaction, or with nil carries it out. It reports whether workers have fallen behind.
func (s *Store) commit(ctx context.Context, tx *transaction, w driver.Write) (behind bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range w.Put {
		if err := s.awaitRoom(ctx, &w.Put[i]); err != nil {
			return false, err
		}
	}
	if err := s.awaitWoken(ctx, w.Wake); err != nil {
		return false, err
	}
	if err := s.awaitRecords(ctx, tx, w); err != nil {
		return false, err
	}
	if w.Note != nil {
		if _, err := w.Note.Apply(s.rowOf(w.Note.Lease.Row.Seq)); err != nil {
			return false, err
		}
	}
	if w.Settle != nil && s.held(w.Settle.Lease) == nil {
		return false, driver.ErrLeaseLost
	}
	if w.Settle != nil && w.IsRefusedBy(&s.held(w.Settle.Lease).Row) {
		return false, driver.ErrErased
	}
	if tx != nil {
		return false, s.stage(tx, w)
	}
	for _, r := range w.Set {
		s.set(r)
	}
	s.expire(w.Expire)
	if w.Settle != nil {
		s.settle(w.Settle)
	}
	if w.Note != nil {
		s.note(w.Note)
	}
	if w.Wake != nil {
		s.wake(w.Wake)
	}
	now := s.now()
	for i := range w.Put {
		r := newRow(&w.Put[i], now)
		s.insert(r)
		behind = s.topics[r.Topic].waiting > yieldAt && len(s.topics[r.Topic].watchers) > 0
	}
	return behind, nil
}

func (s *Store) stage(tx *transaction, w driver.Write) error {
	if driver.Closed(tx.ended) {
		return errTxEnded
	}
	for _, r := range w.Set {
		s.records.locks[r.Key] = tx
		tx.records[r.Key] = r
	}
	tx.put = append(tx.put, w.Put...)
	for i := range w.Put {
		tx.added = append(tx.added, newRow(&w.Put[i], s.now()))
	}
	return nil
}

func (s *Store) endTx(tx *transaction, commit bool) error {
	s.mu.Lock()
	err := s.apply(tx, commit)
	s.mu.Unlock()
	if err == nil && commit {
		s.tellTest(tx.put)
	}
	return err
}

// apply ends a transaction in one step, so that nobody sees a part of it.
func (s *Store) apply(tx *transaction, commit bool) error {
	if driver.Closed(tx.ended) {
		return errTxEnded
	}
	close(tx.ended)
	for key, r := range tx.records {
		delete(s.records.locks, key)
		if commit {
			s.set(r)
		}
	}
	s.applyChanges(tx, commit)
	if commit {
		for _, r := range tx.added {
			s.insert(r)
		}
	}
	return nil
}

// withStored adds what a test is to hear of a write.
func (s *Store) withStored(stored []driver.Envelope, w driver.Write) []driver.Envelope {
	if s.Test == nil {
		return nil
	}
	if w.Settle != nil && w.Settle.Next != nil {
		stored = append(stored, *w.Settle.Next)
	}
	return append(stored, w.Put...)
}

func (s *Store) tellTest(stored []driver.Envelope) {
	for i := 0; s.Test != nil && i < len(stored); i++ {
		s.Test.Stored(stored[i])
	}
}
