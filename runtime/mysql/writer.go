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
	open    bool
	// flowLock is the service whose lock the next Look is to take.
	flowLock string
}

func (db *database) Writer(ctx context.Context) (sqlq.Writer, error) { return db.writer(ctx) }

func (db *database) writer(ctx context.Context) (*writer, error) {
	for again := true; ; again = false {
		c, err := db.sessions.take(ctx)
		if err != nil {
			return nil, err
		}
		w := &writer{querier: db.on(c), session: c, open: true}
		if c.readOnly {
			// The server would let an administrator write, and the primary would never hear of it.
			err = w.failed(ctx, errReadOnly)
		} else if _, err = w.Exec(ctx, "BEGIN"); err == nil {
			return w, nil
		}
		// The session may only have been stale.
		if w.Close(); !again || !c.broken || ctx.Err() != nil {
			return nil, err
		}
	}
}

func (w *writer) commit(ctx context.Context) error {
	_, err := w.Exec(ctx, "COMMIT")
	w.open = err != nil
	return err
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
	err = w.settle(ctx, &result, step.Delete, `DELETE FROM `+bySeq)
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
		err = w.exec(ctx, insertRecord+` ON DUPLICATE KEY UPDATE version = version + $2`, sqlq.RecordArgs(step.Add[i])...)
	}
	return result, err
}

// settle runs a statement, which lacks its WHERE, on the rows that still have their leases and that nobody has locked.
func (w *writer) settle(ctx context.Context, result *sqlq.Result, leases []sqlq.Lease, statement string, args ...any) error {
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

// claim finds rows without a lock, and then locks them by their numbers. A search that
// locked would also take the first row that is not due, and a change to that would pass it over.
func (w *writer) claim(ctx context.Context, c sqlq.Claim) (rows []sqlq.Row, err error) {
	const maxPage = 8000
	page, lastSeq, seqs := c, int64(0), []int64(nil)
	// Other workers have locked some of the first.
	for page.Limit = min(2*c.Limit, maxPage); len(rows) < c.Limit; page.Limit = min(4*page.Limit, maxPage) {
		seqs = seqs[:0]
		err = w.query(ctx, `SELECT due, seq FROM {messages} {by due} WHERE `+sqlq.Chosen+` AND (due > $2 OR due = $2 AND seq > $7) AND due <= {now} ORDER BY due, seq LIMIT $6`,
			page.Args(lastSeq), func(from sqlq.Scanner) error {
				err := from.Scan(&page.From, &lastSeq)
				seqs = append(seqs, lastSeq)
				return err
			})
		if err == nil && len(seqs) > 0 {
			err = w.query(ctx, `SELECT seq, due, lease, id, command, metadata, payload, `+sqlq.Flagged+` FROM `+listed("$1")+
				` WHERE topic = $2 AND due <= {now} LIMIT $3`+exclusiveOfListed, []any{list(seqs), c.Topic, c.Limit - len(rows)}, sqlq.CollectRows(&rows))
		}
		if err != nil {
			return nil, err
		}
		if len(seqs) < page.Limit {
			break
		}
	}
	// One that was put back meanwhile may have been met twice, and has a later time.
	slices.SortFunc(rows, func(a, b sqlq.Row) int { return byDue(a.Due, a.Seq, b.Due, b.Seq) })
	rows, seqs = slices.CompactFunc(rows, func(a, b sqlq.Row) bool { return a.Seq == b.Seq }), seqs[:0]
	for i := range rows {
		seqs = append(seqs, rows[i].Seq)
	}
	return rows, w.execOn(ctx, seqs, `UPDATE `+bySeq+` SET lease = $1 + seq, due = {now} + $2`, c.Salt, sqlq.Micros(c.Lease))
}
