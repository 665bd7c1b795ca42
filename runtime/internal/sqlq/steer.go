package sqlq

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const (
	// steerSize is the number of rows that are cancelled or rescheduled together.
	steerSize = 1000
	// maxMisses is how often a row that waits is tried again, if another transaction has it.
	maxMisses      = 5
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
	// interrupting is set for a Cancel that may have to wait for the methods that it cancels.
	// interrupted has their rows, which are counted.
	interrupting []driver.Filter
	interrupted  map[int64]bool
}

// steer runs fn, and returns its count. Inside a transaction, an error leaves nothing changed.
func (e *Engine) steer(ctx context.Context, fn func(context.Context, *steering) error) (int, error) {
	s := &steering{Engine: e}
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

// matches reads the rows of a filter at one instant, so that none is missed as it changes its state.
func (s *steering) matches(ctx context.Context, f driver.Filter) (rows []driver.Row, err error) {
	selected, err := s.selectRows(ctx, f)
	if err != nil {
		return nil, err
	}
	query := `SELECT seq, state, due, token FROM ` + selected.from + ` WHERE ` + selected.where + ` AND ` + flagged +
		` = 0 ORDER BY ` + selected.order
	collect := func(from Scanner) error {
		var r driver.Row
		err := from.Scan(&r.Seq, (*int)(&r.State), &r.Due, &r.Token)
		rows = append(rows, r)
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

func lastSentFirst(a, b driver.Row) int { return cmp.Compare(b.Seq, a.Seq) }

// change runs fn in a transaction, and adds what it returns to the count once that stands.
func (s *steering) change(ctx context.Context, fn func(context.Context, steerer) (int, error)) (err error) {
	var n int
	if s.tx != nil {
		n, err = fn(ctx, s.tx)
		err = s.named(err)
	} else {
		err = s.writeInterrupting(ctx, func(ctx context.Context, w Writer) (err error) {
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
		locked, err := tx.LockWaiting(ctx, slices.DeleteFunc(slices.Clone(group), func(r driver.Row) bool {
			return r.Token != 0 || r.State == driver.InBroker
		}))
		done := map[int64]bool{}
		for i := range locked {
			row := &locked[i]
			if done[row.Seq] = true; !row.State.IsUnfinished() {
				continue
			}
			if c, changed := next(row); changed {
				changes = append(changes, c)
			}
			if now = row.Now; !s.interrupted[row.Seq] {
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

// moveWaiting changes the rows of a filter that wait. It comes back for those that a worker's round has just then.
func (s *steering) moveWaiting(ctx context.Context, f driver.Filter, next func(*Row) (driver.Change, bool)) error {
	var missed map[int64]bool
	for misses := 0; ; misses++ {
		rows, err := s.matches(ctx, f)
		rows = slices.DeleteFunc(rows, func(r driver.Row) bool {
			return r.Token != 0 || r.State == driver.InBroker || missed != nil && !missed[r.Seq]
		})
		slices.SortFunc(rows, lastSentFirst)
		missed = map[int64]bool{}
		for group := range slices.Chunk(rows, steerSize) {
			if err != nil {
				return err
			}
			err = s.move(ctx, group, next, func(_ context.Context, _ steerer, rest []driver.Row) (int, error) {
				for _, r := range rest {
					missed[r.Seq] = true
				}
				return 0, nil
			})
		}
		if err != nil || len(missed) == 0 || misses == maxMisses || !driver.Pause(ctx, misses/3) {
			return err
		}
	}
}

// Reschedule implements [driver.Store].
func (e *Engine) Reschedule(ctx context.Context, f driver.Filter, due time.Time) (int, error) {
	return e.steer(ctx, func(ctx context.Context, s *steering) error {
		// With one time for all, the rows keep their order.
		var at int64
		return s.moveWaiting(ctx, f, func(r *Row) (driver.Change, bool) {
			if at == 0 {
				at = r.Now + Micros(time.Until(due))
			}
			to, moves := r.Rescheduled(r.Now, at)
			md := r.Message().Metadata
			wire.SetTime(md, wire.Due, due)
			return driver.Change{From: r.Row, To: to, Metadata: md}, moves
		})
	})
}
