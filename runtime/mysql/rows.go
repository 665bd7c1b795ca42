package mysql

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// This file has the statements on rows that the engine's transactions share with the application's.

const (
	// maxList stays under the length at which MariaDB turns an IN into a subquery.
	maxList = 500
	// maxCases bounds the rows of a statement in which each row searches a list for its value.
	maxCases = 100
	// maxBytes bounds the texts of a statement for many rows.
	maxBytes = 256 << 10
)

func list(seqs []int64) string {
	var text []byte
	for i, seq := range seqs {
		if i > 0 {
			text = append(text, ',')
		}
		text = strconv.AppendInt(text, seq, 10)
	}
	return string(text)
}

// without returns the numbers that none of some rows has.
func without(seqs []int64, rows []sqlq.Row) []int64 {
	found := make(map[int64]bool, len(rows))
	for i := range rows {
		found[rows[i].Seq] = true
	}
	return slices.DeleteFunc(slices.Clone(seqs), func(seq int64) bool { return found[seq] })
}

// queryOn reads some columns of the messages that have these numbers. rest is another condition, or a lock.
func (q querier) queryOn(ctx context.Context, seqs []int64, columns, rest string, row func(sqlq.Scanner) error) error {
	for chunk := range slices.Chunk(seqs, maxList) {
		err := q.query(ctx, `SELECT `+columns+` FROM `+bySeq+` WHERE seq IN (`+list(chunk)+`)`+rest, nil, row)
		if err != nil {
			return err
		}
	}
	return nil
}

// execOn runs a statement, which lacks its WHERE, on the messages that have these numbers.
//
// A DELETE that mentions only the primary key may read all of a small table, whatever its hint,
// and so wait for each locked row.
func (q querier) execOn(ctx context.Context, seqs []int64, statement string, args ...any) error {
	for chunk := range slices.Chunk(seqs, maxList) {
		if err := q.exec(ctx, statement+` WHERE seq IN (`+list(chunk)+`) AND token = token`, args...); err != nil {
			return err
		}
	}
	return nil
}

// states returns the Seq, State, Due and Token of rows, by their numbers.
func (q querier) states(ctx context.Context, seqs []int64, lock string) (map[int64]driver.Row, error) {
	found := make(map[int64]driver.Row, len(seqs))
	err := q.queryOn(ctx, seqs, `seq, state, due, token`, lock, func(from sqlq.Scanner) error {
		var r driver.Row
		err := from.Scan(&r.Seq, (*int)(&r.State), &r.Due, &r.Token)
		found[r.Seq] = r
		return err
	})
	return found, err
}

// checkLengths refuses a text that a lax sql_mode would cut to its column's size, in silence.
func checkLengths(rows *sqlq.Bulk) error {
	for _, c := range rows.Columns {
		limit, what := maxTopic, "topic"
		if c.Name == "name" {
			limit, what = maxKey, "record's key"
		} else if c.Name != "topic" && c.Name != "target" {
			continue
		}
		for _, text := range c.Texts {
			if len(text) > limit {
				return refusal{fmt.Errorf("the %s has %d bytes, over the limit of %d", what, len(text), limit)}
			}
		}
	}
	return nil
}

// valueOf returns the expression of a column for one row.
func valueOf(c *sqlq.Column, row int, args *params) string {
	switch {
	case c.IsConstant():
		return c.Expression
	case c.Ints != nil:
		return c.With(strconv.FormatInt(c.Ints[row], 10))
	}
	return c.With(args.add(c.Value(row)))
}

// casesOf returns the expression that has a column's value for each of the messages with these numbers.
func casesOf(c *sqlq.Column, seqs []int64, args *params) string {
	if c.IsUniform() {
		return valueOf(c, 0, args)
	}
	text := []byte("CASE seq")
	for i, seq := range seqs {
		text = fmt.Appendf(text, " WHEN %d THEN %s", seq, valueOf(c, i, args))
	}
	return string(text) + " END"
}

// InsertBulk gives messages their numbers in the order of the rows.
func (q querier) InsertBulk(ctx context.Context, rows sqlq.Bulk) error {
	var sets []string
	for i := rows.Key; rows.Key > 0 && i < len(rows.Columns); i++ {
		sets = append(sets, rows.Columns[i].Name+" = VALUES("+rows.Columns[i].Name+")")
	}
	return q.insert(ctx, rows, strings.Join(sets, ", "))
}

// insert has a row that is there already changed by sets, unless that is empty.
func (q querier) insert(ctx context.Context, rows sqlq.Bulk, sets string) error {
	if err := checkLengths(&rows); err != nil {
		return err
	}
	if sets != "" {
		sets = " ON DUPLICATE KEY UPDATE " + sets
	}
	for chunk := range rows.Chunks(rows.Len, maxBytes) {
		var args params
		tuples, values := make([]string, chunk.Len), make([]string, len(chunk.Columns))
		for row := range chunk.Len {
			for i := range chunk.Columns {
				values[i] = valueOf(&chunk.Columns[i], row, &args)
			}
			tuples[row] = "(" + strings.Join(values, ", ") + ")"
		}
		statement := `INSERT INTO ` + rows.Table + ` (` + rows.Names() + `) VALUES ` + strings.Join(tuples, ", ") + sets
		if err := q.exec(ctx, statement, args...); err != nil {
			return err
		}
	}
	return nil
}

// Update changes rows that the transaction has locked.
func (q querier) Update(ctx context.Context, rows sqlq.Bulk) error {
	if err := checkLengths(&rows); err != nil {
		return err
	}
	for chunk := range rows.Chunks(maxCases, maxBytes) {
		var args params
		var sets []string
		seqs := chunk.Columns[0].Ints
		for i := 1; i < len(chunk.Columns); i++ {
			sets = append(sets, chunk.Columns[i].Name+" = "+casesOf(&chunk.Columns[i], seqs, &args))
		}
		if err := q.execOn(ctx, seqs, `UPDATE `+bySeq+` SET `+strings.Join(sets, ", "), args...); err != nil {
			return err
		}
	}
	return nil
}

// search runs several in few statements. They have the same columns.
func (q querier) search(ctx context.Context, row func(sqlq.Scanner) error, searches ...sqlq.Search) error {
	var parts []string
	for _, s := range searches {
		more, err := q.partsOf(s)
		if err != nil {
			return err
		}
		parts = append(parts, more...)
	}
	for chunk := range slices.Chunk(parts, maxCases) {
		if err := q.Query(ctx, "("+strings.Join(chunk, ") UNION ALL (")+")", nil, row); err != nil {
			return err
		}
	}
	return nil
}

// partsOf returns the queries of a search, with their parameters in them.
func (q querier) partsOf(s sqlq.Search) (parts []string, err error) {
	if start, bySeqs := strings.CutSuffix(s.Query, `{messages} WHERE {seq is $1}`); bySeqs {
		for chunk := range slices.Chunk(s.Args, maxList) {
			seqs := make([]int64, len(chunk))
			for i, args := range chunk {
				seqs[i] = args[0].(int64)
			}
			parts = append(parts, q.db.dialect.SQL(start+bySeq+` WHERE seq IN (`+list(seqs)+`)`))
		}
		return parts, nil
	}
	query := q.db.dialect.SQL(s.Query)
	for _, args := range s.Args {
		text, err := bind(query, args)
		if err != nil {
			return nil, err
		}
		parts = append(parts, string(text))
	}
	return parts, nil
}
