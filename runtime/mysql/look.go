package mysql

import (
	"context"
	"database/sql"
	"slices"

	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

const freeAllKeys = `DO RELEASE_ALL_LOCKS()`

// Look takes a named lock for each key. The session has those until the writer frees them.
func (w *writer) Look(ctx context.Context, look sqlq.Look) (found sqlq.Looked, err error) {
	if found.Rows, err = w.lockListed(ctx, look.Seqs); err != nil {
		return found, err
	}
	for _, c := range look.Claims {
		rows, err := w.lockClaimable(ctx, c, reading{sqlq.Columns + ", 1", sqlq.CollectRows})
		if err != nil {
			return found, err
		}
		found.Claimed = append(found.Claimed, rows)
	}
	if err := w.lockKeys(ctx, look.Keys, &found); err != nil {
		return found, err
	}
	if err := w.search(ctx, sqlq.CollectGates(&found.Gates), look.Gates); err != nil {
		return found, err
	}
	if err := w.search(ctx, sqlq.CollectRows(&found.Rows), look.Searches()...); err != nil {
		return found, err
	}
	for _, rows := range append(slices.Clip(found.Claimed), found.Rows) {
		for i := range rows {
			found.Now = max(found.Now, rows[i].Now)
		}
	}
	if found.Now == 0 {
		err = w.query(ctx, `SELECT {now}`, nil, sqlq.ScanInto(&found.Now))
	}
	return found, err
}

// lockListed also reads the rows that it cannot lock.
func (w *writer) lockListed(ctx context.Context, seqs []int64) (rows []sqlq.Row, err error) {
	if err := w.queryOn(ctx, seqs, sqlq.Columns+", 1", exclusive, sqlq.CollectRows(&rows)); err != nil {
		return nil, err
	}
	err = w.queryOn(ctx, without(seqs, rows), sqlq.Columns+", 0", "", sqlq.CollectRows(&rows))
	return rows, err
}

func (w *writer) lockKeys(ctx context.Context, keys []string, found *sqlq.Looked) error {
	if len(keys) == 0 {
		return nil
	}
	w.hasKeys = true
	query, got := `SELECT {now}`, make([]sql.NullBool, len(keys))
	into := []any{&found.Now}
	for i, key := range keys {
		query += `, GET_LOCK('` + w.db.lockName(key) + `', 0)`
		into = append(into, &got[i])
	}
	err := w.query(ctx, query, nil, func(row sqlq.Scanner) error { return row.Scan(into...) })
	for i, key := range keys {
		if got[i].Bool {
			found.Keys = append(found.Keys, key)
		}
	}
	return err
}

// freeKeys follows the end of the transaction. A session that is given up frees its locks too.
func (w *writer) freeKeys(ctx context.Context) {
	if w.hasKeys && !w.session.broken {
		_, err := w.session.ExecContext(ctx, freeAllKeys)
		w.session.broken = err != nil
	}
	w.hasKeys = false
}
