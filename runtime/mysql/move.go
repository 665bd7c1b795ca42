package mysql

import (
	"context"
	"slices"
	"strconv"

	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// Move keeps the lock on a row that was claimed just before, but only for the moment that is left of the transaction.
func (w *writer) Move(ctx context.Context, m sqlq.Move) ([]int64, error) {
	locked, err := w.states(ctx, seqsOf(m.Rows), exclusive)
	if err != nil {
		return nil, err
	}
	return w.move(ctx, m, allowed(m, locked))
}

// allowed returns the rows that a move may take, in the states that were found.
func allowed(m sqlq.Move, found map[int64]sqlq.Row) []sqlq.Row {
	return slices.DeleteFunc(slices.Clone(m.Rows), func(r sqlq.Row) bool {
		now, ok := found[r.Seq]
		return !ok || !m.Allows(r, now)
	})
}

func (q querier) move(ctx context.Context, m sqlq.Move, rows []sqlq.Row) ([]int64, error) {
	shifts, expires := make([]sqlq.Shift, len(rows)), "NULL"
	for i, r := range rows {
		shifts[i] = sqlq.Shift{From: r, To: sqlq.Row{Topic: m.To, Due: m.Due, Metadata: r.Metadata}}
	}
	if m.Keep > 0 {
		expires = strconv.FormatInt(m.Due+sqlq.Micros(m.Keep), 10)
	}
	if err := q.shift(ctx, shifts, func(*sqlq.Row) string { return expires }); err != nil {
		return nil, err
	}
	return seqsOf(rows), nil
}

// Move must never try to lock a row that has just been claimed or deleted.
// InnoDB gives no lock back before the transaction ends, so the first would lose its lease.
// For the second it would lock a gap, which can keep out every send.
//
// So a transaction of the engine's first takes shared locks, and looks at what it got. Those keep
// workers away while the application's transaction takes its own, on the rows that turned out to wait.
func (tx joined) Move(ctx context.Context, m sqlq.Move) ([]int64, error) {
	if len(m.Rows) == 0 {
		return nil, nil
	}
	var rows []sqlq.Row
	if err := tx.db.asideFor(ctx, func(ctx context.Context) error {
		w, err := tx.db.writer(ctx)
		if err != nil {
			return err
		}
		defer w.Close()
		// Two transactions that both had a shared lock on a row would deadlock as they wrote it.
		return w.holding(ctx, tx.db.lockName("move"), func() (err error) {
			rows, err = tx.lockWaiting(ctx, w, m)
			return err
		})
	}); err != nil {
		return nil, err
	}
	return tx.move(ctx, m, rows)
}

// lockWaiting returns the rows of a move that the transaction can write at once.
func (tx joined) lockWaiting(ctx context.Context, w *writer, m sqlq.Move) (rows []sqlq.Row, err error) {
	held, err := w.states(ctx, seqsOf(m.Rows), shared)
	if err == nil {
		held, err = tx.states(ctx, seqsOf(allowed(m, held)), shared)
	}
	if err == nil {
		err = w.exec(ctx, "ROLLBACK")
	}
	if err == nil {
		held, err = tx.states(ctx, seqsOf(allowed(m, held)), exclusive)
	}
	if err == nil {
		rows, err = w.writtenByReader(ctx,
			slices.DeleteFunc(slices.Clone(m.Rows), func(r sqlq.Row) bool { return held[r.Seq].Seq != 0 }))
	}
	return append(rows, allowed(m, held)...), err
}

// writtenByReader returns those of some rows that were written by the transaction that read them,
// which therefore has their locks.
// A reading is of a commit or of the reader's own write.
// So it is the latter if the row is in that state, but not by its last commit.
func (w *writer) writtenByReader(ctx context.Context, read []sqlq.Row) ([]sqlq.Row, error) {
	committed, err := w.states(ctx, seqsOf(read), "")
	read = slices.DeleteFunc(read, func(r sqlq.Row) bool { return isSame(r, committed[r.Seq]) })
	if err != nil || len(read) == 0 {
		return nil, err
	}
	for _, statement := range []string{"ROLLBACK", "SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED", "BEGIN"} {
		if _, err := w.Exec(ctx, statement); err != nil {
			w.session.broken = true
			return nil, err
		}
	}
	written, err := w.states(ctx, seqsOf(read), "")
	return slices.DeleteFunc(read, func(r sqlq.Row) bool { return !isSame(r, written[r.Seq]) }), err
}
