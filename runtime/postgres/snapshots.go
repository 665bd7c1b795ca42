package postgres

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

const (
	// isHeldBack reports a snapshot that is over a thousand transactions old, here or on a standby.
	isHeldBack = `SELECT EXISTS (SELECT FROM pg_catalog.pg_stat_activity
			WHERE age(backend_xmin) > 1000 AND coalesce(datname = current_database(), true))
		OR EXISTS (SELECT FROM pg_catalog.pg_replication_slots WHERE age(xmin) > 1000)`
	// openWriters names the transactions that may have taken a number, since each has this lock from before it does.
	// One that is prepared has lost its name, and so has none.
	openWriters = `SELECT CASE WHEN pid IS NULL THEN '' ELSE virtualtransaction END FROM pg_catalog.pg_locks
		WHERE relation = $1::text::regclass AND mode = 'RowExclusiveLock'
		AND database = (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database())`

	// Both are asked after so many looks at sequences, and no more often than that time.
	looksPerCheck, checkEvery = 64, time.Second
)

// snapshotWatch keeps the floors of sequences for as long as an old snapshot is open.
type snapshotWatch struct {
	// floors is nil while there is none.
	floors atomic.Pointer[floors]

	// mu is held throughout a check, so that the floors hear of the open writers in order.
	mu      sync.Mutex
	looks   int
	checked time.Time
}

// check counts a look, and now and then asks the server. It runs outside any transaction and reports no error,
// since a role that may not read these views only has the slower search.
func (s *snapshotWatch) check(ctx context.Context, q querier, table string) {
	if !s.mu.TryLock() {
		return
	}
	defer s.mu.Unlock()
	s.looks++
	if s.looks < looksPerCheck || time.Since(s.checked) < checkEvery {
		return
	}
	s.looks = 0
	s.checked = time.Now()
	var heldBack bool
	if q.Query(ctx, isHeldBack, nil, sqlq.ScanInto(&heldBack)) != nil {
		return
	}
	known := s.floors.Load()
	switch {
	case !heldBack:
		s.floors.Store(nil)
	case known == nil:
		s.floors.Store(newFloors(""))
	default:
		seen := known.highestSeen()
		var open []string
		if q.Query(ctx, openWriters, []any{table}, sqlq.Collect(&open)) == nil {
			known.noteWriters(seen, open)
		}
	}
}
