package sqlq

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

const (
	// What is awaited is looked at again after a tenth of the time that it has been awaited, within these bounds.
	minLook = 10 * time.Millisecond
	maxLook = time.Second
	// lookSize is the number of subjects in one look.
	lookSize = 100
)

// subject is a record's key, or a command's ID.
type subject struct{ key, id string }

// watcher looks at all that is awaited together.
type watcher struct {
	changed signal
	mu      sync.Mutex
	waiters map[subject][]*waiter
}

type waiter struct {
	subject
	version int64
	since   time.Time
	// next belongs to the watcher's goroutine.
	next time.Time
	// likely is raised when what it waits for may have happened.
	likely signal
}

// hurry tells of a subject that this process has just changed.
func (w *watcher) hurry(of subject) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, waiter := range w.waiters[of] {
		waiter.likely.raise()
	}
}

// await returns once check reports true.
func (e *Engine) await(ctx context.Context, of subject, version int64, check func() bool) error {
	w := &waiter{subject: of, version: version, since: time.Now(), next: time.Now().Add(minLook), likely: newSignal()}
	all := &e.watcher
	all.mu.Lock()
	all.waiters[of] = append(all.waiters[of], w)
	all.mu.Unlock()
	all.changed.raise()
	defer func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		all.waiters[of] = slices.DeleteFunc(all.waiters[of], func(other *waiter) bool { return other == w })
		if len(all.waiters[of]) == 0 {
			delete(all.waiters, of)
		}
	}()
	for {
		select {
		case <-w.likely:
			if check() {
				return nil
			}
		case <-ctx.Done():
			return ctx.Err()
		case <-e.open.Done():
			return e.named(driver.ErrClosed)
		}
	}
}

// Await implements [driver.Store].
func (e *Engine) Await(ctx context.Context, key string, version int64) (r driver.Record, err error) {
	ctx = driver.WithTx(ctx, nil)
	err = e.await(ctx, subject{key: key}, version, func() bool {
		var failure error
		r, failure = e.Get(ctx, key)
		return failure == nil && r.Version > version
	})
	return r, err
}

// AwaitEnd implements [driver.Store]. It also returns when this process has settled a try of the command.
func (e *Engine) AwaitEnd(ctx context.Context, id string) error {
	return e.await(ctx, subject{id: id}, 0, func() bool { return true })
}

// due returns the waiters whose turn has come, and the time until the next one's.
func (w *watcher) due() (due []*waiter, wait time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now, wait := time.Now(), driver.Forever
	for _, waiters := range w.waiters {
		for _, waiter := range waiters {
			if !waiter.next.After(now) {
				due = append(due, waiter)
				waiter.next = now.Add(min(max(now.Sub(waiter.since)/10, minLook), maxLook))
			}
			wait = min(wait, waiter.next.Sub(now))
		}
	}
	return due, wait
}

func (e *Engine) watchAwaited() {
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

func (e *Engine) lookFor(waiters []*waiter) error {
	var keys []string
	var ids [][]byte
	for _, w := range waiters {
		if w.key != "" {
			keys = append(keys, w.key)
		} else {
			ids = append(ids, []byte(w.id))
		}
	}
	versions, unfinished := map[string]int64{}, map[string]bool{}
	err := e.search(e.open,
		SearchFor(`SELECT name, version FROM {records} {by name} WHERE name = $1 AND `+unexpired, keys),
		func(row Scanner) error {
			var r driver.Record
			err := row.Scan(&r.Key, &r.Version)
			versions[r.Key] = r.Version
			return err
		})
	if err == nil {
		err = e.search(e.open, SearchFor(fmt.Sprintf(`SELECT id FROM {by id} AS found
			WHERE state <> %d AND (stepped = 1 OR state <> %d AND (token <> 0 OR `+flagged+` = 0))`,
			driver.Dead, driver.Cancelled), ids),
			func(row Scanner) error {
				var id []byte
				err := row.Scan(&id)
				unfinished[string(id)] = true
				return err
			})
	}
	for _, w := range waiters {
		if err == nil && (w.key != "" && versions[w.key] > w.version || w.key == "" && !unfinished[w.id]) {
			w.likely.raise()
		}
	}
	return err
}
