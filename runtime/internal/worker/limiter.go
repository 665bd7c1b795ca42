package worker

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/scheduler"
)

// reserveAhead is how much of a rate is reserved at once. With less, a late timer would slow a fast queue.
const reserveAhead = 50 * time.Millisecond

// claimAhead is how long before its start a row may be claimed, where its queue has a rate.
const claimAhead = 250 * time.Millisecond

// refundKeep is how long a start that was given back can be used.
const refundKeep = time.Second

// Limits has the fields of async.QueueConfig, with Workers set.
type Limits struct {
	Workers int
	Rate    float64
	Burst   int
}

// limiter keeps the tries of one queue within its limits.
type limiter struct {
	workers int
	slots   *scheduler.Slots
	// rate is nil without one, and tx unless the queue is consumed and the store has only so many transactions.
	rate *rate.Limiter
	// reservations bounds the tries that have reserved a start, since nobody can get ahead of those.
	reservations *scheduler.Slots
	// refunded is when a start was last given back.
	refunded atomic.Pointer[time.Time]
	tx       atomic.Pointer[txShare]
	// lacksTx is the scheduler that claims no tx command until a transaction is released, or nil.
	lacksTx atomic.Pointer[scheduler.Scheduler]
}

func newLimiter(limits Limits) *limiter {
	l := &limiter{workers: limits.Workers, slots: scheduler.NewSlots(limits.Workers)}
	if limits.Rate > 0 {
		l.rate = rate.NewLimiter(rate.Limit(limits.Rate), max(1, limits.Burst))
		l.reservations = scheduler.NewSlots(1 + int(min(limits.Rate*reserveAhead.Seconds(), float64(limits.Workers))))
	}
	return l
}

// room returns how many more rows the rate lets start soon, beyond those in hand that have yet to reserve a start.
// If that is none, wait is when it will be some.
func (l *limiter) room(unreserved int) (n int, wait time.Duration) {
	if l.rate == nil {
		return math.MaxInt, driver.Forever
	}
	perSecond := float64(l.rate.Limit())
	starts := l.rate.Tokens() + perSecond*claimAhead.Seconds() - float64(unreserved)
	if l.refunded.Load() != nil {
		starts++
	}
	if starts >= 1 {
		return int(min(starts, float64(l.workers))), driver.Forever
	}
	return 0, time.Duration(min((1-starts)/perSecond, time.Hour.Seconds())*float64(time.Second)) + time.Millisecond
}

func (l *limiter) isAtItsRate() bool { return l.rate != nil && l.rate.Tokens() < 1 }

// awaitRate reports false if ctx ends first. With ahead, it passes others that wait.
// A try that hasTurn may get a refunded start.
func (l *limiter) awaitRate(ctx context.Context, ahead, hasTurn bool) (ok, waited bool) {
	if l.rate == nil {
		return true, false
	}
	if at := l.refunded.Load(); at != nil {
		isFresh := time.Since(*at) < refundKeep
		if (hasTurn || !isFresh) && l.refunded.CompareAndSwap(at, nil) && isFresh {
			return true, false
		}
	}
	began := time.Now()
	if !l.reservations.Acquire(ctx, ahead) {
		return false, true
	}
	defer l.reservations.Release()
	turn := l.rate.Reserve()
	if !driver.Sleep(turn.Delay(), ctx.Done()) {
		turn.Cancel()
		return false, true
	}
	return true, time.Since(began) > time.Millisecond
}

// awaitWindow waits for any window of a try that has its start of the queue's rate. If it has missed the time that
// its own rate gave it, that start goes to the next try, which would otherwise wait and miss its time as well.
func (l *limiter) awaitWindow(window scheduler.Window, waited bool) bool {
	inTime := window == nil || window.Await(waited)
	if !inTime && l.rate != nil {
		l.refunded.Store(new(time.Now()))
	}
	return inTime
}

// txShare is a queue's part of the store's transactions. Each channel has a token for each one that is open.
type txShare struct{ own, shared chan struct{} }

// shareTransactions divides a pool so that no queue's slow methods can starve another. Each queue with tx
// methods has one transaction to itself. If others consume too, one connection is left for them. The rest is shared.
func shareTransactions(pool int, withTx []*limiter, others bool) {
	spare := pool - len(withTx)
	if others {
		spare--
	}
	// With no room, nothing is ever sent on it.
	shared := make(chan struct{}, max(0, spare))
	for _, l := range withTx {
		l.tx.Store(&txShare{own: make(chan struct{}, 1), shared: shared})
	}
}

// awaitTx waits until the queue may begin a transaction. It returns nil if interrupt closes first.
func (l *limiter) awaitTx(interrupt <-chan struct{}) (release func()) {
	share := l.tx.Load()
	if share == nil {
		return func() {}
	}
	from := share.own
	select {
	case share.own <- struct{}{}:
	default:
		select {
		case share.own <- struct{}{}:
		case share.shared <- struct{}{}:
			from = share.shared
		case <-interrupt:
			return nil
		}
	}
	return func() {
		<-from
		if s := l.lacksTx.Swap(nil); s != nil {
			s.Rewind()
		}
	}
}
