package postgres

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// This file has the two calls of a writer that each send many statements in one round trip.

func (w *writer) Look(ctx context.Context, look sqlq.Look) (sqlq.Looked, error) {
	watch := &w.db.snapshots
	if len(look.Sequences) > 0 && !w.begun {
		watch.check(ctx, querier{w.conn}, w.db.dialect.Cached("{messages}"))
	}
	known := watch.floors.Load()
	if known != nil && len(look.Sequences) > 0 {
		found, origin, err := w.lookAbove(ctx, look, known)
		if err != nil || origin == known.origin && !known.areRefutedBy(&found) {
			return found, err
		}
		watch.floors.CompareAndSwap(known, newFloors(origin))
	}
	look.Rows = look.Searches()
	found, err := w.look(ctx, look, func(batch *pgx.Batch, found *sqlq.Looked) {
		queue(batch, w.db.statements.now, nil, sqlq.ScanInto(&found.Now))
	})
	if known != nil && known.areRefutedBy(&found) {
		watch.floors.CompareAndSwap(known, newFloors(known.origin))
	}
	return found, err
}

// lookAbove also returns the origin of the numbers. If that is not the floors', it may have missed rows.
func (w *writer) lookAbove(ctx context.Context, look sqlq.Look, f *floors) (_ sqlq.Looked, origin string, _ error) {
	var heads []sqlq.Row
	search, ceiling := f.search(look.Sequences)
	found, err := w.look(ctx, look, func(batch *pgx.Batch, found *sqlq.Looked) {
		w.db.queueSearch(batch, search, sqlq.CollectRows(&heads))
		queue(batch, w.db.statements.nowAndOrigin, []any{w.db.dialect.Cached("{messages}")},
			func(row sqlq.Scanner) error { return row.Scan(&found.Now, &origin) })
	})
	if err == nil {
		f.raise(look.Sequences, heads, ceiling)
		found.Rows = append(found.Rows, heads...)
	}
	return found, origin, err
}

// look leaves the sequences and the time to last, which adds its statements to the batch.
func (w *writer) look(ctx context.Context, look sqlq.Look, last func(*pgx.Batch, *sqlq.Looked)) (sqlq.Looked, error) {
	found := sqlq.Looked{Claimed: make([][]sqlq.Row, len(look.Claims))}
	found.Rows = make([]sqlq.Row, 0, len(look.Seqs)+2*len(look.Keys))
	batch, statements := w.batch(), &w.db.statements
	w.db.queueSearch(batch, sqlq.SearchFor(lockBySeq, look.Seqs), sqlq.CollectRows(&found.Rows))
	for i, c := range look.Claims {
		found.Claimed[i] = roomFor(c)
		queue(batch, statements.lockClaimable, c.Args(), sqlq.CollectRows(&found.Claimed[i]))
	}
	if len(look.Keys) > 0 {
		// Each later statement has a snapshot of its own, and so sees all that a lock's last holder did.
		queue(batch, statements.lockKeys, []any{look.Keys}, sqlq.Collect(&found.Keys))
	}
	w.db.queueSearch(batch, look.Gates, sqlq.CollectGates(&found.Gates))
	for _, search := range look.Rows {
		w.db.queueSearch(batch, search, sqlq.CollectRows(&found.Rows))
	}
	last(batch, &found)
	err := w.send(ctx, batch, false)
	for _, rows := range found.Claimed {
		// A row that has changed during the statement may be out of its place.
		slices.SortFunc(rows, sqlq.ByPlace)
	}
	return found, err
}

func (w *writer) Apply(ctx context.Context, step sqlq.Step, commit bool) (sqlq.Result, error) {
	result := sqlq.Result{Claimed: make([][]sqlq.Row, len(step.Claims))}
	batch, statements := w.batch(), &w.db.statements
	if step.Remove.Len > 0 {
		s := removalOf(step.Remove)
		queue(batch, w.db.dialect.Cached(s.sql), s.args, sqlq.Collect(&result.Removed))
	}
	if step.Update.Len > 0 {
		w.queue(batch, updateOf(step.Update))
	}
	if len(step.Set) > 0 {
		s := insertOf(sqlq.Records(step.Set)).and(sqlq.Overwrite + ` RETURNING name`)
		queue(batch, w.db.dialect.Cached(s.sql), s.args, sqlq.Collect(&result.Written))
	}
	w.queueExpiries(batch, step.Expire)
	batch, err := w.queueInserts(ctx, batch, step.Insert)
	if err != nil {
		return result, err
	}
	if len(step.Drop) > 0 {
		batch.Queue(w.db.dialect.SQL(sqlq.DropJournals(step.Drop)))
	}
	for i, c := range step.Claims {
		result.Claimed[i] = roomFor(c)
		queue(batch, statements.claim, c.Args(c.Salt, sqlq.Micros(c.Lease)), sqlq.CollectMessages(&result.Claimed[i]))
	}
	if len(step.Add) > 0 {
		w.queue(batch, insertOf(sqlq.Records(step.Add)).and(sqlq.AddToRecord))
	}
	for _, n := range step.Tell {
		batch.Queue(`SELECT pg_notify('asyncgen', $1)`, payloadOf(n))
	}
	if commit {
		batch.Queue("COMMIT")
	}
	if len(step.Read) > 0 {
		batch.Queue("SELECT " + steering)
		queue(batch, statements.contents, []any{step.Read}, sqlq.CollectContents(&result.Read))
	}
	if err := w.send(ctx, batch, commit); err != nil {
		return result, err
	}
	for _, rows := range result.Claimed {
		// RETURNING promises no order.
		slices.SortFunc(rows, sqlq.ByPlace)
	}
	if len(result.Removed) < step.Remove.Len {
		result.Locked = w.stillHeld(ctx, except(step.Leases(), result.Removed))
	}
	return result, nil
}

// roomFor spares a claim the growing of its list, where that is likely to fill.
func roomFor(c sqlq.Claim) []sqlq.Row {
	if c.State != driver.Ready {
		return nil
	}
	return make([]sqlq.Row, 0, min(c.Limit, 256))
}

func (w *writer) queue(batch *pgx.Batch, s statement) {
	batch.Queue(w.db.dialect.Cached(s.sql), s.args...)
}

func (w *writer) queueExpiries(batch *pgx.Batch, list []driver.Expiry) {
	for statement, deletes := range map[string]bool{w.db.statements.expire: false, w.db.statements.unset: true} {
		var keys []string
		var owners [][]byte
		var keeps []int64
		for _, e := range list {
			if deletes == (e.Keep <= 0) {
				keys = append(keys, e.Key)
				owners = append(owners, []byte(e.Owner))
				keeps = append(keeps, sqlq.Micros(e.Keep))
			}
		}
		if len(keys) > 0 {
			batch.Queue(statement, keys, owners, keeps)
		}
	}
}

// queueInserts sends each full chunk at once, since a batch is encoded whole before any of it is sent.
// It returns the batch that has the rest.
func (w *writer) queueInserts(ctx context.Context, batch *pgx.Batch, inserts []sqlq.Bulk) (*pgx.Batch, error) {
	for _, rows := range inserts {
		left := rows.Len
		for chunk := range rows.Chunks(rows.Len, chunkSize) {
			w.queue(batch, insertOf(chunk).and(rows.OnConflict()))
			if left -= chunk.Len; left == 0 {
				break
			}
			if err := w.send(ctx, batch, false); err != nil {
				return nil, err
			}
			batch = w.batch()
		}
	}
	return batch, nil
}
