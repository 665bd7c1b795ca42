package postgres

import (
	"slices"
	"strconv"
	"strings"

	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// This file builds the statements that work on many rows. Each passes a list for each column.

// chunkSize bounds the bytes of one insert, so that the server keeps its lists in memory.
const chunkSize = 1 << 20

// statement has the dialect's words.
type statement struct {
	sql  string
	args []any
}

// lists are parameters that have a value for each row. A statement names those values v1, v2 and so on.
type lists struct {
	args         []any
	casts, names []string
}

// add returns the name of a list's value.
func (l *lists) add(list any) string {
	kind := "bytea"
	switch list.(type) {
	case []int64:
		kind = "bigint"
	case []string:
		kind = "text"
	}
	l.args = append(l.args, list)
	n := strconv.Itoa(len(l.args))
	l.casts = append(l.casts, "$"+n+"::"+kind+"[]")
	l.names = append(l.names, "v"+n)
	return "v" + n
}

// addColumn returns a column's expression.
func (l *lists) addColumn(c *sqlq.Column) string {
	var value string
	switch {
	case c.Ints != nil:
		value = l.add(c.Ints)
	case c.Texts != nil:
		value = l.add(c.Texts)
	case c.Bytes != nil:
		value = l.add(c.Bytes)
	}
	return onceNow(c.With(value))
}

// rows is the source that has a row for each place in the lists, in their order.
func (l *lists) rows() string {
	return `unnest(` + strings.Join(l.casts, ", ") + `) AS given (` + strings.Join(l.names, ", ") + `)`
}

// insertOf lacks any ON CONFLICT.
func insertOf(b sqlq.Bulk) statement {
	var l lists
	values := make([]string, len(b.Columns))
	for i := range b.Columns {
		values[i] = l.addColumn(&b.Columns[i])
	}
	return statement{
		`INSERT INTO ` + b.Table + ` (` + b.Names() + `) SELECT ` + strings.Join(values, ", ") + ` FROM ` + l.rows(),
		l.args,
	}
}

func (s statement) and(more string) statement { return statement{s.sql + more, s.args} }

// updateOf goes by the rows' addresses, since a join by seq could read a whole index.
func updateOf(b sqlq.Bulk) statement {
	var l lists
	seq := l.addColumn(&b.Columns[0])
	var sets []string
	key := "m.order_key"
	for i := range b.Columns[1:] {
		c := &b.Columns[i+1]
		value := l.addColumn(c)
		sets = append(sets, c.Name+" = "+value)
		if c.Name == "order_key" {
			key = value
		}
	}
	if b.Column("order_key") != nil || b.Column("turn") != nil {
		sets = append(sets, markMoved(key))
	}
	return statement{`WITH next AS MATERIALIZED (SELECT given.*, address FROM ` + l.rows() + ` CROSS JOIN LATERAL (
			SELECT ctid AS address FROM {messages} WHERE seq = ANY (ARRAY[` + seq + `]) ORDER BY seq OFFSET 0) AS found)
		UPDATE {messages} AS m SET ` + strings.Join(sets, ", ") + ` FROM next WHERE m.ctid = next.address`, l.args}
}

// removalOf returns the tokens of the rows that it has deleted.
func removalOf(b sqlq.Bulk) statement {
	var l lists
	values := make(map[string]string, len(b.Columns))
	for i := range b.Columns {
		values[b.Columns[i].Name] = l.addColumn(&b.Columns[i])
	}
	remember := sqlq.Remember(func(column string) string { return values[column] }, `gone WHERE true`)
	return statement{`WITH ending AS MATERIALIZED (SELECT given.*, address FROM ` + l.rows() + ` CROSS JOIN LATERAL (
			SELECT ctid AS address FROM {messages} WHERE seq = ANY (ARRAY[` + values["seq"] + `])
			AND token = ` + values["token"] + ` ORDER BY seq FOR UPDATE SKIP LOCKED) AS found),
		gone AS (DELETE FROM {messages} AS m USING ending WHERE m.ctid = ending.address
			RETURNING ending.*, id, topic, command, batch, caller, sent, started, metadata, payload, erased),
		kept AS (` + onceNow(remember) + `)
		SELECT ` + values["token"] + ` FROM gone`, l.args}
}

// searchOf runs a search's query for each of its lists of parameters.
// OFFSET keeps the planner from making a join of it.
func searchOf(d sqlq.Dialect, s sqlq.Search) (sql string, args []any) {
	var l lists
	// Every second part is a quoted name, which may look like a parameter.
	parts := strings.Split(d.Cached(onceNow(s.Query)), `"`)
	// The last comes first, since $1 is the start of $10.
	for i, first := range slices.Backward(s.Args[0]) {
		var name string
		switch first.(type) {
		case int64:
			name = l.add(listOf[int64](s.Args, i))
		case string:
			name = l.add(listOf[string](s.Args, i))
		default:
			name = l.add(listOf[[]byte](s.Args, i))
		}
		for at := 0; at < len(parts); at += 2 {
			parts[at] = strings.ReplaceAll(parts[at], "$"+strconv.Itoa(i+1), name)
		}
	}
	query := strings.Join(parts, `"`)
	return `SELECT each.* FROM ` + l.rows() + ` CROSS JOIN LATERAL (` + query + ` OFFSET 0) AS each`, l.args
}

func listOf[T any](rows [][]any, column int) []T {
	list := make([]T, len(rows))
	for i, row := range rows {
		list[i] = row[column].(T)
	}
	return list
}
