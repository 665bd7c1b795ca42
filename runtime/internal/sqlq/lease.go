package sqlq

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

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

// leased is a lease, and its [driver.Keeper].
type leased struct {
	driver.Lease
	engine *Engine
	// since is a time before the lease last began. The mutex of [leases] guards it.
	since time.Time
}

// Held implements [driver.Keeper]. It goes by the clock too, since a process that was frozen may not have noticed yet.
func (h *leased) Held() bool {
	e := h.engine
	e.leases.mu.Lock()
	defer e.leases.mu.Unlock()
	return e.leases.byToken[h.Token] == h && time.Since(h.since) < e.safeAge() &&
		(h.Err() == nil || errors.Is(context.Cause(h), driver.ErrClosed))
}

// Drop implements [driver.Keeper].
func (h *leased) Drop() { h.engine.leases.drop(h.Token) }

// safeAge is that at which a lease which was not renewed is given up.
func (e *Engine) safeAge() time.Duration { return e.settings.Lease / looks * (looks - spareLooks) }

// leases is the rows that are being renewed, by token.
type leases struct {
	mu      sync.Mutex
	byToken map[int64]*leased
	// used says that there has been one since wereInUse was last called.
	used bool
}

// newSalt leaves room to add a row's number.
func newSalt() int64 { return 1 + rand.Int64N(1<<62) }

// take renews the lease on a claimed row until it is dropped.
func (e *Engine) take(row *Row, token int64, since time.Time) *driver.Lease {
	h := &leased{engine: e, since: since}
	h.Row = row.Row
	h.Token = token
	h.Message = row.Message()
	h.Keeper = h
	h.Slow = time.Since(since) > lockPatience/2
	h.Begin(e.open)
	e.litter.add(h.Message)
	l := &e.leases
	l.mu.Lock()
	defer l.mu.Unlock()
	l.byToken[token] = h
	l.used = true
	return &h.Lease
}

func (l *leases) drop(token int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if h := l.byToken[token]; h != nil {
		delete(l.byToken, token)
		h.End(nil)
	}
}

// wereInUse reports whether there has been any lease since the last call.
func (l *leases) wereInUse() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	used := l.used
	l.used = len(l.byToken) > 0
	return used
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
			old = append(old, Lease{h.Row.Seq, h.Token})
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
