package simulation

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/cryptotest"
	"time"
	_ "unsafe" // For go:linkname.

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// This file has what exact replay needs besides the gates.
//
// A bus's goroutines also race between two calls to its store, most of all a delivery with its queue's scheduler. So
// the simulation holds one of them back wherever the bus calls code that it was given: the clock, the logger, and a
// lease's context. In fake time, a sleep of a nanosecond ends only when all other goroutines are blocked.

// lastUUIDTime keeps UUIDs of version 7 rising within a process. Each run starts at the same fake time, so an earlier
// run would otherwise decide the tracking numbers of this one.
//
//go:linkname lastUUIDTime github.com/google/uuid.lastV7time
var lastUUIDTime int64

// seedTrackingNumbers has them, and through them all jitter, follow from the seed.
func seedTrackingNumbers(t *testing.T, seed uint64) {
	cryptotest.SetGlobalRandom(t, seed)
	lastUUIDTime = 0
}

// nameCallbacks gives each new callback a tracking number that depends on its command alone,
// since the deliveries of one commit draw theirs in no order.
func (m *model) nameCallbacks(put []driver.Envelope) {
	for _, e := range put {
		msg := e.Message
		if !isCallback(msg) || strings.HasPrefix(msg.UUID, "#") {
			continue
		}
		c := m.commands[numberOf(msg)]
		if c.callbackNames[msg.UUID] == "" {
			c.callbackNames[msg.UUID] = fmt.Sprintf("#%d.%d", c.n, len(c.callbackNames))
		}
		msg.UUID = c.callbackNames[msg.UUID]
	}
}

// now is the clock of a bus that has a store. A delivery reads it between freeing its worker and settling its row,
// and so lets the scheduler take that worker first.
func (w *world) now() time.Time {
	if !w.inStore.Load() {
		time.Sleep(time.Nanosecond)
	}
	return time.Now()
}

// yieldingLog discards its records.
// It does for a delivery that is settled without a try what [world.now] does for others.
type yieldingLog struct{ slog.Handler }

func (yieldingLog) Enabled(context.Context, slog.Level) bool { return true }
func (l yieldingLog) WithAttrs([]slog.Attr) slog.Handler     { return l }

func (yieldingLog) Handle(_ context.Context, r slog.Record) error {
	// Other records may be written under a mutex, which would stop the fake clock.
	if strings.HasPrefix(r.Message, "async: command") || strings.HasPrefix(r.Message, "async: call") {
		time.Sleep(time.Nanosecond)
	}
	return nil
}

// letContextsEnd has a call whose context has ended return only after all that was derived from the same cause.
func letContextsEnd() { time.Sleep(100 * time.Nanosecond) }

// heldBack is the parent context of a lease that a worker is given. Asking whether the lease has ended is the first
// thing that a delivery does, so the deliveries of one commit wait here, and go on one by one.
type heldBack struct {
	context.Context
	process *process
	label   string
	// passed says that nothing more waits here.
	passed atomic.Bool
}

func (h *heldBack) Err() error {
	passed := h.passed.Swap(true)
	if !passed {
		h.process.wait(context.Background(), busCode, h.label)
	}
	return nil
}

// occupySchedulers has the queue's scheduler in each process wait at a gate. A change of the controls then cannot race
// with it, though that rewinds its cursors one by one.
func (w *world) occupySchedulers() {
	for _, watch := range w.watches {
		if watch.topic == queue && !watch.process.dead {
			watch.tell(driver.Notice{Topic: queue, State: driver.Cancelled, Due: math.MaxInt64})
		}
	}
	w.step()
}

// rewind follows the start of a process, whose own rewinding races with its scheduler's first turn.
func (w *world) rewind(p *process) {
	for _, watch := range w.watches {
		if watch.process != p || watch.topic != queue {
			continue
		}
		for _, state := range watch.states {
			watch.tell(driver.Notice{Topic: queue, State: state, Due: driver.Start().Due})
		}
	}
}

// apart changes the error of a commit that settles some rows to one after which each is settled by itself.
// Their goroutines would otherwise try again in one instant: the relay's always, and a worker's with a smaller form.
func apart(err error, look driver.Look, isOutbox bool) error {
	if err != nil && (len(look.Seqs) > 1 || len(look.Seqs) > 0 && isOutbox) {
		return fmt.Errorf("%w: %w", driver.ErrRefused, err)
	}
	return err
}

// exchangeInOrder leases the reminders and the outbox's rows one at a time. No context holds their deliveries back,
// and two of one schedule, or two copies of one message, would wait at gates that look the same.
func (l *storeLink) exchangeInOrder(
	ctx context.Context, remove []*driver.Settlement, claims []driver.Claim,
) (driver.Exchanged, error) {
	w := l.world
	if len(claims) == 0 || claims[0].Topic == queue {
		return w.memory.Exchange(ctx, remove, claims)
	}
	one := claims[0]
	one.Limit = 1
	x, err := w.memory.Exchange(ctx, remove, []driver.Claim{one})
	for _, watch := range w.watches {
		if err == nil && len(x.Claimed[0]) > 0 && watch.process == l.process && watch.topic == one.Topic {
			watch.keep(driver.Notice{State: one.State, Due: x.Claimed[0][0].Row.Due})
		}
	}
	return x, err
}

// wouldRace reports a message of which the feed's process has a copy that has yet to start.
// Both could go on in one instant, to gates that look the same.
func (f *feed) wouldRace(q *queued) bool {
	return slices.ContainsFunc(f.unsettled, func(l *lease) bool {
		return l.msg.UUID == q.msg.UUID && !l.started
	})
}
