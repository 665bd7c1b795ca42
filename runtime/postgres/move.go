package postgres

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

func (w *writer) Move(ctx context.Context, m sqlq.Move) ([]int64, error) { return w.db.move(ctx, w, m) }

func (tx joined) Move(ctx context.Context, m sqlq.Move) ([]int64, error) {
	return tx.db.move(ctx, tx, m)
}

// move first locks the rows, and looks at what it got. No condition can keep a statement from locking a row that is
// claimed just then, and only a rollback gives a lock back. So it then tries again with the others, the later half
// first, since workers claim the earliest.
func (db *database) move(ctx context.Context, q sqlq.Querier, m sqlq.Move) (moved []int64, err error) {
	if len(m.Rows) == 0 {
		return nil, nil
	}
	if _, err := q.Exec(ctx, "SAVEPOINT asyncgen_move"); err != nil {
		return nil, err
	}
	found, spoiled := map[int64]sqlq.Row{}, false
	if err := q.Query(ctx, db.statements.lock, []any{seqList(m.Rows)}, func(row sqlq.Scanner) error {
		var r sqlq.Row
		err := row.Scan(&r.Seq, &r.Due, &r.Token, &r.Topic)
		if spoiled = spoiled || r.Token != 0; r.Token == 0 {
			found[r.Seq] = r
		}
		return err
	}); err != nil {
		return nil, err
	}
	unchanged := slices.DeleteFunc(slices.Clone(m.Rows), func(r sqlq.Row) bool {
		now, locked := found[r.Seq]
		return !locked || now.Due != r.Due || now.Topic != r.Topic
	})
	if spoiled {
		_, err = q.Exec(ctx, "ROLLBACK TO SAVEPOINT asyncgen_move")
	} else if len(unchanged) > 0 {
		var metadata []string
		for _, r := range unchanged {
			if moved = append(moved, r.Seq); r.Metadata != "" {
				metadata = append(metadata, r.Metadata)
			}
		}
		_, err = q.Exec(ctx, db.statements.move, seqList(unchanged), m.To, m.Due, sqlq.Micros(m.Keep),
			strings.Join(metadata, " "))
	}
	if err == nil {
		_, err = q.Exec(ctx, "RELEASE SAVEPOINT asyncgen_move")
	}
	for _, half := range [][]sqlq.Row{unchanged[len(unchanged)/2:], unchanged[:len(unchanged)/2]} {
		if m.Rows = half; spoiled && err == nil {
			var more []int64
			more, err = db.move(ctx, q, m)
			moved = append(moved, more...)
		}
	}
	return moved, err
}

func seqList(rows []sqlq.Row) string {
	seqs := make([]string, len(rows))
	for i, r := range rows {
		seqs[i] = strconv.FormatInt(r.Seq, 10)
	}
	return "{" + strings.Join(seqs, ",") + "}"
}

// Steered reads each setting that steering changes, to set it again afterwards.
func (tx joined) Steered(ctx context.Context, fn func() error) error {
	var restore string
	if err := tx.Query(ctx, `SELECT 'SELECT ' || string_agg(format('set_config(%L, %L, true)', name,
		current_setting(name)), ', ')
		FROM unnest(string_to_array($1::text, ' ')) AS name`, []any{steered}, func(row sqlq.Scanner) error {
		return row.Scan(&restore)
	}); err != nil {
		return err
	}
	_, err := tx.Exec(ctx, "SELECT "+steering)
	if err == nil {
		err = fn()
	}
	if err == nil {
		_, err = tx.Exec(ctx, restore)
	}
	return err
}
