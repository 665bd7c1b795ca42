package sqlq

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

const (
	// poll finds what no notice told of: long delays, expired leases, and all messages behind a pooler.
	poll = 500 * time.Millisecond
	// A search from the start of each topic is followed by a rest, so many times as long as it took, up to maxRest.
	restFactor = 10
	maxRest    = time.Minute
	// lateCommit is how far behind its cursor a reader looks meanwhile.
	lateCommit = time.Second
	// anyAge reaches back before any due time.
	anyAge = 1 << 62
)

// keepPolling asks, for all of this process's topics at once, which have a row that is due. The search is slow
// where an old snapshot keeps millions of deleted rows. It then runs less often, and nothing waits for it.
func (e *Engine) keepPolling() {
	var searching atomic.Bool
	ticker := time.NewTicker(poll)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-e.open.Done():
			return
		}
		if searching.Swap(true) {
			e.wantRecent()
			continue
		}
		e.goroutines.Go(func() {
			defer searching.Store(false)
			began := time.Now()
			if e.direct(e.open, scanTimeout,
				func(ctx context.Context) error { return e.tellDue(ctx, e.watched(), anyAge) }) != nil {
				// The readers log whatever is wrong.
				e.wantRecent()
			}
			rest(began, e.open.Done())
		})
	}
}

// rest follows work that nobody waits for, and so bounds its share of the database.
func rest(began time.Time, interrupt <-chan struct{}) {
	driver.Sleep(min(restFactor*time.Since(began), maxRest), interrupt)
}

func (e *Engine) wantRecent() {
	e.mu.Lock()
	defer e.mu.Unlock()
	for w := range e.watches {
		w.wantRecent()
	}
}

// watched returns the topics that this process reads, apart from those of flow control.
func (e *Engine) watched() (topics []string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for w := range e.watches {
		topics = append(topics, w.topic)
	}
	return topics
}

// tellDue tells of each topic's first row that has fallen due in the last so many microseconds.
// It locks nothing, and finds one topic with each query, since a search for more would read all of a backlog.
func (e *Engine) tellDue(ctx context.Context, topics []string, age int64) error {
	slices.Sort(topics)
	for topics = slices.Compact(topics); len(topics) > 0; {
		places, args := make([]string, len(topics)), []any{age}
		for i, topic := range topics {
			args = append(args, topic)
			places[i] = "$" + strconv.Itoa(len(args))
		}
		var n Notice
		if err := e.db.Query(ctx,
			e.dialect.SQL(`SELECT topic, due FROM {messages} {by due} WHERE topic IN (`+strings.Join(places, ", ")+`)
			AND due BETWEEN {now} - $1 AND {now} ORDER BY topic, due, seq LIMIT 1`), args,
			func(row Scanner) error { return row.Scan(&n.Topic, &n.Due) }); err != nil || n.Topic == "" {
			return err
		}
		e.tell(n)
		topics = topics[slices.Index(topics, n.Topic)+1:]
	}
	return nil
}
