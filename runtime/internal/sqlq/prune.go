package sqlq

import (
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

const (
	// Expired rows are deleted every pruneInterval, and a service's history every busyInterval while it grows.
	pruneInterval, busyInterval = time.Minute, time.Second
	pruneSize                   = 1000
	// A history is counted against its limit each time that a process has added this share of the limit.
	limitShare = 10
)

// pruner knows what this process has added to the history.
type pruner struct {
	mu        sync.Mutex
	byService map[string]growth
}

// growth is that of one service's history.
type growth struct {
	limit int
	// recent says that it has grown since it was last pruned, and uncounted by how much since it was last counted.
	recent    bool
	uncounted int
}

func (p *pruner) remembered(e *driver.Ending) {
	p.mu.Lock()
	defer p.mu.Unlock()
	g := p.byService[e.Service]
	g.recent = true
	if e.Limit > 0 {
		g.limit = e.Limit
		g.uncounted++
	}
	p.byService[e.Service] = g
}

// take returns the services that have grown. Each has its limit if it is time to count, and otherwise 0.
func (p *pruner) take(countAll bool) map[string]int {
	p.mu.Lock()
	defer p.mu.Unlock()
	limits := map[string]int{}
	for service, g := range maps.Clone(p.byService) {
		if g.recent {
			limits[service] = 0
		}
		if g.uncounted > g.limit/limitShare || countAll && g.uncounted > 0 {
			limits[service] = g.limit
			g.uncounted = 0
		}
		g.recent = false
		p.byService[service] = g
	}
	return limits
}

// keepPruned deletes what has expired: records, gates, the history, and rows that nobody came for.
func (e *Engine) keepPruned() {
	var last time.Time
	for driver.Sleep(busyInterval, e.open.Done()) {
		whole := time.Since(last) >= pruneInterval
		for service, limit := range e.pruner.take(whole) {
			e.pruneHistory(service, limit)
		}
		if !whole {
			continue
		}
		last = time.Now()
		e.prune("records", "expires", `expires <= {now}`)
		e.prune("gates", "expires", `expires <= {now}`)
		e.prune("messages", "keep_until", `keep_until <= {now}`)
		// A service that no longer runs has a history too.
		for service, more := e.nextService(""); more; service, more = e.nextService(service) {
			e.pruneHistory(service, 0)
		}
	}
}

func (e *Engine) nextService(after string) (service string, found bool) {
	err := e.read(e.open, background, `SELECT service FROM {history} {history by expiry}
		WHERE service > $1 ORDER BY service, limited, expires LIMIT 1`, []any{after}, ScanInto(&service))
	return service, err == nil && service != ""
}

// pruneHistory deletes a service's expired commands. With a limit, it leaves about so many of those that it applies to.
func (e *Engine) pruneHistory(service string, limit int) {
	const ofService = `service = $1 AND limited = $2 AND `
	e.prune("history", "expires", ofService+`expires <= {now}`, service, 1)
	e.prune("history", "expires", ofService+`expires <= {now}`, service, 0)
	var oldestKept int64
	if limit > 0 && e.read(e.open, slow, `SELECT expires FROM {history} {history by expiry}
		WHERE service = $1 AND limited = 1 ORDER BY expires DESC LIMIT 1 OFFSET $2`, []any{service, limit - 1},
		ScanInto(&oldestKept)) == nil && oldestKept != 0 {
		e.prune("history", "expires", ofService+`expires < $3`, service, 1, oldestKept)
	}
}

// prune deletes the rows of a table that meet a condition, in the order of a column and in small steps.
// It first looks without a lock, since there are often none.
func (e *Engine) prune(table, column, condition string, args ...any) {
	found := false
	query := fmt.Sprintf(`SELECT 1 FROM {%[1]s} {%[1]s by expiry} WHERE %[3]s ORDER BY %[2]s LIMIT 1`,
		table, column, condition)
	err := e.read(e.open, background, query, args, func(Scanner) error {
		found = true
		return nil
	})
	for n := int64(pruneSize); err == nil && found && n >= pruneSize; {
		n, err = e.pruneSome(table, column, condition, args)
	}
	// The next try is too far off to tell when an outage ends.
	if err == nil || e.db.Classify(err) == Refused {
		e.report("prune", err)
	}
}

// pruneSome is one of those steps. It returns the number of rows that it has deleted.
func (e *Engine) pruneSome(table, column, condition string, args []any) (int64, error) {
	if table == "history" {
		if err := e.dropJournalsOf(e.open, "expiry", column, condition, args...); err != nil {
			return 0, err
		}
		condition += ` AND ` + hasNoJournal
	}
	return e.exec(e.open, fmt.Sprintf(e.dialect.Prune, table, column, condition, pruneSize, "expiry"), args...)
}
