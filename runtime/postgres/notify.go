package postgres

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

const (
	// An open transaction is looked at again after a quarter of the time since the last send, within these bounds.
	minLook, maxLook = time.Millisecond, 100 * time.Millisecond
	// noticeGap follows each notification, so that under load many commits share one.
	noticeGap = 5 * time.Millisecond
	// slot is the span of due times, in microseconds, whose delayed rows share a notice.
	slot = 10_000
)

// notice stands for the rows of a topic that are due at once, or by the same time.
type notice struct {
	topic string
	state driver.State
	by    int64
}

// notices has the earliest due time of each.
type notices map[notice]int64

func (ns notices) add(n notice, due int64) {
	if earliest, ok := ns[n]; !ok || due < earliest {
		ns[n] = due
	}
}

// notifier tells the workers of the rows that were inserted in the application's
// transactions, once those have ended. It asks the server for that, since a caller
// commits unseen. A notice that is lost only leaves its rows to the workers' next poll.
type notifier struct {
	db      *database
	changed chan struct{}
	stop    context.CancelFunc
	done    chan struct{}

	mu sync.Mutex
	// open has each transaction's notices, by its ID.
	open     map[string]notices
	lastSend time.Time
}

func startNotifier(db *database) *notifier {
	ctx, stop := context.WithCancel(context.Background())
	n := &notifier{
		db:      db,
		changed: make(chan struct{}, 1),
		stop:    stop,
		done:    make(chan struct{}),
		open:    map[string]notices{},
	}
	go n.run(ctx)
	return n
}

// add takes the notice of a row in a transaction, with its due time.
func (n *notifier) add(xid string, row driver.Notice) {
	key := notice{topic: row.Topic, state: row.State}
	if row.Wait > 0 {
		key.by = (row.Due/slot + 1) * slot
	}
	n.mu.Lock()
	if n.open[xid] == nil {
		n.open[xid] = notices{}
	}
	n.open[xid].add(key, row.Due)
	n.lastSend = time.Now()
	n.mu.Unlock()
	n.look()
}

// look says that a transaction may have ended.
func (n *notifier) look() {
	select {
	case n.changed <- struct{}{}:
	default:
	}
}

// close looks a last time, for the sake of a short program.
func (n *notifier) close() {
	n.stop()
	<-n.done
}

func (n *notifier) run(ctx context.Context) {
	defer close(n.done)
	for ctx.Err() == nil {
		n.mu.Lock()
		wait := min(max(time.Since(n.lastSend)/4, minLook), maxLook)
		if len(n.open) == 0 {
			wait = driver.Forever
		}
		n.mu.Unlock()
		select {
		case <-n.changed:
		case <-time.After(wait):
		case <-ctx.Done():
		}
		if n.notify() {
			driver.Sleep(noticeGap, ctx.Done())
		}
	}
}

// notify reports whether any transaction has ended. One that rolled back costs the workers a needless look.
func (n *notifier) notify() bool {
	n.mu.Lock()
	xids := slices.Collect(maps.Keys(n.open))
	n.mu.Unlock()
	if len(xids) == 0 {
		return false
	}
	ctx, cancel := context.WithTimeout(context.Background(), pingTimeout)
	defer cancel()
	var ended []string
	var now int64
	err := n.db.own.QueryRow(ctx, n.db.statements.ended, xids).Scan(&ended, &now)
	if err != nil {
		ended = xids
	}
	due := notices{}
	n.mu.Lock()
	for _, xid := range ended {
		for key, earliest := range n.open[xid] {
			due.add(key, earliest)
		}
		delete(n.open, xid)
	}
	n.mu.Unlock()
	var payloads []string
	for key, earliest := range due {
		wait := time.Duration(max(key.by-now, 0)) * time.Microsecond
		notice := driver.Notice{Topic: key.topic, State: key.state, Due: earliest, Wait: wait}
		payloads = append(payloads, payloadOf(notice))
	}
	if err == nil && len(payloads) > 0 {
		_, _ = n.db.own.Exec(ctx, `SELECT pg_notify('asyncgen', payload) FROM unnest($1::text[]) AS payload`, payloads)
	}
	return len(ended) > 0
}
