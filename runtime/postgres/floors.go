package postgres

import (
	"maps"
	"slices"
	"sync"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// An index keeps the entries of a sequence's finished commands for as long as an old snapshot is open. Meanwhile,
// the search for its first rows starts at its floor, which is a number below which it has no row, and will get none.
// That search costs a fifth of the rate, and so is not the usual one.
//
// A row can turn up behind the first one that a search has found, in three ways:
//
//   - Its sender commits late. So no floor rises above the numbers whose senders have all ended.
//   - It gets its key late, or was delayed. That update marks it as moved, and such rows are found by another index.
//   - The numbers start again, after a failover or by hand. So floors are for one origin, which each search reads.
//     Since setval leaves the origin as it is, a new row with an old number ends them too.

const (
	// firstAboveFloor is one statement, so that it sees a row that becomes the holder on one side or the other.
	firstAboveFloor = `(` + sqlq.OfSequence + `order_key <> '' AND (turn, seq) >= (-1, $3) AND turn < 0` + firstTurns +
		`) UNION ALL (` + sqlq.OfSequence + `order_key <> '' AND (turn, seq) >= (0, $3) AND turn <= 0` + firstTurns +
		`) UNION ALL (` + sqlq.OfSequence + `moved AND turn <= 0` + firstTurns + `)`
	firstTurns = ` ORDER BY turn, seq LIMIT $2`

	// nowAndOrigin has the table's name as its parameter. The origin changes with the server or the table's counter.
	nowAndOrigin = `SELECT {now}, concat(date_part('epoch', pg_postmaster_start_time()), ' ',
		pg_relation_filenode(pg_get_serial_sequence($1, 'seq')))`

	// maxFloors bounds the keys whose floors a process knows.
	maxFloors = 50_000
)

// floors is what a process knows of one origin.
type floors struct {
	origin string

	mu    sync.Mutex
	byKey map[string]int64
	// seen is the highest number that a search has found. No more rows will come with a number up to complete.
	seen, complete number
	// next can become complete once the transactions in awaited have ended.
	next    number
	awaited []string
}

// number is a row's, and a time of the server's by which it had been taken.
type number struct{ seq, at int64 }

func newFloors(origin string) *floors { return &floors{origin: origin, byKey: map[string]int64{}} }

// search returns the search for some sequences, and the highest floor that its answer may give them.
func (f *floors) search(heads []driver.Head) (s sqlq.Search, ceiling int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	s.Query = firstAboveFloor
	for _, h := range heads {
		s.Args = append(s.Args, []any{h.Key, int64(h.Limit), f.byKey[h.Key]})
	}
	return s, f.complete.seq + 1
}

// raise takes in the answer to a search.
func (f *floors) raise(heads []driver.Head, rows []sqlq.Row, ceiling int64) {
	lowest := make(map[string]int64, len(heads))
	for _, h := range heads {
		lowest[h.Key] = ceiling
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for i := range rows {
		lowest[rows[i].Order] = min(lowest[rows[i].Order], rows[i].Seq)
		f.seen = number{max(f.seen.seq, rows[i].Seq), max(f.seen.at, rows[i].Now)}
	}
	for key, floor := range lowest {
		f.byKey[key] = max(f.byKey[key], floor)
	}
	if len(f.byKey) > maxFloors {
		// Of two keys, the one with the lower floor has rested longer, or has a backlog in which it costs little.
		median := slices.Sorted(maps.Values(f.byKey))[len(f.byKey)/2]
		maps.DeleteFunc(f.byKey, func(_ string, floor int64) bool { return floor <= median })
	}
}

// areRefutedBy reports a row that was sent after its number was known to be complete.
func (f *floors) areRefutedBy(found *sqlq.Looked) bool {
	f.mu.Lock()
	complete := f.complete
	f.mu.Unlock()
	return slices.ContainsFunc(append(slices.Clip(found.Claimed), found.Rows), func(rows []sqlq.Row) bool {
		return slices.ContainsFunc(rows, func(r sqlq.Row) bool { return r.Seq <= complete.seq && r.Sent > complete.at })
	})
}

func (f *floors) highestSeen() number {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.seen
}

// noteWriters takes in the writers that were open at some time after a number had been seen.
func (f *floors) noteWriters(seen number, open []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if slices.ContainsFunc(open, func(name string) bool { return name == "" || slices.Contains(f.awaited, name) }) {
		return
	}
	f.complete = f.next
	f.next = seen
	f.awaited = open
}

// markMoved is the assignment for an update that changes the turn or the key of the message m, and leaves it that key.
func markMoved(key string) string {
	return `moved = ` + key + ` <> '' AND (m.moved OR m.order_key <> ` + key + ` OR m.turn > 0)`
}
