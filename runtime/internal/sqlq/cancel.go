package sqlq

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Cancel implements [driver.Store]. It goes from the last row to the first, so that the end of one
// command of a sequence cannot start the next.
func (e *Engine) Cancel(ctx context.Context, filters ...driver.Filter) (int, error) {
	return e.steer(ctx, `cancelling = 0`, func(ctx context.Context, s *steering) error {
		if s.dialect.OneWriter && s.tx == nil {
			s.interrupting, s.interrupted = filters, map[int64]bool{}
		}
		err := s.interruptRunning(ctx)
		var rows []match
		for i := 0; err == nil && i < len(filters); i++ {
			if f := filters[i]; f.Waiting || f.Target != "" {
				// A row with a lease may have started, or have gone to the broker.
				err = s.moveWaiting(ctx, f, cancellationOf)
				continue
			}
			var more []match
			more, err = s.matches(ctx, filters[i])
			rows = append(rows, more...)
		}
		for group := range lastSentFirst(rows) {
			if err != nil {
				break
			}
			err = s.move(ctx, group, cancellationOf, s.flagAll)
		}
		return err
	})
}

func cancellationOf(r *Row) (driver.Change, bool) {
	return driver.Change{From: r.Row, To: r.CancelledAt(r.Now)}, !r.Cancelling
}

// flagAll returns how many of some rows were not cancelled before.
func (s *steering) flagAll(ctx context.Context, tx steerer, rows []driver.Row) (int, error) {
	if len(rows) == 0 {
		return 0, nil
	}
	rows, err := s.flag(ctx, tx, rows)
	return len(slices.DeleteFunc(rows, func(r driver.Row) bool { return s.interrupted[r.Seq] })), err
}

// interruptRunning reaches methods without a write, since one of them may have the only write lock.
func (s *steering) interruptRunning(ctx context.Context) error {
	for _, f := range s.interrupting {
		if f.Target != "" || f.Waiting || f.State != "" && f.State != wire.Running {
			continue
		}
		f.State = wire.Running
		rows, err := s.matches(ctx, f)
		if err == nil && len(rows) > 0 {
			err = s.named(s.bypass.Interrupt(ctx, each(rows, func(m *match) int64 { return m.token })))
		}
		if err != nil {
			return err
		}
		for _, m := range rows {
			if !s.interrupted[m.seq] {
				s.interrupted[m.seq] = true
				s.count++
			}
		}
	}
	return nil
}

// writeInterrupting is writePatiently.
// While it waits for the lock, it has interrupt reach the methods that have started meanwhile, unless that is nil.
func (e *Engine) writeInterrupting(
	ctx context.Context, interrupt func(context.Context) error, fn func(context.Context, Writer) error,
) error {
	for interrupt != nil {
		waiting, giveUp := context.WithCancel(ctx)
		timer := time.AfterFunc(interruptEvery, giveUp)
		inTime := sync.OnceValue(timer.Stop)
		err := e.writePatiently(waiting, func(ctx context.Context, w Writer) error {
			if !inTime() {
				return context.Canceled
			}
			return fn(ctx, w)
		})
		giveUp()
		if inTime() || ctx.Err() != nil {
			return err
		}
		if err := interrupt(ctx); err != nil {
			return err
		}
	}
	return e.writePatiently(ctx, fn)
}
