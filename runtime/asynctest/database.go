package asynctest

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// markerKeep outlasts any test.
const markerKeep = 24 * time.Hour

// database is the queue's store in a test that has a database. The commands stay in memory, where the test's
// clock rules. A write inside a transaction is put off, and leaves a marker in that transaction:
// a record in the database. It is carried out once the marker has committed, and so never after a rollback.
type database struct {
	driver.Store
	real driver.Store

	// catching is held while writes are carried out, so that they keep their order.
	catching sync.Mutex
	mu       sync.Mutex
	putOff   []write
}

// write is a change to the memory store. keys has the records that it sets.
type write struct {
	marker string
	// in is the transaction that has made it.
	in   *driver.Tx
	keys []string
	do   func(context.Context) error
}

func (d *database) pending() []write {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.putOff)
}

// catchUp carries out the writes that have committed. d may be nil.
func (d *database) catchUp(ctx context.Context) error {
	if d == nil {
		return nil
	}
	d.catching.Lock()
	defer d.catching.Unlock()
	open := driver.TxFrom(ctx)
	ctx = driver.WithTx(ctx, nil)
	var markers []string
	writes := slices.DeleteFunc(d.pending(), func(w write) bool { return w.in == open })
	// The latest comes first, so that a commit during the reading shows no write without those before it.
	for _, w := range slices.Backward(writes) {
		markers = append(markers, w.marker)
	}
	if len(writes) == 0 {
		return nil
	}
	found, err := d.real.GetAll(ctx, markers)
	committed := map[string]bool{}
	for _, r := range found {
		committed[r.Key] = true
	}
	d.mu.Lock()
	d.putOff = slices.DeleteFunc(d.putOff, func(w write) bool { return committed[w.marker] })
	d.mu.Unlock()
	for _, w := range writes {
		if committed[w.marker] {
			// Of two transactions that were open at once, the second loses a key that both have set.
			if failure := w.do(context.WithoutCancel(ctx)); !errors.Is(failure, driver.ErrConflict) {
				err = errors.Join(err, failure)
			}
		}
	}
	return err
}

// view calls fn on the store as the context's transaction sees it, and in a transaction undoes all that
// fn writes. To save time, it goes by only those writes of the transaction that matter says do.
func (d *database) view(ctx context.Context, matters func(write) bool, fn func(context.Context) error) error {
	if err := d.catchUp(ctx); err != nil {
		return driver.NotSent(err)
	}
	if driver.TxFrom(ctx) == nil {
		return fn(ctx)
	}
	trial, err := d.Store.Begin(ctx)
	defer trial.Rollback()
	for _, w := range d.pending() {
		if err == nil && matters(w) {
			var marker driver.Record
			if marker, err = d.real.Get(ctx, w.marker); marker.Version > 0 {
				_ = w.do(driver.WithTx(ctx, trial))
			}
		}
	}
	if err != nil {
		return driver.NotSent(err)
	}
	return fn(driver.WithTx(ctx, trial))
}

func all(write) bool { return true }

func setting(keys ...string) func(write) bool {
	return func(w write) bool {
		return slices.ContainsFunc(w.keys, func(key string) bool { return slices.Contains(keys, key) })
	}
}

// change carries out a write, or in a transaction tries it and puts it off.
func (d *database) change(ctx context.Context, matters func(write) bool, w write) error {
	if err := d.view(ctx, matters, w.do); err != nil || driver.TxFrom(ctx) == nil {
		return err
	}
	w.marker, w.in = "asynctest/"+wire.NewID(), driver.TxFrom(ctx)
	d.mu.Lock()
	d.putOff = append(d.putOff, w)
	d.mu.Unlock()
	return d.real.Commit(ctx, driver.Write{
		Set: []driver.Record{{Key: w.marker, Version: 1, Value: []byte{}, Keep: markerKeep}},
	})
}

func (d *database) Commit(ctx context.Context, b driver.Write) error {
	w := write{do: func(ctx context.Context) error { return d.Store.Commit(ctx, b) }}
	for _, r := range b.Set {
		w.keys = append(w.keys, r.Key)
	}
	return d.change(ctx, setting(w.keys...), w)
}

func (d *database) MarkDone(ctx context.Context, mark driver.Record, others ...driver.Record) error {
	return d.Commit(ctx, driver.Write{Set: append([]driver.Record{mark}, others...)})
}

func (d *database) Get(ctx context.Context, key string) (driver.Record, error) {
	return read(ctx, d, setting(key), func(ctx context.Context) (driver.Record, error) { return d.Store.Get(ctx, key) })
}

func (d *database) Await(ctx context.Context, key string, version int64) (driver.Record, error) {
	if err := d.catchUp(ctx); err != nil {
		return driver.Record{}, err
	}
	return d.Store.Await(ctx, key, version)
}

func (d *database) Begin(ctx context.Context) (*driver.Tx, error) { return d.real.Begin(ctx) }

func (d *database) InTx(ctx context.Context, fn func(context.Context) error) error {
	return d.real.InTx(ctx, fn)
}

func (d *database) Driver() driver.Driver {
	own := d.Store.Driver()
	depth := own.Depth
	own.Store = d
	own.Depth = func(ctx context.Context, topic string, limit int) (driver.Depth, error) {
		return read(ctx, d, setting(), func(ctx context.Context) (driver.Depth, error) {
			return depth(ctx, topic, limit)
		})
	}
	return own
}

func read[T any](
	ctx context.Context, d *database, matters func(write) bool, fn func(context.Context) (T, error),
) (value T, err error) {
	err = d.view(ctx, matters, func(ctx context.Context) (err error) {
		value, err = fn(ctx)
		return err
	})
	return value, err
}

func (d *database) Round(ctx context.Context, fn func(driver.Round) error) error {
	if err := d.catchUp(ctx); err != nil {
		return err
	}
	return d.Store.Round(ctx, fn)
}

func (d *database) Scan(ctx context.Context, prefix, after string, limit int) ([]driver.Record, error) {
	if err := d.catchUp(ctx); err != nil {
		return nil, err
	}
	return d.Store.Scan(ctx, prefix, after, limit)
}

func (d *database) Erase(ctx context.Context, e driver.Erasure, done func([]driver.Row)) error {
	if err := d.catchUp(ctx); err != nil {
		return err
	}
	return d.Store.Erase(ctx, e, done)
}

func (d *database) Count(ctx context.Context, f driver.Filter) (int, error) {
	return read(ctx, d, setting(), func(ctx context.Context) (int, error) { return d.Store.Count(ctx, f) })
}

func (d *database) List(ctx context.Context, f driver.Filter, after string, limit int) ([]driver.Found, error) {
	return read(ctx, d, func(write) bool { return f.ID != "" }, func(ctx context.Context) ([]driver.Found, error) {
		return d.Store.List(ctx, f, after, limit)
	})
}

func (d *database) Cancel(ctx context.Context, filters ...driver.Filter) (int, error) {
	return d.steer(ctx, func(ctx context.Context) (int, error) { return d.Store.Cancel(ctx, filters...) })
}

func (d *database) Reschedule(ctx context.Context, f driver.Filter, due time.Time) (int, error) {
	return d.steer(ctx, func(ctx context.Context) (int, error) { return d.Store.Reschedule(ctx, f, due) })
}

// steer returns the count of the first time that fn is carried out.
func (d *database) steer(ctx context.Context, fn func(context.Context) (int, error)) (count int, err error) {
	var first sync.Once
	err = d.change(ctx, all, write{do: func(ctx context.Context) error {
		n, err := fn(ctx)
		first.Do(func() { count = n })
		return err
	}})
	return count, err
}
