package mysql

import (
	"context"
	"slices"

	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// A claim finds rows without a lock, and then locks them by their numbers. A search that locked would also
// take the first row that is not due, which a change would then pass over, and meet those that are not committed.

const (
	// stillClaimable is checked again under the lock. Its parameters are those of [sqlq.Claim.Args].
	stillClaimable = ` WHERE topic = $1 AND state = $2 AND due <= {now}`
	maxPage        = 8000
)

// reading is some columns of a message, and how to collect them.
type reading struct {
	columns string
	collect func(*[]sqlq.Row) func(sqlq.Scanner) error
}

// withLast is a row that has one more column than its reader knows of.
type withLast struct {
	row  sqlq.Scanner
	last *int
}

func (w withLast) Scan(into ...any) error { return w.row.Scan(append(slices.Clip(into), w.last)...) }

func (w *writer) claim(ctx context.Context, c sqlq.Claim) ([]sqlq.Row, error) {
	rows, err := w.lockClaimable(ctx, c, reading{sqlq.MessageColumns, sqlq.CollectMessages})
	if err != nil {
		return nil, err
	}
	const take = `UPDATE ` + bySeq + ` SET token = $1 + seq, due = {now} + $2, started = {now}`
	return rows, w.execOn(ctx, sqlq.SeqsOf(rows), take, c.Salt, sqlq.Micros(c.Lease))
}

func (w *writer) lockClaimable(ctx context.Context, c sqlq.Claim, read reading) (rows []sqlq.Row, err error) {
	// A claim that finds rows nearly always takes just this statement, whose lock does not reach into its inner query.
	// It also gives the number of rows that were due, unless it has got none of them.
	due, collect := c.Limit, read.collect(&rows)
	err = w.query(ctx, `SELECT `+read.columns+`, found
		FROM (SELECT n, count(*) OVER () AS found FROM (SELECT seq AS n`+sqlq.Claimable+`) AS earliest) AS page
		STRAIGHT_JOIN `+bySeq+` ON seq = n`+stillClaimable+exclusiveOfListed, c.Args(),
		func(from sqlq.Scanner) error { return collect(withLast{from, &due}) })
	if err == nil && len(rows) < due {
		rows, err = w.lockPages(ctx, c, read, rows)
	}
	slices.SortFunc(rows, sqlq.ByPlace)
	return rows, err
}

// lockPages adds to the rows of a claim, in ever longer pages, since other transactions may have
// locked any number of the first.
func (w *writer) lockPages(ctx context.Context, c sqlq.Claim, read reading, rows []sqlq.Row) ([]sqlq.Row, error) {
	for page, full := c, true; full && len(rows) < c.Limit; {
		page.Limit = min(4*page.Limit, maxPage)
		var seqs []int64
		err := w.query(ctx, `SELECT due, seq`+sqlq.Claimable, page.Args(), func(from sqlq.Scanner) error {
			err := from.Scan(&page.After.Due, &page.After.Seq)
			seqs = append(seqs, page.After.Seq)
			return err
		})
		full = len(seqs) == page.Limit
		if seqs = without(seqs, rows); err == nil && len(seqs) > 0 {
			err = w.query(ctx,
				`SELECT `+read.columns+` FROM `+listed("$3")+stillClaimable+` LIMIT $4`+exclusiveOfListed,
				[]any{c.Topic, int64(c.State), list(seqs), c.Limit - len(rows)}, read.collect(&rows))
		}
		if err != nil {
			return nil, err
		}
	}
	return rows, nil
}
