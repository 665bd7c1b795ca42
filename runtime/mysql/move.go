package mysql

import (
	"context"
	"maps"
	"slices"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

func seqsIn(rows []driver.Row) []int64 {
	seqs := make([]int64, len(rows))
	for i := range rows {
		seqs[i] = rows[i].Seq
	}
	return seqs
}

// waitingIn returns the numbers of the rows that have no lease, in order.
func waitingIn(states map[int64]driver.Row) []int64 {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(states)), func(seq int64) bool { return states[seq].Token != 0 })
}

// lockWaiting locks and reads some rows, and returns those that have no lease.
func (q querier) lockWaiting(ctx context.Context, seqs []int64) (rows []sqlq.Row, err error) {
	err = q.queryOn(ctx, seqs, sqlq.BareColumns, exclusive, sqlq.CollectMessages(&rows))
	return slices.DeleteFunc(rows, func(r sqlq.Row) bool { return r.Token != 0 }), err
}

// LockWaiting keeps the lock on a row that was claimed just before, but only for the moment that is left of the
// transaction.
func (w *writer) LockWaiting(ctx context.Context, rows []driver.Row) ([]sqlq.Row, error) {
	return w.lockWaiting(ctx, seqsIn(rows))
}

// LockWaiting must never try to lock a row that has just been claimed or deleted.
// InnoDB gives no lock back before the transaction ends, so the first would lose its lease.
// For the second it would lock a gap, which can keep out every send.
//
// So a transaction of the engine's first takes shared locks, and looks at what it got. Those keep
// workers away while the application's transaction takes its own, on the rows that turned out to wait.
func (tx joined) LockWaiting(ctx context.Context, rows []driver.Row) (locked []sqlq.Row, err error) {
	if len(rows) == 0 {
		return nil, nil
	}
	err = tx.db.asideFor(ctx, func(ctx context.Context) error {
		w, err := tx.db.writer(ctx)
		if err != nil {
			return err
		}
		defer w.Close()
		// Two transactions that both had a shared lock on a row would deadlock as they wrote it.
		return w.holding(ctx, tx.db.lockName("move"), func() (err error) {
			locked, err = tx.lockBeside(ctx, w, rows)
			return err
		})
	})
	return locked, err
}

func (tx joined) lockBeside(ctx context.Context, w *writer, rows []driver.Row) ([]sqlq.Row, error) {
	held, err := w.states(ctx, seqsIn(rows), shared)
	if err == nil {
		held, err = tx.states(ctx, waitingIn(held), shared)
	}
	if err == nil {
		err = w.exec(ctx, "ROLLBACK")
	}
	var own []int64
	if err == nil {
		own, err = w.writtenByReader(ctx,
			slices.DeleteFunc(slices.Clone(rows), func(r driver.Row) bool { return held[r.Seq].Seq != 0 }))
	}
	if err != nil {
		return nil, err
	}
	return tx.lockWaiting(ctx, append(own, waitingIn(held)...))
}

// writtenByReader returns the numbers of those of some rows that were written by the transaction that read them,
// which therefore has their locks.
// A reading is of a commit or of the reader's own write.
// So it is the latter if the row is in that state, but not by its last commit.
func (w *writer) writtenByReader(ctx context.Context, read []driver.Row) ([]int64, error) {
	committed, err := w.states(ctx, seqsIn(read), "")
	read = slices.DeleteFunc(read, func(r driver.Row) bool { return r == committed[r.Seq] })
	if err != nil || len(read) == 0 {
		return nil, err
	}
	for _, statement := range []string{"ROLLBACK", "SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED", "BEGIN"} {
		if _, err := w.Exec(ctx, statement); err != nil {
			w.session.broken = true
			return nil, err
		}
	}
	written, err := w.states(ctx, seqsIn(read), "")
	return seqsIn(slices.DeleteFunc(read, func(r driver.Row) bool { return r != written[r.Seq] })), err
}
