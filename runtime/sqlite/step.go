package sqlite

import (
	"context"
	"slices"

	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// Look has every lock already.
func (w *writer) Look(ctx context.Context, look sqlq.Look) (sqlq.Looked, error) {
	found := sqlq.Looked{Keys: look.Keys, Claimed: make([][]sqlq.Row, len(look.Claims))}
	const columns = `SELECT ` + sqlq.Columns + `, 1`
	for i, c := range look.Claims {
		search := sqlq.Search{Query: columns + sqlq.Claimable, Args: [][]any{c.Args()}}
		if err := w.search(ctx, search, sqlq.CollectRows(&found.Claimed[i])); err != nil {
			return found, err
		}
	}
	if err := w.search(ctx, look.Gates, sqlq.CollectGates(&found.Gates)); err != nil {
		return found, err
	}
	listed := sqlq.SearchFor(columns+` FROM {messages} WHERE {seq is $1}`, look.Seqs)
	for _, search := range append(slices.Clip(look.Searches()), listed) {
		if err := w.search(ctx, search, sqlq.CollectRows(&found.Rows)); err != nil {
			return found, err
		}
	}
	err := w.Query(ctx, w.db.dialect.Cached(`SELECT {now}`), nil, sqlq.ScanInto(&found.Now))
	return found, err
}

func (w *writer) Apply(ctx context.Context, step sqlq.Step, commit bool) (result sqlq.Result, err error) {
	if result.Removed, err = w.remove(ctx, step.Remove); err == nil {
		err = w.Update(ctx, step.Update)
	}
	if err == nil {
		result.Written, err = w.changeRecords(ctx, &step)
	}
	for i := 0; err == nil && i < len(step.Insert); i++ {
		err = w.InsertBulk(ctx, step.Insert[i])
	}
	if err == nil && len(step.Drop) > 0 {
		_, err = w.Exec(ctx, w.db.dialect.SQL(sqlq.DropJournals(step.Drop)))
	}
	result.Claimed = make([][]sqlq.Row, len(step.Claims))
	for i := 0; err == nil && i < len(step.Claims); i++ {
		result.Claimed[i], err = w.claim(ctx, step.Claims[i])
	}
	if err == nil && commit {
		_, err = w.Exec(ctx, "COMMIT")
		w.open = err != nil
	}
	if err == nil {
		const query = `SELECT ` + sqlq.ContentColumns + ` FROM {messages} WHERE {seq is $1}`
		err = w.search(ctx, sqlq.SearchFor(query, step.Read), sqlq.CollectContents(&result.Read))
	}
	return result, err
}

// remove takes each span of rows that end alike in two statements.
func (w *writer) remove(ctx context.Context, b sqlq.Bulk) (tokens []int64, err error) {
	if b.Len == 0 {
		return nil, nil
	}
	seqs, leased := b.Column("seq").Ints, b.Column("token").Ints
	saltOf := func(row int) int64 { return leased[row] - seqs[row] }
	// The first two columns name a row, and the others say how it has ended.
	ending := b
	ending.Columns = b.Columns[2:]
	isAlike := func(i, j int) bool {
		differs := func(c sqlq.Column) bool { return !c.IsSame(i, j) }
		return saltOf(i) == saltOf(j) && !slices.ContainsFunc(ending.Columns, differs)
	}
	const held = `{messages} {by due}` + inSpan + ` AND token - seq = $3`
	expressions, _ := expressionsOf(&ending, 3)
	expressionOf := func(column string) string {
		return expressions[slices.IndexFunc(ending.Columns, func(c sqlq.Column) bool { return c.Name == column })]
	}
	remember := w.db.dialect.Cached(sqlq.Remember(expressionOf, held))
	removal := w.db.dialect.Cached(`DELETE FROM ` + held + ` RETURNING token`)
	removeSpan := func(first, last int) error {
		span := []any{seqs[first], seqs[last], saltOf(first)}
		if b.Column("keep").Ints[first] > 0 {
			if _, err := w.Exec(ctx, remember, slices.Concat(span, argsOf(&ending, first))...); err != nil {
				return err
			}
		}
		return w.Query(ctx, removal, span, sqlq.Collect(&tokens))
	}
	for _, span := range spans(seqs, isAlike) {
		before := len(tokens)
		err = removeSpan(span[0], span[len(span)-1])
		if len(tokens)-before < len(span) {
			// A renewal has moved some of them.
			for i := 1; err == nil && i < len(span); i++ {
				err = removeSpan(span[i], span[i])
			}
		}
		if err != nil {
			return nil, err
		}
	}
	return tokens, nil
}

// changeRecords returns the keys of those that it has set.
func (w *writer) changeRecords(ctx context.Context, step *sqlq.Step) (written []string, err error) {
	for _, r := range step.Set {
		isSet, err := w.set(ctx, r)
		if err != nil {
			return nil, err
		}
		if isSet {
			written = append(written, r.Key)
		}
	}
	const owned = ` WHERE name = $1 AND owner = $2`
	for i := 0; err == nil && i < len(step.Expire); i++ {
		if e := step.Expire[i]; e.Keep <= 0 {
			_, err = w.exec(ctx, `DELETE FROM {records} {by name}`+owned, e.Key, []byte(e.Owner))
		} else {
			_, err = w.exec(ctx, `UPDATE {records} {by name} SET expires = {now} + $3`+owned,
				e.Key, []byte(e.Owner), sqlq.Micros(e.Keep))
		}
	}
	for i := 0; err == nil && i < len(step.Add); i++ {
		_, err = w.exec(ctx, sqlq.AddRecord, sqlq.RecordArgs(step.Add[i])...)
	}
	return written, err
}

// claim looks again after any row that turns out to be held, which may have hidden others.
func (w *writer) claim(ctx context.Context, c sqlq.Claim) (claimed []sqlq.Row, err error) {
	for again := true; again; {
		var due []sqlq.Row
		search := sqlq.Search{Query: `SELECT ` + sqlq.MessageColumns + sqlq.Claimable, Args: [][]any{c.Args()}}
		if err := w.search(ctx, search, sqlq.CollectMessages(&due)); err != nil {
			return nil, err
		}
		before := len(claimed)
		for i := range due {
			isHeld, err := w.extendIfHeld(ctx, &due[i])
			if err != nil {
				return nil, err
			}
			if !isHeld {
				claimed = append(claimed, due[i])
			}
		}
		taken := claimed[before:]
		if err := w.lease(ctx, taken, c); err != nil {
			return nil, err
		}
		c.Limit -= len(taken)
		again = len(taken) < len(due)
	}
	return claimed, nil
}

// lease takes rows that a claim has just read.
func (w *writer) lease(ctx context.Context, rows []sqlq.Row, c sqlq.Claim) error {
	seqs := sqlq.SeqsOf(rows)
	for _, span := range spans(seqs, func(i, j int) bool { return rows[i].Due == rows[j].Due }) {
		_, err := w.exec(ctx, `UPDATE {messages} {by due} SET token = $3 + seq, due = $4 + $5, started = $4`+inSpan,
			seqs[span[0]], seqs[span[len(span)-1]], c.Salt, rows[0].Now, sqlq.Micros(c.Lease))
		if err != nil {
			return err
		}
	}
	return nil
}

// extendIfHeld reports whether a row's last lease was renewed outside it, and then writes that lease's end.
func (w *writer) extendIfHeld(ctx context.Context, row *sqlq.Row) (isHeld bool, err error) {
	if row.Token == 0 {
		return false, nil
	}
	left, err := w.db.renewals.left(ctx, row.Token)
	if err != nil || left <= 0 {
		return false, err
	}
	_, err = w.exec(ctx, `UPDATE {messages} SET due = {now} + $2 WHERE seq = $1`, row.Seq, sqlq.Micros(left))
	return true, err
}
