package sqlq

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/asyncgen/asyncgen/internal/bounds"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// dropSize bounds the steps of the journals that one statement deletes, unless one journal has more.
const dropSize = 10_000

// hasNoJournal is the condition that an entry of the history has none, or no longer. PostgreSQL might answer an EXISTS
// by reading all steps.
const hasNoJournal = `(steps = 0 OR coalesce((SELECT 1 FROM {steps} AS s {by journal}
	WHERE s.journal = {history}.journal ORDER BY s.number LIMIT 1), 0) = 0)`

// Entries implements [driver.Store].
func (e *Engine) Entries(ctx context.Context, journal string, from, limit int) (list []driver.JournalEntry, err error) {
	const query = `SELECT number, erased, head, body FROM {steps} {by journal}
		WHERE journal = $1 AND number >= $2 ORDER BY journal, number LIMIT $3`
	err = e.read(ctx, urgent, query, []any{journal, from, limit}, func(row Scanner) error {
		entry, erased := driver.JournalEntry{Journal: journal}, 0
		err := row.Scan(&entry.Number, &erased, &entry.Head, &entry.Body)
		entry.Erased = erased != 0
		list = append(list, entry)
		return err
	})
	return list, err
}

// entriesOf returns the insert of some entries, over any that are stored.
func entriesOf(entries []driver.JournalEntry) Bulk {
	type field = Field[driver.JournalEntry]
	b := BulkOf(`{steps}`, entries,
		field{Name: "journal", Text: func(e *driver.JournalEntry) string { return e.Journal }},
		field{Name: "number", Int: func(e *driver.JournalEntry) int64 { return int64(e.Number) }},
		field{Name: "erased", Expression: `0`},
		field{Name: "service", Text: func(e *driver.JournalEntry) string { return e.Service }},
		field{Name: "head", Bytes: func(e *driver.JournalEntry) []byte { return e.Head }},
		field{Name: "body", Bytes: func(e *driver.JournalEntry) []byte { return e.Body }},
	)
	indexes := each(entries, func(e *driver.JournalEntry) indexEntries { return e.Indexes })
	b.Columns = append(b.Columns, indexColumns(indexes)...)
	b.Key = 2
	return b
}

// DropJournals is the statement that deletes some journals. Their names have only digits, letters and a dot.
// The last condition holds MySQL to the index.
func DropJournals(journals []string) string {
	return `DELETE FROM {steps} {by journal} WHERE journal IN ('` + strings.Join(journals, `', '`) +
		`') AND erased = erased`
}

// dropJournalsOf deletes the journals of the first entries of the history that meet a condition, in the order of a
// column and by an index. It comes before the deletion of those entries, which takes only those that have none.
func (e *Engine) dropJournalsOf(ctx context.Context, index, column, condition string, args ...any) error {
	var groups [][]string
	size := dropSize
	query := fmt.Sprintf(`SELECT journal, steps FROM (SELECT journal, steps FROM {history} {history by %s}
		WHERE %s ORDER BY %s LIMIT %d) AS head WHERE steps > 0`, index, condition, column, pruneSize)
	err := e.read(ctx, slow, query, args, func(row Scanner) error {
		var journal string
		var steps int
		err := row.Scan(&journal, &steps)
		if size += steps; size > dropSize {
			groups = append(groups, nil)
			size = steps
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], journal)
		return err
	})
	for i := 0; err == nil && i < len(groups); i++ {
		err = e.execPatiently(ctx, DropJournals(groups[i]))
	}
	return err
}

func (e *Engine) execPatiently(ctx context.Context, statement string, args ...any) error {
	return e.writePatiently(ctx, func(ctx context.Context, w Writer) error {
		_, err := w.Exec(ctx, e.dialect.SQL(statement), args...)
		return err
	})
}

// EraseEntries implements [driver.Store].
func (e *Engine) EraseEntries(ctx context.Context, service, index string) error {
	for i := range bounds.MaxIndexes {
		if err := e.eraseEntriesBy(ctx, indexColumn(i), service, index); err != nil {
			return err
		}
	}
	return nil
}

// eraseEntriesBy goes through the journals that have such an entry in a column, some at a time.
func (e *Engine) eraseEntriesBy(ctx context.Context, column, service, index string) error {
	query := fmt.Sprintf(`SELECT journal FROM {steps} {steps by %[1]s} WHERE %[1]s BETWEEN $1 AND $1 AND %[1]s <> ''
		AND {concat}(service {||} '') = $2 ORDER BY %[1]s LIMIT %d`, column, pruneSize)
	for {
		var journals []string
		if err := e.read(ctx, slow, query, []any{index, service}, Collect(&journals)); err != nil ||
			len(journals) == 0 {
			return err
		}
		slices.Sort(journals)
		if err := e.execPatiently(ctx, `UPDATE {steps} {by journal}
			SET erased = 1, body = {no bytes}, index1 = '', index2 = '', index3 = ''
			WHERE journal IN ('`+strings.Join(slices.Compact(journals), `', '`)+`')
			AND CASE WHEN $1 IN (index1, index2, index3) THEN 1 ELSE 0 END = 1`, index); err != nil {
			return err
		}
	}
}
