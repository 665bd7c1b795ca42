package mysql

import (
	"context"
	"slices"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/sqlpool"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// writer is a transaction on one of the engine's sessions. MySQL has no RETURNING, and no
// SKIP LOCKED in a write. So it first locks rows with a query, and then writes those that it got.
type writer struct {
	querier
	session *session
	// open says that a statement has begun the transaction, and no COMMIT has ended it.
	open bool
	// hasKeys says that the session may have the locks of some keys.
	hasKeys bool
}

func (db *database) Writer(ctx context.Context) (sqlq.Writer, error) { return db.writer(ctx) }

func (db *database) writer(ctx context.Context) (*writer, error) {
	c, err := db.sessions.take(ctx, true)
	if err != nil {
		return nil, err
	}
	w := &writer{querier: db.on(c), session: c}
	w.used = &w.open
	if db.takesBlocks {
		w.block = new(block)
	}
	if c.readOnly {
		// The server would let an administrator write, and the primary would never hear of it.
		defer w.Close()
		return nil, w.failed(ctx, errReadOnly)
	}
	return w, nil
}

func (w *writer) commit(ctx context.Context) error {
	freesKeys := w.hasKeys && w.block != nil
	statement := "COMMIT"
	if freesKeys {
		statement = "BEGIN NOT ATOMIC COMMIT; " + freeAllKeys + "; END"
	}
	if _, err := w.Exec(ctx, statement); err != nil {
		return inDoubt{err}
	}
	w.open = false
	w.hasKeys = w.hasKeys && !freesKeys
	return nil
}

func (w *writer) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), sqlpool.PingTimeout)
	defer cancel()
	if w.open && !w.session.broken {
		_, err := w.Exec(ctx, "ROLLBACK")
		w.session.broken = err != nil
	}
	w.freeKeys(ctx)
	w.db.sessions.give(w.session)
}

func (db *database) Renew(ctx context.Context, leases []sqlq.Lease, by time.Duration) (r sqlq.Renewal, err error) {
	w, err := db.writer(ctx)
	if err != nil {
		return r, err
	}
	defer w.Close()
	held, locked, err := w.lockHeld(ctx, leases)
	if err != nil {
		return r, err
	}
	seqs, tokens := split(held)
	if err = w.execOn(ctx, seqs, `UPDATE `+bySeq+` SET due = {now} + $1`, sqlq.Micros(by)); err == nil {
		err = w.commit(ctx)
	}
	return sqlq.Renewal{Renewed: tokens, Locked: locked}, err
}

func split(leases []sqlq.Lease) (seqs, tokens []int64) {
	for _, l := range leases {
		seqs = append(seqs, l.Seq)
		tokens = append(tokens, l.Token)
	}
	return seqs, tokens
}

// lockHeld locks the rows that still have their leases. locked has the tokens of those that another transaction has.
func (w *writer) lockHeld(ctx context.Context, leases []sqlq.Lease) (held []sqlq.Lease, locked []int64, err error) {
	seqs, _ := split(leases)
	own, err := w.states(ctx, seqs, exclusive)
	if err != nil {
		return nil, nil, err
	}
	passed, err := w.states(ctx, slices.DeleteFunc(seqs, func(seq int64) bool { return own[seq].Seq != 0 }), "")
	for _, l := range leases {
		if row, ok := own[l.Seq]; ok && row.Token == l.Token {
			held = append(held, l)
		} else if row, ok := passed[l.Seq]; ok && row.Token == l.Token {
			locked = append(locked, l.Token)
		}
	}
	return held, locked, err
}

// shortPayload is the longest that is read while the transaction has its locks. That saves a round trip,
// and a process that freezes cannot keep the server from sending so little.
const shortPayload = " AND length(payload) <= 1024"

func (w *writer) Apply(ctx context.Context, step sqlq.Step, commit bool) (result sqlq.Result, err error) {
	contents := sqlq.CollectContents(&result.Read)
	err = w.inBlocks(ctx, func() (err error) {
		if result, err = w.apply(ctx, step); err != nil {
			return err
		}
		return w.queryOn(ctx, step.Read, sqlq.ContentColumns, shortPayload, contents)
	})
	if err != nil {
		return result, uncommitted{err}
	}
	if !commit {
		return result, nil
	}
	if err := w.commit(ctx); err != nil {
		return result, err
	}
	w.freeKeys(ctx)
	long := slices.DeleteFunc(slices.Clone(step.Read), func(seq int64) bool {
		return slices.ContainsFunc(result.Read, func(c sqlq.Content) bool { return c.Seq == seq })
	})
	err = w.queryOn(ctx, long, sqlq.ContentColumns, "", contents)
	return result, err
}

func (w *writer) apply(ctx context.Context, step sqlq.Step) (result sqlq.Result, err error) {
	if err = w.remove(ctx, &result, &step); err == nil {
		err = w.Update(ctx, step.Update)
	}
	if err == nil {
		result.Written, err = w.set(ctx, step.Set)
	}
	if err == nil {
		err = w.expire(ctx, step.Expire)
	}
	for i := 0; err == nil && i < len(step.Insert); i++ {
		err = w.InsertBulk(ctx, step.Insert[i])
	}
	if err == nil && len(step.Drop) > 0 {
		err = w.exec(ctx, sqlq.DropJournals(step.Drop))
	}
	result.Claimed = make([][]sqlq.Row, len(step.Claims))
	for i := 0; err == nil && i < len(step.Claims); i++ {
		result.Claimed[i], err = w.claim(ctx, step.Claims[i])
	}
	if err == nil {
		err = w.insert(ctx, recordsOf(step.Add), `version = version + VALUES(version)`)
	}
	return result, err
}

func (w *writer) remove(ctx context.Context, result *sqlq.Result, step *sqlq.Step) (err error) {
	held := step.Leases()
	if !step.Checked {
		held, result.Locked, err = w.lockHeld(ctx, held)
	}
	if err != nil || len(held) == 0 {
		return err
	}
	seqs, tokens := split(held)
	result.Removed = tokens
	for chunk := range step.Remove.Chunks(maxCases, maxBytes) {
		if err := w.remember(ctx, chunk, tokens); err != nil {
			return err
		}
	}
	return w.execOn(ctx, seqs, `DELETE FROM `+bySeq)
}

// remember copies to the history those of some rows that are to be kept, and have one of the tokens.
func (w *writer) remember(ctx context.Context, rows sqlq.Bulk, tokens []int64) error {
	all := rows.Column("seq").Ints
	var kept []int64
	for i, token := range rows.Column("token").Ints {
		if rows.Column("keep").Ints[i] > 0 && slices.Contains(tokens, token) {
			kept = append(kept, all[i])
		}
	}
	if len(kept) == 0 {
		return nil
	}
	var args params
	value := func(column string) string { return casesOf(rows.Column(column), all, &args) }
	statement := sqlq.Remember(value, bySeq+` WHERE seq IN (`+list(kept)+`)`)
	return w.exec(ctx, statement, args...)
}
