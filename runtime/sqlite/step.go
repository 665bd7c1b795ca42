package sqlite

import (
	"context"
	"slices"
	"time"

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

func (w *writer) remove(ctx context.Context, b sqlq.Bulk) (tokens []int64, err error) {
	if b.Len == 0 {
		return nil, nil
	}
	const held = `{messages} WHERE seq = $1 AND token = $2`
	expressions, keeps := expressionsOf(&b), b.Column("keep").Ints
	remember := w.db.dialect.Cached(sqlq.Remember(func(column string) string { return expressions[column] }, held))
	for row := range b.Len {
		args := argsOf(&b, row)
		if keeps[row] > 0 {
			if _, err := w.Exec(ctx, remember, args...); err != nil {
				return nil, err
			}
		}
		n, err := w.exec(ctx, `DELETE FROM `+held, args[:2]...)
		if err != nil {
			return nil, err
		}
		if n > 0 {
			tokens = append(tokens, b.Column("token").Ints[row])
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
		again = false
		for i := range due {
			taken, err := w.take(ctx, &due[i], c)
			if err != nil {
				return nil, err
			}
			if again = again || !taken; taken {
				claimed = append(claimed, due[i])
				c.Limit--
			}
		}
	}
	return claimed, nil
}

// take leases a row. If its last lease was renewed outside it, it writes that lease's end instead.
func (w *writer) take(ctx context.Context, row *sqlq.Row, c sqlq.Claim) (taken bool, err error) {
	var left time.Duration
	if row.Token != 0 {
		left, err = w.db.renewals.left(ctx, row.Token)
	}
	switch {
	case err != nil:
		return false, err
	case left > 0:
		_, err = w.exec(ctx, `UPDATE {messages} SET due = {now} + $2 WHERE seq = $1`, row.Seq, sqlq.Micros(left))
		return false, err
	}
	_, err = w.exec(ctx, `UPDATE {messages} SET token = $2, due = $3, started = $4 WHERE seq = $1`,
		row.Seq, c.Salt+row.Seq, row.Now+sqlq.Micros(c.Lease), row.Now)
	return true, err
}
