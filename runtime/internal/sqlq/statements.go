package sqlq

import (
	"context"
	"errors"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

const (
	insertRecord = `INSERT INTO {records} (key, version, value, expires) VALUES ($1, $2, $3, {now} + $4) `
	// ReplaceRecord ends an insert into {records} that writes over any version.
	ReplaceRecord = `ON CONFLICT (key) DO UPDATE
		SET version = excluded.version, value = excluded.value, expires = excluded.expires`
)

// Overwrite ends an insert into {records} with the rule of [driver.Record].
const Overwrite = ReplaceRecord + `
	WHERE asyncgen_records.version < excluded.version OR asyncgen_records.expires <= {now}`

// isOlder is that rule as the condition of a [Dialect.Upsert].
const isOlder = `asyncgen_records.version < $2 OR asyncgen_records.expires <= {now}`

// setRecord writes one record, by that rule. [RecordArgs] has its parameters.
const setRecord = insertRecord + Overwrite

// RecordArgs returns the parameters of a statement that writes one record.
func RecordArgs(r driver.Record) []any {
	return []any{r.Key, r.Version, orEmpty(r.Value), Micros(r.Keep)}
}

const insertRow = `INSERT INTO {messages} (topic, due, expires, id, command, metadata, payload)
	VALUES ($1, {now} + $2, {now} + nullif(CAST($3 AS bigint), 0), $4, $5, $6, $7)`

// Args returns the parameters of an insert: topic, wait, keep, ID, command, metadata and payload.
func (r *Row) Args() []any {
	return []any{r.Topic, Micros(r.Wait), Micros(r.Keep), r.ID, r.Command, r.Metadata, r.Payload}
}

// Statements carry out a step one row at a time, with parameters that any driver takes.
type Statements struct {
	remove, update, release, set, add, insert, move string
	flow                                            flowStatements
}

// Statements returns them in the dialect.
func (d Dialect) Statements() Statements {
	return Statements{
		flow:    d.flowStatements(),
		remove:  d.SQL(`DELETE FROM {messages} WHERE seq = $1 AND lease = $2`),
		update:  d.SQL(Updated + ` WHERE seq = $1 AND lease = $2`),
		release: d.SQL(`UPDATE {messages} SET lease = 0, due = {now} WHERE seq = $1 AND lease = $2`),
		set:     d.SQL(setRecord),
		add:     d.SQL(insertRecord + AddToRecord),
		insert:  d.SQL(insertRow),
		move: d.SQL(`UPDATE {messages}
			SET topic = $4, due = $5, expires = $5 + nullif($6, 0), metadata = coalesce(nullif($7, ''), metadata)
			WHERE seq = $1 AND due + 0 = $2 AND topic || '' = $3 AND lease = 0`),
	}
}

// Apply carries out all of a step but its claims.
func (s Statements) Apply(ctx context.Context, q Execer, step Step) (Result, error) {
	var result Result
	for _, l := range step.Delete {
		n, err := q.Exec(ctx, s.remove, l.Seq, l.Token)
		if err != nil {
			return result, err
		}
		if n > 0 {
			result.Settled = append(result.Settled, l.Token)
		}
	}
	for _, u := range step.Update {
		n, err := q.Exec(ctx, s.update, u.Args(u.Seq, u.Token)...)
		if err != nil {
			return result, err
		}
		if n > 0 {
			result.Settled = append(result.Settled, u.Token)
		}
	}
	for _, l := range step.Release {
		if _, err := q.Exec(ctx, s.release, l.Seq, l.Token); err != nil {
			return result, err
		}
	}
	for _, r := range step.Set {
		if err := s.Set(ctx, q, r); err == nil {
			result.Written = append(result.Written, r.Key)
		} else if !errors.Is(err, driver.ErrConflict) {
			return result, err
		}
	}
	for _, r := range step.Insert {
		if _, err := q.Exec(ctx, s.insert, r.Args()...); err != nil {
			return result, err
		}
	}
	for _, r := range step.Add {
		if _, err := q.Exec(ctx, s.add, RecordArgs(r)...); err != nil {
			return result, err
		}
	}
	return result, nil
}

// Move is [Mover.Move] for a database with one writer.
func (s Statements) Move(ctx context.Context, q Execer, m Move) (moved []int64, err error) {
	for _, r := range m.Rows {
		n, err := q.Exec(ctx, s.move, r.Seq, r.Due, r.Topic, m.To, m.Due, Micros(m.Keep), r.Metadata)
		if err != nil {
			return nil, err
		}
		if n > 0 {
			moved = append(moved, r.Seq)
		}
	}
	return moved, nil
}

// Set writes a record, or fails with [driver.ErrConflict].
func (s Statements) Set(ctx context.Context, q Execer, r driver.Record) error {
	n, err := q.Exec(ctx, s.set, RecordArgs(r)...)
	if err == nil && n == 0 {
		return driver.ErrConflict
	}
	return err
}
