package sqlq

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// hold is a row that this process has leased. Its message's context leads to it.
type hold struct {
	Lease
	since time.Time
	// end ends the message's context.
	end context.CancelFunc
	// finished says that a batch has deleted the row.
	finished atomic.Bool
}

type holdKey struct{}

// leases is the holds that are being renewed, by token.
type leases struct {
	mu   sync.Mutex
	held map[int64]*hold
}

// newSalt leaves room to add a row's number.
func newSalt() int64 { return 1 + rand.Int64N(1<<62) }

// take renews the lease on a claimed row until it is dropped, and returns its message.
func (l *leases) take(ctx context.Context, row *Row, salt int64) (*hold, *message.Message) {
	h := &hold{Lease: Lease{Seq: row.Seq, Token: salt + row.Seq}, since: time.Now()}
	ctx, h.end = context.WithCancel(ctx)
	msg := row.message()
	msg.SetContext(context.WithValue(ctx, holdKey{}, h))
	l.mu.Lock()
	defer l.mu.Unlock()
	l.held[h.Token] = h
	return h, msg
}

func (l *leases) drop(tokens ...Lease) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, t := range tokens {
		if h := l.held[t.Token]; h != nil {
			delete(l.held, t.Token)
			h.end()
		}
	}
}

func (l *leases) olderThan(age time.Duration) []Lease {
	l.mu.Lock()
	defer l.mu.Unlock()
	var old []Lease
	for _, h := range l.held {
		if time.Since(h.since) >= age {
			old = append(old, h.Lease)
		}
	}
	return old
}

// keepLeases renews five times a lease, so that a few renewals may fail. Short methods need none.
func (e *Engine) keepLeases() {
	interval := e.settings.Lease / 5
	for driver.Sleep(interval, e.life.Done()) {
		old := e.leases.olderThan(interval / 2)
		if len(old) == 0 {
			continue
		}
		ctx, cancel := context.WithTimeout(e.life, max(interval, time.Second))
		tokens, err := e.db.Renew(ctx, old, e.settings.Lease)
		cancel()
		if err != nil {
			e.report("renew leases", err)
			continue
		}
		kept := setOf(tokens)
		for _, l := range old {
			if !kept[l.Token] {
				e.leases.drop(l)
			}
		}
	}
}
