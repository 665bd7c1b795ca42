package sqlq

import (
	"context"
	"sync"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// getter lets the reads of single records that wait for a connection at the same time share one search.
type getter struct {
	mu sync.Mutex
	// waiting is the search that has not been sent yet, or nil. So a read sees whatever had committed before it began.
	waiting *sharedGet
}

// sharedGet is made by the first of its callers.
type sharedGet struct {
	keys  []string
	done  chan struct{}
	found []driver.Record
	err   error
}

// maxSharedGet bounds the keys of one.
const maxSharedGet = 256

func (g *getter) join(key string) (get *sharedGet, isFirst bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	isFirst = g.waiting == nil || len(g.waiting.keys) == maxSharedGet
	if isFirst {
		g.waiting = &sharedGet{done: make(chan struct{})}
	}
	g.waiting.keys = append(g.waiting.keys, key)
	return g.waiting, isFirst
}

// seal returns the keys of a search, which gets no more.
func (g *getter) seal(get *sharedGet) []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.waiting == get {
		g.waiting = nil
	}
	return get.keys
}

// get reads a record outside any transaction.
func (e *Engine) get(ctx context.Context, key string) (driver.Record, error) {
	get, isFirst := e.getter.join(key)
	if isFirst {
		get.err = e.tryReading(ctx, brief, CollectRecords(&get.found),
			func(ctx context.Context, row func(Scanner) error) error {
				return e.db.Search(ctx, SearchFor(recordByName, e.getter.seal(get)), row)
			})
		e.getter.seal(get)
		close(get.done)
	} else {
		select {
		case <-get.done:
		case <-ctx.Done():
			return driver.Record{Key: key}, e.named(context.Cause(ctx))
		}
	}
	found, err := get.found, get.err
	if err != nil && len(get.keys) > 1 && ctx.Err() == nil {
		// The fault may be that of another key, or of the first caller's context.
		found, err = e.GetAll(ctx, []string{key})
	}
	for _, r := range found {
		if r.Key == key && err == nil {
			return r, nil
		}
	}
	return driver.Record{Key: key}, err
}
