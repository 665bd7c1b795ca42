package postgres

import (
	"context"
	"errors"
	"iter"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// chunkSize bounds the bytes of one insert, so that the server keeps its lists in memory.
const chunkSize = 1 << 20

// chunks divides rows among statements.
func chunks(rows []sqlq.Row) iter.Seq[[]sqlq.Row] {
	return func(yield func([]sqlq.Row) bool) {
		from, size := 0, 0
		for i := range rows {
			if size += len(rows[i].Payload) + len(rows[i].Metadata); size >= chunkSize || i == len(rows)-1 {
				if !yield(rows[from : i+1]) {
					return
				}
				from, size = i+1, 0
			}
		}
	}
}

func rowColumns(rows []sqlq.Row) []any {
	n := len(rows)
	topics, waits, keeps := make([]string, n), make([]int64, n), make([]int64, n)
	ids, commands, metadata, payloads := make([][]byte, n), make([][]byte, n), make([]string, n), make([][]byte, n)
	for i, r := range rows {
		topics[i], waits[i], keeps[i] = r.Topic, sqlq.Micros(r.Wait), sqlq.Micros(r.Keep)
		ids[i], commands[i], metadata[i], payloads[i] = r.ID, r.Command, r.Metadata, r.Payload
	}
	return []any{topics, waits, keeps, ids, commands, metadata, payloads}
}

// Insert leaves it to the notifier to tell the workers, since the table's
// trigger would take a lock of the whole server until the commit.
func (tx joined) Insert(ctx context.Context, rows []sqlq.Row, on sqlq.Identity) error {
	for rows := range chunks(rows) {
		xid, now, err := tx.insert(ctx, rows, on)
		if err == nil && xid == "" || sqlState(err) == undefinedTable {
			return driver.NotSent(errors.Join(driver.ErrForeignTx, err))
		} else if err != nil {
			return err
		}
		var last uncommitted
		for _, row := range rows {
			sent := uncommitted{xid, row.Topic, now + sqlq.Micros(row.Wait), row.Wait > 0}
			if sent != last && row.Wait <= sqlq.NoticeHorizon {
				tx.db.notifier.add(sent)
				last = sent
			}
		}
	}
	return nil
}

// insert returns the transaction's ID and the time of the statement, or no ID on another database.
func (tx joined) insert(ctx context.Context, rows []sqlq.Row, on sqlq.Identity) (xid string, now int64, err error) {
	query, args, into := tx.db.statements.insertOne, rows[0].Args(), []any{&xid, &now, new(string)}
	if len(rows) > 1 {
		query, args, into = tx.db.statements.insertMany, rowColumns(rows), into[:2]
	}
	if len(rows) > 1 && tx.pgx == nil {
		err = asText(args)
	}
	if err == nil {
		err = tx.Query(ctx, query, append(args, on.ID, on.Place), func(from sqlq.Scanner) error {
			return from.Scan(into...)
		})
	}
	return xid, now, err
}

// asText replaces each list by its literal, which any driver can pass.
func asText(lists []any) error {
	types := pgtype.NewMap()
	for i, list := range lists {
		of, _ := types.TypeForValue(list)
		text, err := types.Encode(of.OID, pgtype.TextFormatCode, list, nil)
		if err != nil {
			return err
		}
		lists[i] = string(text)
	}
	return nil
}
