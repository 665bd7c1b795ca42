package migration

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// A page has so many rows, or the first that have so many bytes.
const pageRows, pageBytes = 2000, 8 << 20

// conversion moves the messages, and then the records. Each step first reads what it needs to know of the other table.
// It deletes only what no later step will read.
type conversion struct {
	migration
	// now is the database's time at the start.
	now int64
	// storeID is the database's own.
	storeID string
	survey
	progress
}

// progress is the last message and the last record that are known to have been moved.
type progress struct {
	lastSeq int64
	lastKey string
}

func (m migration) convert(ctx context.Context) error {
	c := &conversion{migration: m, progress: progress{lastSeq: math.MinInt64}}
	err := c.steps(ctx)
	if err != nil && ctx.Err() == nil {
		// Another process may have finished, and dropped the earlier tables.
		if _, version, _ := m.read(ctx, m.db); version == current {
			return nil
		}
	}
	return err
}

func (c *conversion) steps(ctx context.Context) error {
	if err := c.query(ctx, c.db, `SELECT {now}`, sqlq.ScanInto(&c.now)); err != nil {
		return err
	}
	if err := c.query(ctx, c.db, `SELECT id FROM {schema}`, sqlq.ScanInto(&c.storeID)); err != nil {
		return err
	}
	if err := c.surveyRecords(ctx); err != nil {
		return err
	}
	if err := c.inPages(ctx, c.moveMessages); err != nil {
		return err
	}
	if err := c.surveyRows(ctx); err != nil {
		return err
	}
	if err := c.inPages(ctx, c.moveRecords); err != nil {
		return err
	}
	return c.inPages(ctx, func(ctx context.Context, w sqlq.Writer) (more bool, err error) {
		return false, c.exec(ctx, w, fmt.Sprint(`UPDATE {schema} SET version = `, current))
	})
}

// inPages calls page in one transaction after another, until it reports that there is no more.
func (c *conversion) inPages(ctx context.Context, page func(context.Context, sqlq.Writer) (bool, error)) error {
	for misses := 0; ; {
		more, err := c.transact(ctx, page)
		switch {
		case err == nil && !more:
			return nil
		case err == nil:
			misses = 0
		case c.db.Classify(err) != sqlq.Busy || !driver.Pause(ctx, misses):
			return err
		default:
			misses++
		}
	}
}

func (c *conversion) transact(
	ctx context.Context, page func(context.Context, sqlq.Writer) (bool, error),
) (bool, error) {
	w, err := c.db.Writer(ctx)
	if err != nil {
		return false, err
	}
	defer w.Close()
	// The lock on this row has processes take turns.
	if err := c.exec(ctx, w, `UPDATE {schema} SET version = version WHERE version > 0`); err != nil {
		return false, err
	}
	before := c.progress
	more, err := page(ctx, w)
	if err == nil {
		_, err = w.Apply(ctx, sqlq.Step{}, true)
	}
	if err != nil {
		c.progress = before
	}
	return more, err
}

func (c *conversion) exec(ctx context.Context, w sqlq.Writer, statement string, args ...any) error {
	_, err := w.Exec(ctx, c.dialect.SQL(statement), args...)
	return err
}

func (c *conversion) query(
	ctx context.Context, q sqlq.Reader, query string, row func(sqlq.Scanner) error, args ...any,
) error {
	return q.Query(ctx, c.dialect.SQL(query), args, row)
}

// endOfPage returns the key of the last row of a table's next page, which starts after another key.
// It reports false if no row is left.
func endOfPage[K int64 | string](
	ctx context.Context, c *conversion, q sqlq.Reader, table, key, large string, after K,
) (last K, found bool, err error) {
	query := fmt.Sprintf(`SELECT %[2]s, length(%[3]s) FROM %[1]s WHERE %[2]s > $1 ORDER BY %[2]s LIMIT %[4]d`,
		table, key, large, pageRows)
	bytes := 0
	err = c.query(ctx, q, query, func(row sqlq.Scanner) error {
		var next K
		var size int
		err := row.Scan(&next, &size)
		if bytes < pageBytes {
			last, found = next, true
		}
		bytes += size
		return err
	}, after)
	return last, found, err
}

// insert leaves out the bulks that are empty.
func insert(ctx context.Context, w sqlq.Writer, bulks ...sqlq.Bulk) error {
	bulks = slices.DeleteFunc(bulks, func(b sqlq.Bulk) bool { return b.Len == 0 })
	_, err := w.Apply(ctx, sqlq.Step{Insert: bulks}, false)
	return err
}
