package simulation

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// This file has what people and other programs do to commands that were sent.

// cancel picks one of the last commands, and goes through its ticket if it has one. It prefers one that is running.
func (w *world) cancel() {
	recent := w.model.commands[max(0, len(w.model.commands)-6):]
	if len(recent) == 0 {
		return
	}
	c, bus := pick(w, recent), w.anyBus()
	prefersLeased := w.oneIn(2)
	if prefersLeased && len(w.leases) > 0 {
		c = cmp.Or(w.model.subjectOf(pick(w, w.leases).msg), c)
	}
	id, ticket := c.id, c.ticket
	if id == "" {
		return
	}
	w.log("cancel #%d", c.n)
	c.cancelAsked = true
	w.calling(func() func() {
		n := 1
		var err error
		if ticket == nil {
			n, err = bus.Backlog().Cancel(context.Background(), async.BacklogQuery{ID: id})
		} else {
			err = ticket.Cancel(context.Background())
		}
		return func() {
			if n > 0 && err == nil && c.cancelledAt.IsZero() {
				c.cancelledAt = time.Now()
			}
		}
	})
}

// operate replays or deletes one of the store's dead letters, and reports whether there is one.
func (w *world) operate() bool {
	if w.isDown() {
		return false
	}
	dead := slices.DeleteFunc(w.rows(), func(r driver.Found) bool { return r.State != driver.Dead || r.Running })
	if len(dead) == 0 {
		return false
	}
	r, letters := pick(w, dead), w.anyBus().DeadLetters()
	replays := w.oneIn(2)
	how, verb := letters.Delete, "deletes"
	// A call that waited would come back as a send, with twenty attempts over eight hours.
	c := w.model.own(r.Message)
	f := w.model.workflowOf(r.Message)
	if replays && (c != nil && !c.waits && c.replays == 0 || f != nil && r.Command == "plan" && f.replays == 0) {
		how, verb = letters.Replay, "replays"
	}
	w.log("an operator %s %s", verb, describe(r.Message))
	w.calling(func() func() {
		_ = how(context.Background(), r.ID)
		return func() {}
	})
	return true
}

// setLimit changes the number of limit=, for one key or for all, or removes such a change.
func (w *world) setLimit() {
	bus, key, limit := w.anyBus(), pick(w, []string{"", "0", "1"}), w.random.IntN(4)
	w.log("set the limit of %q to %d", key, limit)
	w.occupySchedulers()
	var err error
	w.unlocked(func() { err = bus.SetLimit(w.t.Context(), limitedGroup, key, async.LimitConfig{Limit: limit}) })
	if err != nil {
		w.model.violate("the limit cannot be set: %v", err)
	}
	w.model.limits[key] = limit
	w.step()
	w.oweSweep()
}

// lock is another transaction's, on a row or a key.
type lock struct {
	// key is empty for a row.
	key     string
	until   time.Time
	release func()
}

// meddle does what others may do to a row that waits: lock it or one of its keys for a second, or delete it by hand.
func (w *world) meddle() {
	rows := slices.DeleteFunc(w.rows(), func(r driver.Found) bool {
		return r.Topic != queue || r.Running || r.State == driver.Dead || w.model.own(r.Message) == nil
	})
	if len(rows) == 0 {
		return
	}
	r := pick(w, rows)
	switch c, n := w.model.own(r.Message), w.random.IntN(6); {
	case n < 2 && r.IsKeyed():
		key := pick(w, keysOf(&r.Row))
		w.log("lock %.12s", key)
		w.locks = append(w.locks, &lock{key: key, until: time.Now().Add(time.Second), release: func() {}})
	case n < 4:
		w.lockRow(r)
	case !c.tracked && !c.waits:
		w.deleteByHand(r, c)
	}
}

// lockRow changes the row in a transaction that is rolled back.
func (w *world) lockRow(r driver.Found) {
	w.log("lock row %d", r.Seq)
	ctx := context.Background()
	tx, _ := w.memory.Begin(ctx)
	only := driver.Filter{Part: driver.All, Seqs: []int64{r.Seq}}
	_, _ = w.memory.Reschedule(driver.WithTx(ctx, tx), only, time.Now())
	w.locks = append(w.locks, &lock{until: time.Now().Add(time.Second), release: tx.Rollback})
}

// deleteByHand leases the row and settles it, which the store does without a thought for its keys or its batch.
func (w *world) deleteByHand(r driver.Found, c *command) {
	ctx := context.Background()
	leases, _ := driver.Take(ctx, w.memory, []driver.Row{r.Row})
	if len(leases) == 0 {
		return
	}
	w.log("delete row %d by hand, %s", r.Seq, describe(r.Message))
	_ = w.memory.Commit(ctx, driver.Write{Settle: &driver.Settlement{Lease: leases[0]}})
	c.deletedByHand = true
	w.model.orphaned = append(w.model.orphaned, keysOf(&r.Row)...)
	w.oweSweep()
}

func (w *world) isLocked(key string) bool {
	return slices.ContainsFunc(w.locks, func(l *lock) bool { return l.key == key })
}

// unlockMoves returns a move for each lock whose time is over.
func (w *world) unlockMoves() (moves []func()) {
	for _, l := range w.locks {
		if time.Until(l.until) <= 0 {
			moves = append(moves, func() {
				l.release()
				w.locks = slices.DeleteFunc(w.locks, func(other *lock) bool { return other == l })
			})
		}
	}
	return moves
}
