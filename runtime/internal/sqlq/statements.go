package sqlq

import (
	"context"
	"strings"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// Overwrite ends an insert into asyncgen_records with the rule of [driver.Record].
const Overwrite = `ON CONFLICT (key) DO UPDATE SET version = excluded.version, value = excluded.value, expires = excluded.expires
	WHERE asyncgen_records.version < excluded.version OR asyncgen_records.expires <= {now}`

// SQL puts the dialect's clock in place of {now}.
func (d Dialect) SQL(query string) string { return strings.ReplaceAll(query, "{now}", d.Now) }

// Statements carry out a step one row at a time, with parameters that any driver takes.
type Statements struct {
	remove, release, set, insert string
}

// Statements returns them in the dialect.
func (d Dialect) Statements() Statements {
	return Statements{
		remove:  `DELETE FROM asyncgen_messages WHERE seq = $1 AND lease = $2`,
		release: d.SQL(`UPDATE asyncgen_messages SET lease = 0, due = {now} WHERE seq = $1 AND lease = $2`),
		set:     d.SQL(`INSERT INTO asyncgen_records (key, version, value, expires) VALUES ($1, $2, $3, {now} + $4) ` + Overwrite),
		insert: d.SQL(`INSERT INTO asyncgen_messages (topic, due, expires, id, command, metadata, payload)
			VALUES ($1, {now} + $2, {now} + nullif(CAST($3 AS bigint), 0), $4, $5, $6, $7)`),
	}
}

// Apply carries out all of a step but its claims.
func (s Statements) Apply(ctx context.Context, q Querier, step Step) (Result, error) {
	var result Result
	for _, l := range step.Delete {
		n, err := q.Exec(ctx, s.remove, l.Seq, l.Token)
		if err != nil {
			return result, err
		}
		if n > 0 {
			result.Deleted = append(result.Deleted, l.Token)
		}
	}
	for _, l := range step.Release {
		if _, err := q.Exec(ctx, s.release, l.Seq, l.Token); err != nil {
			return result, err
		}
	}
	for _, r := range step.Set {
		written, err := s.write(ctx, q, r)
		if err != nil {
			return result, err
		}
		if written {
			result.Written = append(result.Written, r.Key)
		}
	}
	for _, r := range step.Insert {
		if _, err := q.Exec(ctx, s.insert, r.Topic, Micros(r.Wait), Micros(r.Keep), r.ID, r.Command, r.Metadata, r.Payload); err != nil {
			return result, err
		}
	}
	return result, nil
}

func (s Statements) write(ctx context.Context, q Querier, r driver.Record) (bool, error) {
	n, err := q.Exec(ctx, s.set, r.Key, r.Version, orEmpty(r.Value), Micros(r.Keep))
	return n > 0, err
}
