// Package records reads and changes the records that several processes share.
package records

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Store is where the records are.
type Store struct {
	Get func(ctx context.Context, key string) (driver.Record, error)
	// Commit writes a record together with the messages that go with it.
	Commit func(ctx context.Context, b driver.Write) error
	// Timeout bounds each read and write whose context has no deadline.
	Timeout time.Duration
}

// Shared is the types of such records.
type Shared interface {
	wire.Control | wire.BatchState | wire.Schedule | wire.Activity
}

// Versioned is a record's value. A missing record has version 0.
type Versioned[T Shared] struct {
	Value   T
	Version int64
	// stored is the record as it was read.
	stored []byte
}

// Load reads a record, outside any transaction.
func Load[T Shared](ctx context.Context, s Store, key string) (Versioned[T], error) {
	return LoadInTx[T](driver.WithTx(ctx, nil), s, key)
}

// LoadInTx reads a record, inside the context's transaction if it has one.
func LoadInTx[T Shared](ctx context.Context, s Store, key string) (Versioned[T], error) {
	ctx, cancel := driver.WithDefaultTimeout(ctx, s.Timeout)
	defer cancel()
	r, err := s.Get(ctx, key)
	if err != nil {
		return Versioned[T]{}, redact.Error(err)
	}
	return Decode[T](r)
}

// Decode returns the value of a record.
func Decode[T Shared](r driver.Record) (v Versioned[T], err error) {
	if r.Version == 0 {
		return v, nil
	}
	if err := json.Unmarshal(r.Value, &v.Value); err != nil {
		return v, fmt.Errorf("the record %s cannot be read: %w", r.Key, err)
	}
	v.Version, v.stored = r.Version, r.Value
	return v, nil
}

// Next returns the record that replaces the one which was read, unless another has done so.
func (v *Versioned[T]) Next(key string, keep time.Duration) driver.Record {
	return driver.Record{Key: key, Version: v.Version + 1, Value: wire.Marshal(&v.Value), Keep: keep}
}

// ErrUnchanged tells [Update] to write nothing.
var ErrUnchanged = errors.New("unchanged")

// ErrInTx is the error of [Update] inside a transaction.
var ErrInTx = errors.New("this cannot be part of the context's transaction; do it after that has ended")

var errInDoubt = errors.New(
	"the store did not confirm the change, and another has followed it, so it may or may not have been made")

// Update changes a record, and starts again if another process was quicker. The
// messages that change returns commit with it. No change is ever stored twice.
func Update[T Shared](
	ctx context.Context, s Store, key string, change func(*Versioned[T]) ([]driver.Envelope, error),
) (Versioned[T], error) {
	if driver.TxFrom(ctx) != nil {
		return Versioned[T]{}, ErrInTx
	}
	// unconfirmed is a write that may have met itself: the store tried it again, since it had lost the first answer.
	var unconfirmed driver.Record
	for {
		v, err := Load[T](ctx, s, key)
		switch {
		case err != nil:
			return v, err
		case unconfirmed.Version == 0:
		case v.Version > unconfirmed.Version:
			return v, errInDoubt
		case v.Version == unconfirmed.Version && bytes.Equal(v.stored, unconfirmed.Value):
			return v, nil
		}
		put, err := change(&v)
		if errors.Is(err, ErrUnchanged) {
			return v, nil
		} else if err != nil {
			return v, err
		}
		record := v.Next(key, driver.Forever)
		v.Version++
		if err = s.commit(ctx, record, put); !errors.Is(err, driver.ErrConflict) {
			return v, err
		}
		if unconfirmed = record; driver.IsNotSent(err) {
			unconfirmed = driver.Record{}
		}
	}
}

func (s Store) commit(ctx context.Context, r driver.Record, put []driver.Envelope) error {
	ctx, cancel := driver.WithDefaultTimeout(driver.Unbounded(ctx), s.Timeout)
	defer cancel()
	return s.Commit(ctx, driver.Write{Set: []driver.Record{r}, Put: put})
}
