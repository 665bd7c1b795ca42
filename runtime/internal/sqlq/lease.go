package sqlq

import (
	"cmp"
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// The rule of leases: a message's context ends before any other process can claim
// its row. A lease is therefore timed from before the statement that took or
// renewed it was sent, by a goroutine that never waits for the database.
// These are fractions of a lease.
const (
	// renewals come five times a lease, so that a few may fail.
	renewals = 5
	// A lease is looked at twenty times, and given up with three of those left.
	looks, spareLooks = 20, 3
)

// leased is a row that this process has claimed. It is its message's context.
type leased struct {
	driver.Scope
	driver.Cancellation
	driver.Counted
	Lease
	engine *Engine
	// id and due are the row's, as it was claimed.
	id  []byte
	due int64
	// since is a time before the lease last began. The mutex of [leases] guards it.
	since time.Time
	// lapsed says that the lease could not be renewed in time, and settled that a write has deleted or updated the row.
	lapsed, settled atomic.Bool
}

// Held implements [driver.Lease]. It goes by the clock too, since a process that was frozen may not have noticed yet.
func (h *leased) Held() bool {
	e := h.engine
	e.leases.mu.Lock()
	defer e.leases.mu.Unlock()
	return h.Err() == nil && time.Since(h.since) < e.safeAge()
}

// Drop implements [driver.Lease].
func (h *leased) Drop() { h.engine.leases.drop(h.Lease) }

// safeAge is that at which a lease which was not renewed is given up.
func (e *Engine) safeAge() time.Duration { return e.settings.Lease / looks * (looks - spareLooks) }

type leasedKey struct{}

func (h *leased) Value(key any) any {
	switch key.(type) {
	case leasedKey, driver.CancellableKey:
		return h
	case driver.CountedKey:
		return &h.Counted
	}
	return h.Scope.Value(key)
}

// leases is the rows that are being renewed, by token.
type leases struct {
	mu      sync.Mutex
	byToken map[int64]*leased
}

// newSalt leaves room to add a row's number.
func newSalt() int64 { return 1 + rand.Int64N(1<<62) }

// take renews the lease on a claimed row until it is dropped, and returns its message.
func (e *Engine) take(ctx context.Context, row *Row, salt int64, since time.Time) (*leased, *message.Message) {
	h := &leased{Lease: Lease{Seq: row.Seq, Token: salt + row.Seq}, engine: e, id: row.ID, due: row.Due, since: since}
	h.Begin(ctx)
	e.litter.add(row)
	msg, l := row.message(), &e.leases
	msg.SetContext(h)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.byToken[h.Token] = h
	return h, msg
}

func (l *leases) drop(tokens ...Lease) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, t := range tokens {
		if h := l.byToken[t.Token]; h != nil {
			delete(l.byToken, t.Token)
			h.End(nil)
		}
	}
}

func (l *leases) all() []*leased {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Values(l.byToken))
}

func (l *leases) olderThan(age time.Duration) []Lease {
	l.mu.Lock()
	defer l.mu.Unlock()
	var old []Lease
	for _, h := range l.byToken {
		if time.Since(h.since) >= age {
			old = append(old, h.Lease)
		}
	}
	return old
}

// renewed takes in the answer to a renewal of asked, which was sent after since.
func (l *leases) renewed(asked []Lease, answer Renewal, since time.Time) {
	renewed, locked := setOf(answer.Renewed), setOf(answer.Locked)
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, lease := range asked {
		switch h := l.byToken[lease.Token]; {
		case h == nil || locked[h.Token]:
		case renewed[h.Token]:
			h.since = since
		default:
			delete(l.byToken, h.Token)
			h.End(driver.ErrLeaseLost)
		}
	}
}

// lapse ends the contexts of the leases that are older than age. They are still renewed
// if that becomes possible, so that a method which goes on regardless may yet run only once.
func (l *leases) lapse(age time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, h := range l.byToken {
		if time.Since(h.since) >= age {
			h.lapsed.Store(true)
			h.End(driver.ErrLeaseLost)
		}
	}
}

func (e *Engine) watchLeases() {
	for driver.Sleep(e.settings.Lease/looks, e.life.Done()) {
		e.leases.lapse(e.safeAge())
	}
}

// keepLeases leaves out the leases of short methods, which need no renewal.
func (e *Engine) keepLeases() {
	interval := cmp.Or(e.settings.RenewEvery, e.settings.Lease/renewals)
	for wait := interval; driver.Sleep(wait, e.life.Done()); {
		wait = interval
		old := e.leases.olderThan(interval / 2)
		if len(old) == 0 {
			continue
		}
		ctx, cancel := bounded(e.life, min(max(e.settings.Lease/renewals, time.Second), statementTimeout))
		since := time.Now()
		answer, err := e.db.Renew(ctx, old, e.settings.Lease)
		cancel()
		e.report("renew leases", err)
		if err == nil {
			e.leases.renewed(old, answer, since)
		}
		if err != nil || len(answer.Locked) > 0 {
			wait = interval / 4
		}
	}
}
