package sqlq

import (
	"cmp"
	"hash/fnv"
	"slices"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// This file says how the commit that removes a row appends to the history.

type removal = *driver.Settlement

var noEnding driver.Ending

// endingOf is blank for a row that leaves no history.
func endingOf(s *removal) *driver.Ending { return cmp.Or((*s).Ending, &noEnding) }

// KindNumber is the column kind of the history. One index on that serves a search by queue, command, state and time.
func KindNumber(k driver.Kind) int64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(k.Service + " " + k.Topic + " " + k.State + " " + k.Command))
	return int64(hash.Sum64() >> 1)
}

// removalOf returns the leases of some rows that are to go, and what the history has besides their columns.
func removalOf(remove []removal) Bulk {
	type field = Field[removal]
	b := BulkOf(`{history}`, remove,
		field{Name: "seq", Int: func(s *removal) int64 { return (*s).Lease.Row.Seq }},
		field{Name: "token", Int: func(s *removal) int64 { return (*s).Lease.Token }},
		field{Name: "keep", Int: func(s *removal) int64 { return endingOf(s).Keep.Microseconds() }},
		field{Name: "ticket", Int: func(s *removal) int64 { return endingOf(s).Ticket.Microseconds() }},
		field{Name: "limited", Int: func(s *removal) int64 { return bit(endingOf(s).Limit > 0) }},
		field{Name: "service", Text: func(s *removal) string { return endingOf(s).Service }},
		field{Name: "state", Text: func(s *removal) string { return endingOf(s).State }},
		field{Name: "attempts", Int: func(s *removal) int64 { return int64(endingOf(s).Attempts) }},
		field{Name: "kind", Int: func(s *removal) int64 {
			row, e := &(*s).Lease.Row, endingOf(s)
			return KindNumber(driver.Kind{Service: e.Service, Topic: row.Topic, Command: row.Command, State: e.State})
		}},
	)
	for _, f := range []field{
		{Name: "result", Bytes: func(s *removal) []byte { return endingOf(s).Result }},
		{Name: "error", Bytes: func(s *removal) []byte { return endingOf(s).Error }},
		{Name: "parent", Bytes: func(s *removal) []byte {
			parent := endingOf(s).Metadata[wire.Parent]
			return []byte(parent[:min(len(parent), wire.MaxID)])
		}},
		{Name: "id", Bytes: func(s *removal) []byte {
			// Only one that came with no ID has another than its row.
			if id := endingOf(s).ID; id != (*s).Lease.Row.ID {
				return []byte(id)
			}
			return nil
		}},
	} {
		b.Columns = append(b.Columns, orNoBytes(f.ColumnOf(remove)))
	}
	b.Columns = append(b.Columns, amendedMetadata(remove))
	b.Columns = append(b.Columns, journalColumns(remove)...)
	b.Columns = append(b.Columns, indexColumns(each(remove, func(s *removal) indexEntries {
		if entries := wire.IndexEntries(endingOf(s).Metadata); entries[0] != wire.Unread {
			return entries
		}
		return indexEntries{}
	}))...)
	return b
}

// journalColumns makes constants of those that only the workflows among some rows need, if there are none.
func journalColumns(remove []removal) []Column {
	if !slices.ContainsFunc(remove, func(s removal) bool { return s.Steps > 0 }) {
		return []Column{{Name: "steps", Expression: `0`}, {Name: "journal", Expression: `''`}}
	}
	journals := make([]string, len(remove))
	for i, s := range remove {
		if s.Steps > 0 {
			journals[i] = s.Lease.Row.Journal()
		}
	}
	return []Column{
		{Name: "steps", Ints: each(remove, func(s *removal) int64 { return int64((*s).Steps) })},
		{Name: "journal", Texts: journals},
	}
}

// orNoBytes makes a constant of a column that is empty in all rows.
func orNoBytes(c Column) Column {
	if slices.ContainsFunc(c.Bytes, func(data []byte) bool { return len(data) > 0 }) {
		return c
	}
	return Column{Name: c.Name, Expression: `{no bytes}`}
}

func amendedMetadata(remove []removal) Column {
	if !slices.ContainsFunc(remove, func(s removal) bool { return endingOf(&s).Amended }) {
		return Column{Name: "metadata", Expression: `metadata`}
	}
	return Field[removal]{
		Name:       "metadata",
		Expression: `coalesce(nullif(@, ''), metadata)`,
		Text: func(s *removal) string {
			if e := endingOf(s); e.Amended {
				return EncodeMetadata(e.Metadata)
			}
			return ""
		},
	}.ColumnOf(
		remove,
	)
}

// Remember is the statement that copies removed messages to the history. from has those messages, and ends in
// a condition. value gives the SQL for a column of [Step.Remove].
func Remember(value func(column string) string, from string) string {
	var names, values string
	for _, column := range []string{
		"kind", "service", "state", "attempts", "limited", "result", "error", "parent", "metadata",
		"index1", "index2", "index3", "steps", "journal",
	} {
		names += column + ", "
		values += value(column) + ", "
	}
	keep := value("keep")
	return `INSERT INTO {history} (` + names + `id, ended, expires, ticket_until,
		topic, command, batch, caller, sent, started, payload)
		SELECT ` + values + `coalesce(nullif(` + value("id") + `, {no bytes}), {id}), {now}, {now} + ` + keep + `,
		{now} + ` + value("ticket") + `, topic, command, batch, caller, sent, started, {payload}
		FROM ` + from + ` AND erased = 0 AND ` + keep + ` > 0`
}
