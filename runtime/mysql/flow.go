package mysql

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// lockPrefix starts the key of the record whose row lock is a service's lock for flow control.
// No service's key starts with a slash.
const lockPrefix = "/lock/flow/"

func (w *writer) LockFlow(service string) { w.flowLock = lockPrefix + service }

func (w *writer) Look(ctx context.Context, q driver.Query) (driver.Found, error) {
	if lock := (driver.Record{Key: w.flowLock, Version: 1, Keep: driver.Forever}); lock.Key != "" {
		// Each later statement sees all that the lock's last holder did.
		err := w.exec(ctx, insertRecord+` ON DUPLICATE KEY UPDATE version = version`, sqlq.RecordArgs(lock)...)
		if err != nil {
			return driver.Found{}, err
		}
		w.flowLock = ""
	}
	return w.look(ctx, q)
}

func (q querier) look(ctx context.Context, asked driver.Query) (found driver.Found, err error) {
	var flagged bool
	err = q.query(ctx, `SELECT {now}, `+sqlq.AnyCancelled, nil, func(row sqlq.Scanner) error {
		return row.Scan(&found.Now, &flagged)
	})
	// Each mention of a table costs a statement something, whether or not it is read.
	columns := sqlq.LookColumns + "0"
	if flagged {
		columns = sqlq.LookColumns + sqlq.Cancelled
	}
	if err == nil {
		err = q.heads(ctx, asked.Heads, columns, &found)
	}
	if err == nil {
		err = q.queryOn(ctx, asked.Seqs, columns, "", sqlq.CollectLooked(&found, &found.Rows))
	}
	if err == nil {
		err = byKeys(asked.Keys, `SELECT `+sqlq.RecordColumns+` FROM {records} {by key}`, "",
			func(statement string, args []any) error {
				return q.query(ctx, statement, args, sqlq.CollectRecords(&found.Records))
			})
	}
	if err == nil && asked.Page > 0 {
		err = q.query(ctx, sqlq.RecordPage, sqlq.PageArgs(asked), sqlq.CollectRecords(&found.Page))
	}
	if err == nil && asked.NextTopic != "" {
		err = q.query(ctx, sqlq.NextTopic, sqlq.NextTopicArgs(asked), sqlq.ScanInto(&found.NextTopic))
	}
	return found, err
}

// heads reads them in one statement, and so at one instant.
func (q querier) heads(ctx context.Context, heads []driver.Head, columns string, found *driver.Found) error {
	found.Heads = make([][]driver.Row, len(heads))
	var parts []string
	var args params
	collect := func(from sqlq.Scanner) error {
		var place int
		row, err := sqlq.ScanLooked(from, found.Now, &place)
		found.Heads[place] = append(found.Heads[place], row)
		return err
	}
	for i, h := range heads {
		part := fmt.Sprintf(`SELECT %s, %d FROM {messages} {by due}
			WHERE topic = %s AND due <= %d ORDER BY due, seq LIMIT %d`,
			columns, i, args.add(h.Topic), h.DueBy(found.Now), h.Limit)
		if !h.Unlocked {
			parts = append(parts, "("+part+")")
		} else if err := q.query(ctx, part+exclusive, args, collect); err != nil {
			return err
		}
	}
	if len(parts) == 0 {
		return nil
	}
	err := q.query(ctx, strings.Join(parts, " UNION ALL "), args, collect)
	for _, rows := range found.Heads {
		// A UNION promises no order.
		slices.SortFunc(rows, func(a, b driver.Row) int { return byDue(a.Due, a.Seq, b.Due, b.Seq) })
	}
	return err
}

func (w *writer) Arrange(ctx context.Context, a sqlq.Arrangement) (changed []sqlq.Row, err error) {
	var read []sqlq.Row
	var claims, deletes []int64
	for _, s := range a.Shifts {
		if read = append(read, s.From); s.To.Token != 0 {
			claims = append(claims, s.From.Seq)
		} else {
			changed = append(changed, s.From)
		}
	}
	for _, s := range a.Deletes {
		read, changed, deletes = append(read, s.From), append(changed, s.From), append(deletes, s.From.Seq)
	}
	locked, err := w.states(ctx, seqsOf(read), exclusive)
	isStale := func(r sqlq.Row) bool { return !isSame(r, locked[r.Seq]) }
	if err != nil || slices.ContainsFunc(read, isStale) {
		// The engine will roll back, so nothing has to be written.
		return slices.DeleteFunc(read, isStale), err
	}
	if err = w.execOn(ctx, deletes, `DELETE FROM `+bySeq); err == nil {
		err = w.shift(ctx, a.Shifts, func(to *sqlq.Row) string { return after(sqlq.Micros(to.Keep)) })
	}
	if err == nil {
		err = w.queryOn(ctx, claims, `seq, payload, `+sqlq.Flagged, "", func(from sqlq.Scanner) error {
			var r sqlq.Row
			err := from.Scan(&r.Seq, &r.Payload, &r.Cancelled)
			changed = append(changed, r)
			return err
		})
	}
	if err == nil {
		err = w.insert(ctx, a.Insert)
	}
	if err == nil {
		err = w.put(ctx, "REPLACE", a.Set)
	}
	if err == nil {
		// The condition holds it to the index, as that of execOn does.
		err = byKeys(a.Unset, `DELETE FROM {records} {by key}`, " AND version = version",
			func(statement string, args []any) error { return w.exec(ctx, statement, args...) })
	}
	return changed, err
}
