package simulation

import (
	"context"
	"fmt"
	"slices"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// This file has the two calls that lease rows.

func (l *storeLink) Exchange(
	ctx context.Context, remove []*driver.Settlement, claims []driver.Claim,
) (x driver.Exchanged, err error) {
	w := l.world
	look := driver.Look{Claims: claims}
	for _, s := range remove {
		look.Seqs = append(look.Seqs, s.Lease.Row.Seq)
	}
	err = l.callWithFault(ctx, "exchange"+describeLook(look), func(f fault) (err error) {
		x, err = l.exchangeInOrder(ctx, remove, claims)
		for i, failure := range x.Removed {
			if failure == nil {
				w.settled(remove[i])
			}
		}
		for i, leases := range x.Claimed {
			x.Claimed[i] = l.adopt(leases, f, true)
		}
		return err
	})
	return x, apart(err, look, len(remove) > 0 && remove[0].Lease.Row.Target != "")
}

func describeLook(look driver.Look) (label string) {
	if len(look.Seqs)+len(look.Keys) > 0 {
		label = fmt.Sprintf(" rows %v keys %.12s", look.Seqs, look.Keys)
	}
	for _, c := range look.Claims {
		label += " " + c.Topic + ":" + stateName(c.State)
	}
	return label
}

func stateName(s driver.State) string {
	return [...]string{"cancelled", "first", "high", "ready", "low", "new", "blocked", "in broker", "dead"}[s]
}

// preview is a round that fails at its first look. That look tells a round's gate from those of other rounds.
type preview struct {
	driver.Round
	first driver.Look
}

func (p *preview) Look(look driver.Look) (driver.Facts, error) {
	p.first = look
	return driver.Facts{}, errRefused
}

func (l *storeLink) Round(ctx context.Context, fn func(driver.Round) error) error {
	w := l.world
	var p preview
	_ = fn(&p)
	err := l.callWithFault(ctx, "round"+describeLook(p.first), func(f fault) error {
		r := &round{link: l, fault: f, seen: map[int64]driver.Row{}}
		err := w.memory.Round(ctx, func(inner driver.Round) error {
			r.inner = inner
			return fn(r)
		})
		for _, write := range r.changes.Writes {
			w.committed(write)
		}
		w.checkRound(r)
		if r.needsSweep() {
			w.oweSweep()
		}
		return err
	})
	if err != nil && len(p.first.Seqs) > 0 {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.settlementsFailed(p.first.Seqs)
	}
	return apart(err, p.first, false)
}

// round passes a bus's round on to the store. It is used under the locks of both the world and the store.
type round struct {
	link  *storeLink
	inner driver.Round
	fault fault
	// claims is false for one that asks only for certain rows.
	claims bool
	// seen has the rows that were read, and changes what was committed.
	seen    map[int64]driver.Row
	changes driver.Changes
}

// needsSweep reports a round whose later visits nobody will make,
// or that may have counted a holder which was deleted by hand.
func (r *round) needsSweep() bool {
	return r.fault == unanswered || r.link.closing || slices.ContainsFunc(r.changes.Update, func(c driver.Change) bool {
		return c.To.State == driver.Blocked && slices.Contains(r.link.world.model.orphaned, c.To.Line)
	})
}

func (r *round) Look(look driver.Look) (driver.Facts, error) {
	w := r.link.world
	if w.sabotage == hidesSequences {
		look.Sequences = nil
	}
	facts, err := r.inner.Look(look)
	r.claims = r.claims || len(look.Claims) > 0
	facts.Keys = slices.DeleteFunc(slices.Clone(facts.Keys), w.isLocked)
	if w.sabotage == hidesWaiters {
		facts.Rows = slices.DeleteFunc(facts.Rows, func(row driver.Row) bool { return row.State == driver.Blocked })
	}
	for _, row := range slices.Concat(slices.Concat(facts.Claimed...), facts.Rows) {
		r.seen[row.Seq] = row
	}
	return facts, err
}

func (r *round) Commit(c driver.Changes) ([]*driver.Lease, error) {
	w := r.link.world
	for _, write := range c.Writes {
		w.model.nameCallbacks(write.Put)
		w.log("  %s", describeWrite(write))
	}
	for _, change := range c.Update {
		w.log("  row %d is %s %.12s", change.To.Seq, stateName(change.To.State), change.To.Line)
	}
	leases, err := r.inner.Commit(c)
	if err != nil {
		return nil, err
	}
	r.changes = c
	leases = r.link.adopt(leases, r.fault, r.claims)
	if r.fault == unanswered {
		return nil, errUnanswered
	}
	return leases, nil
}
