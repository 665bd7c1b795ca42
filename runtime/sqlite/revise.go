package sqlite

import (
	"context"
	"errors"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

const (
	// fillSize is the number of rows that one transaction adds to the index. Each may change another of its pages.
	fillSize = 2000
	// fillKey names the record whose version is the number of the last row that was added.
	fillKey = "/revision/2"
)

// Revise fills the index in short transactions, which other writers come between. Several processes may share that work.
func (db *database) Revise(ctx context.Context, _ int) error {
	// The triggers take care of each row after this one.
	var last int64
	err := db.transact(ctx, func(w *writer) error {
		if _, err := w.conn.ExecContext(context.WithoutCancel(ctx), ids2); err != nil {
			return err
		}
		return w.number(ctx, &last, `SELECT seq FROM asyncgen_messages ORDER BY seq DESC LIMIT 1`)
	})
	for done := false; err == nil && !done; {
		err = db.transact(ctx, func(w *writer) error {
			from, to := int64(0), last
			if err := w.number(ctx, &from, `SELECT version FROM asyncgen_records WHERE key = ?1`, fillKey); err != nil {
				return err
			}
			if done = from >= last; done {
				return nil
			}
			if err := w.number(ctx, &to, `SELECT seq FROM asyncgen_messages WHERE seq > ?1 ORDER BY seq LIMIT 1 OFFSET ?2`, from, fillSize-1); err != nil {
				return err
			}
			if _, err := w.Exec(ctx, fillIDs+` WHERE seq > ?1 AND seq <= ?2`, from, to); err != nil {
				return err
			}
			return w.statements.Set(ctx, w, driver.Record{Key: fillKey, Version: to, Keep: driver.Forever})
		})
	}
	return err
}

func (db *database) transact(ctx context.Context, fn func(*writer) error) error {
	if _, err := db.Writer(ctx); err != nil {
		return err
	}
	defer db.writer.Close()
	err := fn(db.writer)
	if err == nil {
		_, err = db.writer.Apply(ctx, sqlq.Step{}, true)
	}
	return errors.Join(err, ctx.Err())
}

// number leaves n as it is if the query gives no row.
func (w *writer) number(ctx context.Context, n *int64, query string, args ...any) error {
	return w.Query(ctx, query, args, func(row sqlq.Scanner) error { return row.Scan(n) })
}
