package mysql

import (
	"context"
	"slices"

	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// A claim finds rows without a lock, and then locks them by their numbers. A search that locked would also
// take the first row that is not due, which a change would then pass over, and meet those that are not committed.
const (
	// found is the rest of a query for a page of rows.
	// Its parameters are those of [sqlq.Claim.Args], and the number after which it starts.
	found = ` FROM {messages} {by due} WHERE ` + sqlq.Chosen +
		` AND (due > $2 OR due = $2 AND seq > $7) AND due <= {now} ORDER BY due, seq LIMIT $6`
	// claimedColumns are [sqlq.Columns].
	claimedColumns = `SELECT seq, due, lease, id, command, metadata, payload, ` + sqlq.Flagged
	maxPage        = 8000
)

func (w *writer) claim(ctx context.Context, c sqlq.Claim) (rows []sqlq.Row, err error) {
	// A full claim nearly always takes just this statement, whose lock does not reach into its inner query.
	err = w.query(ctx, claimedColumns+` FROM (SELECT seq AS n`+found+`) AS page STRAIGHT_JOIN `+bySeq+` ON seq = n
		WHERE topic = $1 AND due <= {now}`+exclusiveOfListed, c.Args(0), sqlq.CollectRows(&rows))
	if err == nil && len(rows) < c.Limit {
		rows, err = w.claimPages(ctx, c, rows)
	}
	if err != nil {
		return nil, err
	}
	slices.SortFunc(rows, func(a, b sqlq.Row) int { return byDue(a.Due, a.Seq, b.Due, b.Seq) })
	return rows, w.execOn(ctx, seqsOf(rows), `UPDATE `+bySeq+` SET lease = $1 + seq, due = {now} + $2`, c.Salt,
		sqlq.Micros(c.Lease))
}

// claimPages adds to the rows of a claim, in ever longer pages, since other transactions may have
// locked any number of the first.
func (w *writer) claimPages(ctx context.Context, c sqlq.Claim, rows []sqlq.Row) ([]sqlq.Row, error) {
	page, lastSeq := c, int64(0)
	for read := c.Limit; read == page.Limit && len(rows) < c.Limit; {
		page.Limit, read = min(4*page.Limit, maxPage), 0
		own := map[int64]bool{}
		for i := range rows {
			own[rows[i].Seq] = true
		}
		var seqs []int64
		err := w.query(ctx, `SELECT due, seq`+found, page.Args(lastSeq), func(from sqlq.Scanner) error {
			err := from.Scan(&page.From, &lastSeq)
			read++
			if !own[lastSeq] {
				seqs = append(seqs, lastSeq)
			}
			return err
		})
		if err == nil && len(seqs) > 0 {
			err = w.query(ctx,
				claimedColumns+` FROM `+listed("$1")+` WHERE topic = $2 AND due <= {now} LIMIT $3`+exclusiveOfListed,
				[]any{list(seqs), c.Topic, c.Limit - len(rows)}, sqlq.CollectRows(&rows))
		}
		if err != nil {
			return nil, err
		}
	}
	return rows, nil
}
