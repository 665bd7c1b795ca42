package sqlq

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

const (
	// An awaited record is looked at again after a tenth of the time that it has been awaited, within these bounds.
	minLook = 10 * time.Millisecond
	maxLook = time.Second
	// lookSize is the number of keys in one look. It is fixed, so that there is one statement to prepare.
	lookSize = 100

	pruneInterval = time.Minute
	pruneSize     = 1000
)

// unexpired is a condition on a record that no index serves.
const unexpired = `expires - {now} > 0`

// Get implements [driver.Store].
func (e *Engine) Get(ctx context.Context, key string) (driver.Record, error) {
	const query = `SELECT version, value FROM {records} {by key} WHERE {key} = $1 AND ` + unexpired
	r := driver.Record{Key: key}
	scan := func(row Scanner) error { return row.Scan(&r.Version, &r.Value) }
	if driver.TxFrom(ctx) == nil {
		err := e.read(ctx, statementTimeout, query, []any{key}, scan)
		return r, err
	}
	tx, err := e.Join(ctx)
	if snapshot, ok := tx.(SnapshotTx); ok {
		r, err = snapshot.Get(ctx, key)
	} else if err == nil {
		err = e.readInTx(ctx, tx, query, []any{key}, scan)
	}
	return r, e.named(err)
}

// Scan implements [driver.Store].
func (e *Engine) Scan(ctx context.Context, prefix string) (found []driver.Record, err error) {
	err = e.read(ctx, statementTimeout, `SELECT `+RecordColumns+
		` FROM {records} {by key} WHERE {key} >= $1 AND {key} < $2 AND `+unexpired+` ORDER BY {key}`,
		[]any{prefix, endOf(prefix)}, CollectRecords(&found))
	return found, err
}

// Swap implements [driver.Store].
func (e *Engine) Swap(ctx context.Context, r driver.Record, over int64) error {
	swap := func(ctx context.Context, q Execer) error {
		return e.upsert(ctx, q, r, `asyncgen_records.version = $5`, over)
	}
	if driver.TxFrom(ctx) == nil {
		return e.writePatiently(ctx, func(ctx context.Context, w Writer) error { return swap(ctx, w) })
	}
	tx, err := e.Join(ctx)
	if err == nil {
		err = swap(ctx, tx)
	}
	return e.named(err)
}

// upsert inserts a record, or replaces one that meets a condition, or fails with [driver.ErrConflict].
func (e *Engine) upsert(ctx context.Context, q Execer, r driver.Record, condition string, more ...any) (err error) {
	var written bool
	if e.dialect.Upsert != nil {
		written, err = e.dialect.Upsert(ctx, q, r, condition, more...)
	} else {
		var n int64
		n, err = q.Exec(ctx, e.dialect.SQL(insertRecord+ReplaceRecord+` WHERE `+condition),
			append(RecordArgs(r), more...)...)
		written = n > 0
	}
	if err == nil && !written {
		return driver.ErrConflict
	}
	return err
}

// watcher looks at all awaited records together.
type watcher struct {
	changed signal
	mu      sync.Mutex
	waiters map[*waiter]struct{}
}

type waiter struct {
	key     string
	version int64
	since   time.Time
	// next belongs to the watcher's goroutine.
	next  time.Time
	newer signal
}

// Await implements [driver.Store].
func (e *Engine) Await(ctx context.Context, key string, version int64) (driver.Record, error) {
	ctx = driver.WithTx(ctx, nil)
	w := &waiter{key: key, version: version, since: time.Now(), next: time.Now().Add(minLook), newer: newSignal()}
	e.watcher.mu.Lock()
	e.watcher.waiters[w] = struct{}{}
	e.watcher.mu.Unlock()
	e.watcher.changed.raise()
	defer func() {
		e.watcher.mu.Lock()
		defer e.watcher.mu.Unlock()
		delete(e.watcher.waiters, w)
	}()
	for {
		select {
		case <-w.newer:
			if r, err := e.Get(ctx, key); err == nil && r.Version > version {
				return r, nil
			}
		case <-ctx.Done():
			return driver.Record{}, ctx.Err()
		case <-e.open.Done():
			return driver.Record{}, e.named(driver.ErrClosed)
		}
	}
}

// due returns the waiters whose turn has come, and the time until the next one's.
func (w *watcher) due() (due []*waiter, wait time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now, wait := time.Now(), driver.Forever
	for waiter := range w.waiters {
		if !waiter.next.After(now) {
			due = append(due, waiter)
			waiter.next = now.Add(min(max(now.Sub(waiter.since)/10, minLook), maxLook))
		}
		wait = min(wait, waiter.next.Sub(now))
	}
	return due, wait
}

func (e *Engine) watchRecords() {
	for {
		due, wait := e.watcher.due()
		for chunk := range slices.Chunk(due, lookSize) {
			err := e.lookFor(chunk)
			e.report("read records", err)
			if err != nil {
				break
			}
		}
		if !driver.Sleep(minLook, e.open.Done()) {
			return
		}
		select {
		case <-time.After(wait - minLook):
		case <-e.watcher.changed:
		case <-e.open.Done():
		}
	}
}

// padded returns a list of lookSize parameters, and values for them, of which the last is repeated.
func padded[T any](values []T) (list string, args []any) {
	places := make([]string, lookSize)
	for i := range places {
		places[i], args = "$"+strconv.Itoa(i+1), append(args, values[min(i, len(values)-1)])
	}
	return strings.Join(places, ", "), args
}

func (e *Engine) lookFor(waiters []*waiter) error {
	keys := make([]string, len(waiters))
	for i, w := range waiters {
		keys[i] = w.key
	}
	list, args := padded(keys)
	return e.read(e.open, statementTimeout, `SELECT {key}, version FROM {records} {by key} WHERE {key} IN (`+list+
		`) AND `+unexpired, args, func(row Scanner) error {
		var r driver.Record
		err := row.Scan(&r.Key, &r.Version)
		for _, w := range waiters {
			if w.key == r.Key && w.version < r.Version {
				w.newer.raise()
			}
		}
		return err
	})
}

// keepPruned deletes expired records, and replies that nobody came for.
func (e *Engine) keepPruned() {
	for wait := time.Second; driver.Sleep(wait, e.open.Done()); wait = pruneInterval {
		for _, table := range []string{"records", "messages"} {
			query := fmt.Sprintf(e.dialect.Prune, table, pruneSize)
			for n := int64(pruneSize); n >= pruneSize; {
				var err error
				// The next try is too far off to tell when an outage ends.
				if n, err = e.exec(e.open, query); err != nil && e.db.Classify(err) == Refused {
					e.report("prune", err)
				} else if err == nil {
					e.report("prune", nil)
				}
			}
		}
	}
}
