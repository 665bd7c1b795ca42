package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// Insert leaves it to the notifier to tell the workers, since the table's
// trigger would take a lock of the whole server until the commit.
func (tx joined) Insert(ctx context.Context, put []driver.Envelope, on sqlq.Identity) error {
	for chunk := range sqlq.Messages(put).Chunks(len(put), chunkSize) {
		xid, now, err := tx.insert(ctx, chunk, on)
		if err == nil && xid == "" || sqlState(err) == undefinedTable {
			return driver.NotSent(errors.Join(driver.ErrForeignTx, err))
		} else if err != nil {
			return err
		}
		var last driver.Notice
		for i := range chunk.Len {
			if n := sqlq.NoticeOf(&put[i]); n != last && n.Wait <= sqlq.NoticeHorizon {
				last = n
				n.Due = now + n.Wait.Microseconds()
				tx.db.notifier.add(xid, n)
			}
		}
		put = put[chunk.Len:]
	}
	return nil
}

// insert returns the transaction's ID and the time of the statement, or no ID on another database.
func (tx joined) insert(ctx context.Context, rows sqlq.Bulk, on sqlq.Identity) (xid string, now int64, err error) {
	s := insertOf(rows)
	query := fmt.Sprintf(`WITH added AS (%s
		WHERE (SELECT set_config('asyncgen.quiet', 'on', true) FROM {schema} WHERE id = $%d AND %s = $%d) IS NOT NULL
		RETURNING 1)
		SELECT pg_current_xact_id()::text, {now} FROM added LIMIT 1`,
		s.sql, len(s.args)+1, tx.db.dialect.Location, len(s.args)+2)
	err = tx.Query(ctx, tx.db.dialect.Cached(query), append(s.args, on.ID, on.Location), func(from sqlq.Scanner) error {
		return from.Scan(&xid, &now)
	})
	return xid, now, err
}

// asText replaces each list by its literal, which any driver can pass.
func asText(args []any) ([]any, error) {
	args = slices.Clone(args)
	var types *pgtype.Map
	for i, arg := range args {
		switch arg.(type) {
		case []int64, []string, [][]byte:
		default:
			continue
		}
		if types == nil {
			types = pgtype.NewMap()
		}
		of, _ := types.TypeForValue(arg)
		text, err := types.Encode(of.OID, pgtype.TextFormatCode, arg, nil)
		if err != nil {
			return nil, err
		}
		args[i] = string(text)
	}
	return args, nil
}
