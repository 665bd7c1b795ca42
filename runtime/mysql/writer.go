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
	// flowLock is the service whose lock the next Look is to take.
	flowLock string
}

func (db *database) Writer(ctx context.Context) (sqlq.Writer, error) { return db.writer(ctx) }

func (db *database) writer(ctx context.Context) (*writer, error) {
	c, err := db.sessions.take(ctx, true)
	if err != nil {
		return nil, err
	}
	w := &writer{querier: db.on(c), session: c}
	w.used = &w.open
	if c.readOnly {
		// The server would let an administrator write, and the primary would never hear of it.
		defer w.Close()
		return nil, w.failed(ctx, errReadOnly)
	}
	return w, nil
}

func (w *writer) commit(ctx context.Context) error {
	_, err := w.Exec(ctx, "COMMIT")
	if err != nil {
		return inDoubt{err}
	}
	w.open = false
	return nil
}

func (w *writer) Close() {
	if w.open && !w.session.broken {
		ctx, cancel := context.WithTimeout(context.Background(), sqlpool.PingTimeout)
		defer cancel()
		_, err := w.Exec(ctx, "ROLLBACK")
		w.session.broken = err != nil
	}
	w.db.sessions.give(w.session)
}

func (db *database) Renew(ctx context.Context, leases []sqlq.Lease, by time.Duration) (sqlq.Renewal, error) {
	w, err := db.writer(ctx)
	if err != nil {
		return sqlq.Renewal{}, err
	}
	defer w.Close()
	var r sqlq.Result
	err = w.settle(ctx, &r, leases, `UPDATE `+bySeq+` SET due = {now} + $1`, sqlq.Micros(by))
	if err == nil {
		err = w.commit(ctx)
	}
	return sqlq.Renewal{Renewed: r.Settled, Locked: r.Locked}, err
}

func (w *writer) Apply(ctx context.Context, step sqlq.Step, commit bool) (sqlq.Result, error) {
	result, err := w.apply(ctx, step)
	if err != nil {
		return result, uncommitted{err}
	}
	if commit {
		err = w.commit(ctx)
	}
	return result, err
}

func (w *writer) apply(ctx context.Context, step sqlq.Step) (result sqlq.Result, err error) {
	err = w.remove(ctx, &result, step.Delete)
	for i := 0; err == nil && i < len(step.Update); i++ {
		u := step.Update[i]
		if err = checkTopic(u.To.Topic); err == nil {
			err = w.settle(ctx, &result, []sqlq.Lease{u.Lease}, sqlq.Updated, u.Args(u.Seq, u.Token)...)
		}
	}
	if settled := len(result.Settled); err == nil {
		err = w.settle(ctx, &result, step.Release, `UPDATE `+bySeq+` SET lease = 0, due = {now}`)
		result.Settled = result.Settled[:settled]
	}
	if err == nil {
		result.Written, err = w.set(ctx, step.Set)
	}
	if err == nil {
		err = w.insert(ctx, step.Insert)
	}
	result.Claimed = make([][]sqlq.Row, len(step.Claims))
	for i := 0; err == nil && i < len(step.Claims); i++ {
		result.Claimed[i], err = w.claim(ctx, step.Claims[i])
	}
	for i := 0; err == nil && i < len(step.Add); i++ {
		err = w.exec(ctx, insertRecord+` ON DUPLICATE KEY UPDATE version = version + $2`,
			sqlq.RecordArgs(step.Add[i])...)
	}
	return result, err
}

// remove deletes the rows that still have their leases and that nobody has locked. Nearly always that is all
// of them, which one statement can tell. If it is not, that does not say which, and the transaction starts anew.
func (w *writer) remove(ctx context.Context, result *sqlq.Result, leases []sqlq.Lease) error {
	if n := len(leases); n > 0 && n <= maxList && !w.open {
		seqs, tokens := make([]int64, n), make([]int64, n)
		for i, l := range leases {
			seqs[i], tokens[i] = l.Seq, l.Token
		}
		// Tokens are unique, so a row that is in both lists is one of the pairs.
		// The LIMIT keeps the query apart from the deletion.
		deleted, err := w.Exec(ctx, w.db.dialect.SQL(`DELETE {messages} FROM (SELECT seq AS n FROM `+bySeq+
			` WHERE seq IN (`+list(seqs)+`) AND lease IN (`+list(tokens)+`)
			LIMIT $1`+exclusive+`) AS own STRAIGHT_JOIN `+bySeq+` ON seq = n`), n)
		if err == nil && deleted == int64(n) {
			result.Settled = tokens
			return nil
		}
		if err == nil {
			err = w.exec(ctx, "ROLLBACK")
		}
		if err != nil {
			return err
		}
	}
	return w.settle(ctx, result, leases, `DELETE FROM `+bySeq)
}

// settle runs a statement, which lacks its WHERE, on the rows that still have their leases and that nobody has locked.
func (w *writer) settle(
	ctx context.Context, result *sqlq.Result, leases []sqlq.Lease, statement string, args ...any,
) error {
	seqs := make([]int64, len(leases))
	for i, l := range leases {
		seqs[i] = l.Seq
	}
	locked, err := w.states(ctx, seqs, exclusive)
	if err != nil {
		return err
	}
	passed, err := w.states(ctx, slices.DeleteFunc(seqs, func(seq int64) bool { return locked[seq].Seq != 0 }), "")
	if err != nil {
		return err
	}
	var own []int64
	for _, l := range leases {
		switch l.Token {
		case locked[l.Seq].Token:
			own, result.Settled = append(own, l.Seq), append(result.Settled, l.Token)
		case passed[l.Seq].Token:
			result.Locked = append(result.Locked, l.Token)
		}
	}
	return w.execOn(ctx, own, statement, args...)
}
