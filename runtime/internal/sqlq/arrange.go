package sqlq

import (
	"context"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// This file has the statements of flow control, for a database that takes one row at a time.

const (
	// LookColumns is what [CollectLooked] reads, before whether the row has a flag.
	LookColumns = `seq, lease, topic, due, id, command, metadata, `
	// Flagged is [Cancelled], for a statement that reads many rows.
	Flagged = `CASE WHEN ` + AnyCancelled + ` THEN ` + Cancelled + ` ELSE 0 END`
	// RecordColumns is what [CollectRecords] reads.
	RecordColumns = `{key}, version, value`
	// RecordPage answers the Page of a [driver.Query]. [PageArgs] has its parameters.
	RecordPage = `SELECT ` + RecordColumns +
		` FROM {records} {by key} WHERE {key} > $1 AND {key} < $2 ORDER BY {key} LIMIT $3`
	// NextTopic answers that part of one. [NextTopicArgs] has its parameters.
	NextTopic = `SELECT topic FROM {messages} {by due} WHERE topic > $1 AND topic < $2 ORDER BY topic, due, seq LIMIT 1`
)

// PageArgs returns the parameters of [RecordPage].
func PageArgs(q driver.Query) []any { return []any{max(q.After, q.Prefix), endOf(q.Prefix), q.Page} }

// NextTopicArgs returns the parameters of [NextTopic].
// Their end keeps it from reading the deleted rows of another queue.
func NextTopicArgs(q driver.Query) []any { return []any{q.NextTopic, endOf(q.TopicPrefix)} }

// endOf returns the first text after all that start with prefix, which ends in a slash or a letter.
func endOf(prefix string) string {
	last := len(prefix) - 1
	return prefix[:last] + string(prefix[last]+1)
}

// ScanLooked reads [LookColumns], a flag, and then more. now is the database's time.
func ScanLooked(from Scanner, now int64, more ...any) (driver.Row, error) {
	var r Row
	err := from.Scan(append([]any{
		&r.Seq, &r.Token, &r.Topic, &r.Due, &r.ID, &r.Command, &r.Metadata, &r.Cancelled,
	}, more...)...)
	return driver.Row{
		Seq:       r.Seq,
		Token:     r.Token,
		Topic:     r.Topic,
		Due:       r.Due,
		Leased:    r.Token != 0 && r.Due > now,
		Cancelled: r.Cancelled != 0,
		ID:        string(r.ID), Metadata: r.decode(message.Metadata{}),
	}, err
}

// CollectLooked returns a reader that adds each row to a list. It needs the time in found by then.
func CollectLooked(found *driver.Found, rows *[]driver.Row) func(Scanner) error {
	return func(from Scanner) error {
		r, err := ScanLooked(from, found.Now)
		*rows = append(*rows, r)
		return err
	}
}

// CollectRecords returns a reader of [RecordColumns] that adds each record to a list.
func CollectRecords(records *[]driver.Record) func(Scanner) error {
	return func(from Scanner) error {
		var r driver.Record
		err := from.Scan(&r.Key, &r.Version, &r.Value)
		*records = append(*records, r)
		return err
	}
}

// ScanInto returns a reader of one column, which leaves value as it is if there is no row.
func ScanInto[T any](value *T) func(Scanner) error {
	return func(row Scanner) error { return row.Scan(value) }
}

type flowStatements struct {
	now, head, row, record, page, nextTopic, shift, claimed, remove, set, unset string
}

func (d Dialect) flowStatements() flowStatements {
	// Under the write lock, a row is still as it was read.
	return flowStatements{
		now: d.SQL(`SELECT {now}`),
		head: d.SQL(`SELECT ` + LookColumns + Flagged +
			` FROM {messages} {by due} WHERE topic = $1 AND due <= $2 ORDER BY due, seq LIMIT $3`),
		row:       d.SQL(`SELECT ` + LookColumns + Cancelled + ` FROM {messages} WHERE seq = $1`),
		record:    d.SQL(`SELECT ` + RecordColumns + ` FROM {records} {by key} WHERE key = $1`),
		page:      d.SQL(RecordPage),
		nextTopic: d.SQL(NextTopic),
		shift: d.SQL(`UPDATE {messages} SET topic = $2, lease = $3, due = CASE WHEN $3 = 0 THEN $4 ELSE {now} + $5 END,
			expires = {now} + nullif($6, 0), metadata = coalesce(nullif($7, ''), metadata) WHERE seq = $1`),
		claimed: d.SQL(`SELECT payload, ` + Cancelled + ` FROM {messages} WHERE seq = $1`),
		remove:  d.SQL(`DELETE FROM {messages} WHERE seq = $1`),
		set:     d.SQL(insertRecord + ReplaceRecord),
		unset:   d.SQL(`DELETE FROM {records} {by key} WHERE key = $1`),
	}
}

// Look is [Arranger.Look] for a database with one writer.
func (s Statements) Look(ctx context.Context, from Reader, q driver.Query) (found driver.Found, err error) {
	query := func(statement string, row func(Scanner) error, args ...any) {
		if err == nil {
			err = from.Query(ctx, statement, args, row)
		}
	}
	query(s.flow.now, ScanInto(&found.Now))
	found.Heads = make([][]driver.Row, len(q.Heads))
	for i, h := range q.Heads {
		query(s.flow.head, CollectLooked(&found, &found.Heads[i]), h.Topic, h.DueBy(found.Now), h.Limit)
	}
	for _, seq := range q.Seqs {
		query(s.flow.row, CollectLooked(&found, &found.Rows), seq)
	}
	for _, key := range q.Keys {
		query(s.flow.record, CollectRecords(&found.Records), key)
	}
	if q.Page > 0 {
		query(s.flow.page, CollectRecords(&found.Page), PageArgs(q)...)
	}
	if q.NextTopic != "" {
		query(s.flow.nextTopic, ScanInto(&found.NextTopic), NextTopicArgs(q)...)
	}
	return found, err
}

// Arrange is [Arranger.Arrange] for a database with one writer.
func (s Statements) Arrange(ctx context.Context, q Querier, a Arrangement) (changed []Row, err error) {
	exec := func(statement string, args ...any) {
		if err == nil {
			_, err = q.Exec(ctx, statement, args...)
		}
	}
	for _, shift := range a.Shifts {
		row, to := Row{Seq: shift.From.Seq}, shift.To
		exec(s.flow.shift, row.Seq, to.Topic, to.Token, to.Due, Micros(to.Wait), Micros(to.Keep), to.Metadata)
		if to.Token != 0 && err == nil {
			err = q.Query(ctx, s.flow.claimed, []any{row.Seq}, func(from Scanner) error {
				return from.Scan(&row.Payload, &row.Cancelled)
			})
		}
		changed = append(changed, row)
	}
	for _, gone := range a.Deletes {
		exec(s.flow.remove, gone.From.Seq)
		changed = append(changed, gone.From)
	}
	for _, r := range a.Insert {
		exec(s.insert, r.Args()...)
	}
	for _, r := range a.Set {
		exec(s.flow.set, RecordArgs(r)...)
	}
	for _, key := range a.Unset {
		exec(s.flow.unset, key)
	}
	return changed, err
}
