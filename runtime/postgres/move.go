package postgres

import (
	"context"
	"slices"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// mover is the [sqlq.Mover] of any transaction.
type mover struct {
	db *database
	q  sqlq.Querier
}

// LockWaiting first locks the rows, and looks at what it got. No condition can keep a statement from locking a row that
// is claimed just then, and only a rollback gives a lock back. So it then tries again with the others, the later half
// first, since workers claim the earliest.
func (m mover) LockWaiting(ctx context.Context, rows []driver.Row) (locked []sqlq.Row, err error) {
	seqs := make([]int64, len(rows))
	for i := range rows {
		seqs[i] = rows[i].Seq
	}
	for groups := [][]int64{seqs}; len(groups) > 0; {
		group := groups[0]
		groups = groups[1:]
		if len(group) == 0 {
			continue
		}
		waiting, spoiled, err := m.lockGroup(ctx, group)
		if err != nil {
			return nil, err
		}
		if !spoiled {
			locked = append(locked, waiting...)
			continue
		}
		group = nil
		for _, row := range waiting {
			group = append(group, row.Seq)
		}
		groups = append(groups, group[len(group)/2:], group[:len(group)/2])
	}
	return locked, nil
}

// lockGroup returns the rows that wait. It is spoiled, and keeps no lock, if it has met one that has a lease.
func (m mover) lockGroup(ctx context.Context, seqs []int64) (waiting []sqlq.Row, spoiled bool, err error) {
	if _, err := m.q.Exec(ctx, "SAVEPOINT asyncgen_move"); err != nil {
		return nil, false, err
	}
	if err := m.q.Query(ctx, m.db.statements.lockWaiting, []any{seqs}, sqlq.CollectMessages(&waiting)); err != nil {
		return nil, false, err
	}
	found := len(waiting)
	waiting = slices.DeleteFunc(waiting, func(r sqlq.Row) bool { return r.Token != 0 })
	if spoiled = len(waiting) < found; spoiled {
		_, err = m.q.Exec(ctx, "ROLLBACK TO SAVEPOINT asyncgen_move")
	}
	if err == nil {
		_, err = m.q.Exec(ctx, "RELEASE SAVEPOINT asyncgen_move")
	}
	return waiting, spoiled, err
}

func (m mover) Update(ctx context.Context, rows sqlq.Bulk) error { return m.run(ctx, updateOf(rows)) }

func (m mover) InsertBulk(ctx context.Context, rows sqlq.Bulk) error {
	return m.run(ctx, insertOf(rows).and(rows.OnConflict()))
}

func (m mover) run(ctx context.Context, s statement) error {
	_, err := m.q.Exec(ctx, m.db.dialect.Cached(s.sql), s.args...)
	return err
}

// Steered reads each setting that steering changes, to set it again afterwards.
func (tx joined) Steered(ctx context.Context, fn func() error) error {
	var restore string
	if err := tx.Query(ctx, `SELECT 'SELECT ' || string_agg(format('set_config(%L, %L, true)', name,
		current_setting(name)), ', ')
		FROM unnest(string_to_array($1::text, ' ')) AS name`, []any{steered}, sqlq.ScanInto(&restore)); err != nil {
		return err
	}
	_, err := tx.Exec(ctx, "SELECT "+steering)
	if err == nil {
		err = fn()
	}
	if err == nil {
		_, err = tx.Exec(ctx, restore)
	}
	return err
}
