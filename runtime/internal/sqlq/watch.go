package sqlq

import (
	"math"
	"sync"
)

// anyDue is the due time of a notice that does not know it.
const anyDue = math.MinInt64

// watch is where one reader of a topic has to look for rows. It goes on from the last that it took, since the
// index keeps the entry of each deleted row until a vacuum, and an old snapshot keeps it for as long as it is open.
type watch struct {
	topic   string
	changed signal

	mu sync.Mutex
	// cursor is the due time up to which rows have been taken.
	cursor int64
	// wanted says that rows may be due, none of them before the cursor or floor.
	wanted bool
	floor  int64
}

// startWatch is called with the mutex, while the engine is open.
func (e *Engine) startWatch(topic string) *watch {
	w := &watch{topic: topic, changed: newSignal(), wanted: true, floor: anyDue}
	e.watches[w] = struct{}{}
	e.startListening()
	return w
}

func (e *Engine) endWatch(w *watch) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.watches, w)
}

// want says that there may be a row with that due time.
func (w *watch) want(due int64) {
	w.mu.Lock()
	w.wanted, w.floor = true, min(w.floor, due)
	w.mu.Unlock()
	w.changed.raise()
}

// wantRecent says that there may be a row after the cursor, or a little before it.
func (w *watch) wantRecent() {
	w.mu.Lock()
	due := w.cursor - lateCommit.Microseconds()
	w.mu.Unlock()
	w.want(due)
}

// start returns the due time to look from, and whether anything has asked for that look.
func (w *watch) start() (from int64, wanted bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	from, wanted = min(w.cursor, w.floor), w.wanted
	w.wanted, w.floor = false, math.MaxInt64
	return from, wanted
}

// took moves the cursor past rows.
// If they are all that the look had room for, there may be more just behind the last, wherever the cursor was.
func (w *watch) took(rows []Row, full bool) {
	if len(rows) == 0 {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if last := rows[len(rows)-1].Due; full || last > w.cursor {
		w.cursor = last
	}
	w.wanted = w.wanted || full
}
