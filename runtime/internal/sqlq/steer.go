package sqlq

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const (
	// steerSize is the number of rows that are cancelled or rescheduled together.
	steerSize = 1000
	// lockPatience is how long a row that waits is tried again, if another transaction has it.
	lockPatience   = time.Second
	interruptEvery = 500 * time.Millisecond
)

// steerer is the transaction in which one group of rows is changed.
type steerer interface {
	Querier
	Mover
}

// steering is one Cancel or Reschedule under way.
type steering struct {
	*Engine
	// tx is the context's transaction, or nil. Without one, each group commits by itself.
	tx    Tx
	count int
	// only is a further condition on its rows.
	only string
	// onlyMoved leaves a row that stays as it is out of the count.
	onlyMoved bool
	// impatient says that a row which another transaction has is not worth waiting for.
	impatient bool
	// interrupting is set for a Cancel that may have to wait for the methods that it cancels.
	// interrupted has their rows, which are counted.
	interrupting []driver.Filter
	interrupted  map[int64]bool
}

// steer runs fn, and returns its count. Inside a transaction, an error leaves nothing changed.
func (e *Engine) steer(ctx context.Context, only string, fn func(context.Context, *steering) error) (int, error) {
	s := &steering{Engine: e, only: only}
	if driver.TxFrom(ctx) == nil {
		err := fn(ctx, s)
		return s.count, err
	}
	if err := e.InTx(ctx, func(ctx context.Context) (err error) {
		if s.tx, err = e.Join(ctx); err != nil {
			return err
		}
		if tx, ok := s.tx.(Steerable); ok {
			return tx.Steered(ctx, func() error { return fn(ctx, s) })
		}
		return fn(ctx, s)
	}); err != nil {
		return 0, err
	}
	return s.count, nil
}

// match is the little that is kept of each row while a great many are changed.
type match struct {
	seq, due, token int64
	state           driver.State
}

func (m *match) row() driver.Row {
	return driver.Row{Seq: m.seq, State: m.state, Due: m.due, Token: m.token}
}

// lastSentFirst divides some rows into those that are changed together, from the last that was sent to the first.
func lastSentFirst(rows []match) iter.Seq[[]driver.Row] {
	slices.SortFunc(rows, func(a, b match) int { return cmp.Compare(b.seq, a.seq) })
	return func(yield func([]driver.Row) bool) {
		for group := range slices.Chunk(rows, steerSize) {
			if !yield(each(group, (*match).row)) {
				return
			}
		}
	}
}

// matches reads the rows of a filter at one instant, so that none is missed as it changes its state.
func (s *steering) matches(ctx context.Context, f driver.Filter) (rows []match, err error) {
	selected, err := s.selectRows(ctx, f)
	if err != nil {
		return nil, err
	}
	query := `SELECT seq, state, due, token FROM ` + selected.from + ` WHERE ` + selected.where + ` AND ` + flagged +
		` = 0 AND ` + s.only + ` ORDER BY ` + selected.order
	if f.UpTo > 0 {
		query += fmt.Sprint(` LIMIT `, f.UpTo)
	}
	collect := func(from Scanner) error {
		var m match
		err := from.Scan(&m.seq, (*int)(&m.state), &m.due, &m.token)
		rows = append(rows, m)
		return err
	}
	if s.tx != nil {
		err = s.named(s.tx.Query(ctx, s.dialect.SQL(query), selected.args, collect))
	}
	// A transaction's snapshot may be older than the command that it names.
	if s.tx == nil || err == nil && len(rows) == 0 && f.ID != "" {
		err = s.read(ctx, selected.use, query, selected.args, collect)
	}
	return rows, err
}

// change runs fn in a transaction, and adds what it returns to the count once that stands.
func (s *steering) change(ctx context.Context, fn func(context.Context, steerer) (int, error)) (err error) {
	var n int
	if s.tx != nil {
		n, err = fn(ctx, s.tx)
		err = s.named(err)
	} else {
		var interrupt func(context.Context) error
		if s.interrupting != nil {
			interrupt = s.interruptRunning
		}
		err = s.writeInterrupting(ctx, interrupt, func(ctx context.Context, w Writer) (err error) {
			n, err = fn(ctx, w)
			return err
		})
	}
	if err == nil {
		s.count += n
	}
	return err
}

// move changes those of some rows that wait, in one transaction. next reports false for a row that counts and stays as
// it is. rest is then given the others, and returns how many of them count.
func (s *steering) move(
	ctx context.Context, group []driver.Row, next func(*Row) (driver.Change, bool),
	rest func(context.Context, steerer, []driver.Row) (int, error),
) error {
	var changes []driver.Change
	var now int64
	err := s.change(ctx, func(ctx context.Context, tx steerer) (n int, err error) {
		changes = nil
		locked, err := s.lockWaiting(ctx, tx, group)
		done := map[int64]bool{}
		for i := range locked {
			row := &locked[i]
			if done[row.Seq] = true; !row.State.IsUnfinished() {
				continue
			}
			c, changed := next(row)
			if changed {
				changes = append(changes, c)
			}
			if now = row.Now; !s.interrupted[row.Seq] && (changed || !s.onlyMoved) {
				n++
			}
		}
		if err == nil && len(changes) > 0 {
			err = tx.Update(ctx, updateOf(changes))
		}
		if err != nil {
			return 0, err
		}
		left := slices.DeleteFunc(slices.Clone(group), func(r driver.Row) bool { return done[r.Seq] })
		more, err := rest(ctx, tx, left)
		return n + more, err
	})
	if err == nil {
		s.announce(nil, changes, now)
	}
	return err
}

func isWaiting(r *driver.Row) bool { return r.Token == 0 && r.State != driver.InBroker }

// lockWaiting locks those of some rows that wait. A worker that has one locked is about to lease it or to let it go,
// so that is waited for. The row could otherwise start, though it looked as if it had been cancelled in time.
func (s *steering) lockWaiting(ctx context.Context, tx steerer, group []driver.Row) (locked []Row, err error) {
	rows := slices.DeleteFunc(slices.Clone(group), func(r driver.Row) bool { return !isWaiting(&r) })
	for began, misses := time.Now(), 0; len(rows) > 0; misses++ {
		more, err := tx.LockWaiting(ctx, rows)
		locked = append(locked, more...)
		if err != nil || len(more) == len(rows) || s.impatient {
			return locked, err
		}
		if rows, err = s.stillWaiting(ctx, tx, rows, more); err != nil {
			return nil, err
		}
		s.impatient = time.Since(began) > lockPatience
		if len(rows) > 0 && !driver.Sleep(time.Millisecond<<min(misses, 5), ctx.Done()) {
			return nil, ctx.Err()
		}
	}
	return locked, nil
}

// stillWaiting returns those of some rows that are not among the locked ones, and have no lease now.
func (s *steering) stillWaiting(
	ctx context.Context, tx steerer, rows []driver.Row, locked []Row,
) ([]driver.Row, error) {
	isLocked := setOf(each(locked, func(r *Row) int64 { return r.Seq }))
	rows = slices.DeleteFunc(rows, func(r driver.Row) bool { return isLocked[r.Seq] })
	latest, err := s.latest(ctx, tx, rows)
	waits := map[int64]bool{}
	for _, r := range latest {
		waits[r.Seq] = r.State.IsUnfinished() && isWaiting(&r.Row)
	}
	return slices.DeleteFunc(rows, func(r driver.Row) bool { return !waits[r.Seq] }), err
}

// latest reads some rows as they were last committed, and locks none.
func (s *steering) latest(ctx context.Context, tx steerer, rows []driver.Row) (found []Row, err error) {
	search := rowsOf(each(rows, func(r *driver.Row) int64 { return r.Seq }))
	if w, ok := tx.(Writer); ok {
		looked, err := w.Look(ctx, Look{Rows: []Search{search}})
		return looked.Rows, err
	}
	// The application's snapshot may be old.
	err = s.search(ctx, search, CollectRows(&found))
	return found, err
}

// moveWaiting changes the rows of a filter that wait, and leaves the others.
func (s *steering) moveWaiting(ctx context.Context, f driver.Filter, next func(*Row) (driver.Change, bool)) error {
	rows, err := s.matches(ctx, f)
	rows = slices.DeleteFunc(rows, func(m match) bool { return !isWaiting(new(m.row())) })
	for group := range lastSentFirst(rows) {
		if err != nil {
			break
		}
		err = s.move(ctx, group, next, func(context.Context, steerer, []driver.Row) (int, error) { return 0, nil })
	}
	return err
}

// Reschedule implements [driver.Store].
func (e *Engine) Reschedule(ctx context.Context, f driver.Filter, due time.Time) (int, error) {
	return e.steer(ctx, `NOT `+isAside, func(ctx context.Context, s *steering) error {
		// With one time for all, the rows keep their order.
		var at int64
		s.onlyMoved = f.OnlyMoved
		return s.moveWaiting(ctx, f, func(r *Row) (driver.Change, bool) {
			if at == 0 {
				at = r.Now + Micros(time.Until(due))
			}
			to, moves := r.Rescheduled(r.Now, at)
			md := r.Message().Metadata
			wire.SetTime(md, wire.Due, due)
			to.SetExpires(md)
			return driver.Change{From: r.Row, To: to, Metadata: md}, moves && !r.KeepsItsTime(md)
		})
	})
}
