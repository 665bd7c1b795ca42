package simulation

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// leaseTime is how long a store's lease lasts once its process no longer renews it.
const leaseTime = 3 * time.Second

// lease is a store's row or a broker's message in the hands of a process.
type lease struct {
	process *process
	msg     *message.Message
	// name tells its message from any copies.
	name  string
	since time.Time
	// end ends the context that the process was given, and free lets others have the message.
	end, free func()
	// runsOut is set once the process no longer renews the lease.
	runsOut time.Time
	// started says that a method has begun under the lease.
	started bool

	// The rest is for a store's lease. given is what the process has in place of the store's own, so that the
	// simulation chooses when it hears of a cancellation. flagged says that there is one, and told that it has heard.
	given         *driver.Lease
	flagged, told bool
	// limit is the number of its command's limit when it was leased. snoozed says that a SnoozeAll was in force.
	limit   int
	snoozed bool
}

// adopt returns the leases that the process gets for those of the store. With no answer, they are left to run out.
func (l *storeLink) adopt(stored []*driver.Lease, f fault, wereClaimed bool) (given []*driver.Lease) {
	w := l.world
	for _, inner := range stored {
		held := &lease{process: l.process, msg: inner.Message.Copy(), since: time.Now(), free: inner.Keeper.Drop}
		held.name = fmt.Sprintf("row %d, %s", inner.Row.Seq, describe(held.msg))
		held.given = &driver.Lease{Row: inner.Row, Token: inner.Token, Message: inner.Message, Keeper: held}
		parent := &heldBack{Context: context.Background(), process: l.process, label: "receive " + held.name}
		// A signal that a workflow takes is not delivered.
		isTaken := !wereClaimed && wire.IsSignalKey(inner.Row.WaitKey)
		parent.passed.Store(isTaken || inner.Row.Topic != queue || inner.Row.State == driver.Dead)
		held.end = func() {
			parent.passed.Store(true)
			held.given.End(driver.ErrLeaseLost)
		}
		held.given.Begin(parent)
		if f == unanswered {
			held.abandon()
		}
		inner.OnCancel(func() { held.flagged = true })
		w.model.leased(held)
		w.model.lastLease[inner.Row.Seq] = held
		w.log("  %s leases %s", l.name, held.name)
		w.leases = append(w.leases, held)
		given = append(given, held.given)
	}
	return given
}

// Held implements [driver.Keeper].
func (l *lease) Held() bool {
	l.process.wait(context.Background(), busCode, "check the lease of "+l.name)
	return l.given.Err() == nil
}

// Drop implements [driver.Keeper].
func (l *lease) Drop() {
	w := l.process.world
	w.mu.Lock()
	defer w.mu.Unlock()
	l.abandon()
}

// Recheck implements [driver.Keeper].
func (l *lease) Recheck(ctx context.Context) error {
	return l.process.call(ctx, "recheck "+l.name, func() error {
		if l.flagged {
			l.tell()
		}
		return nil
	})
}

func (l *lease) abandon() {
	l.end()
	l.runsOut = cmp.Or(l.runsOut, time.Now().Add(leaseTime))
}

func (l *lease) tell() {
	l.told = true
	l.given.Cancel()
}

// leaseMoves returns a move for each lease that has run out, and each that has yet to hear of its cancellation.
func (w *world) leaseMoves() (moves []func()) {
	for _, l := range w.leases {
		switch {
		case !l.runsOut.IsZero() && time.Until(l.runsOut) <= 0:
			moves = append(moves, func() { w.takeBack(l) })
		case l.runsOut.IsZero() && l.flagged && !l.told:
			moves = append(moves, l.tell)
		}
	}
	return moves
}

// takeBack ends a lease that was not settled.
func (w *world) takeBack(l *lease) {
	w.log("%s loses the lease of %s", l.process.name, l.name)
	if l.given == nil || l.given.Row.State != driver.Dead {
		w.model.interrupted(l.msg)
	}
	l.end()
	l.free()
	w.forget(l)
}

func (w *world) forget(l *lease) {
	w.leases = slices.DeleteFunc(w.leases, func(other *lease) bool { return other == l })
}

// settled is told of each settlement that the store has made.
func (w *world) settled(s *driver.Settlement) {
	w.forget(s.Lease.Keeper.(*lease))
	w.model.settled(s)
	w.model.settledErased(s)
	w.model.settledForWorkflow(s)
	w.model.settledBulk(s)
	if c := w.model.subjectOf(s.Lease.Message); c != nil && !c.erasedAt.IsZero() {
		w.model.dumpIsDue = true
	}
}

// settlementsFailed tells the model of the leased rows of a round that was refused.
func (w *world) settlementsFailed(seqs []int64) {
	for _, r := range w.rows() {
		c := w.model.own(r.Message)
		if c != nil && r.Token != 0 && slices.Contains(seqs, r.Seq) {
			c.refusals++
		}
	}
}

// leasesOf returns those that a process has on a command.
func (w *world) leasesOf(p *process, id string) []*lease {
	return slices.DeleteFunc(slices.Clone(w.leases), func(l *lease) bool { return l.process != p || l.msg.UUID != id })
}

// deliveredAfter reports whether the process has a command only through deliveries that were made after a time.
func (w *world) deliveredAfter(p *process, id string, t time.Time) bool {
	own := w.leasesOf(p, id)
	return len(own) > 0 && !slices.ContainsFunc(own, func(l *lease) bool { return !l.since.After(t) })
}
