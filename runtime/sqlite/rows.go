package sqlite

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// longPayload is the size of a page.
const longPayload = 4 << 10

// rows is the [sqlq.Mover] of any transaction, which has the write lock. It runs a statement for each row, since that
// costs no round trip, and no statistics can then choose another way to a row than its number.
type rows struct {
	db *database
	q  sqlq.Querier
}

func (r rows) exec(ctx context.Context, statement string, args ...any) (int64, error) {
	return r.q.Exec(ctx, r.db.dialect.Cached(statement), args...)
}

func (r rows) search(ctx context.Context, s sqlq.Search, row func(sqlq.Scanner) error) error {
	query := r.db.dialect.Cached(s.Query)
	for _, args := range s.Args {
		if err := r.q.Query(ctx, query, args, row); err != nil {
			return err
		}
	}
	return nil
}

// expressionsOf returns the expression of each column, and the number of their last parameter.
// The parameters are those of argsOf, and come after so many others.
func expressionsOf(b *sqlq.Bulk, others int) (expressions []string, last int) {
	expressions = make([]string, len(b.Columns))
	last = others
	for i := range b.Columns {
		c := &b.Columns[i]
		if !c.IsConstant() {
			last++
		}
		expressions[i] = c.With("$" + strconv.Itoa(last))
	}
	return expressions, last
}

func argsOf(b *sqlq.Bulk, row int) []any {
	args := make([]any, 0, len(b.Columns))
	for i := range b.Columns {
		if c := &b.Columns[i]; !c.IsConstant() {
			args = append(args, c.Value(row))
		}
	}
	return args
}

func (r rows) LockWaiting(ctx context.Context, read []driver.Row) (waiting []sqlq.Row, err error) {
	seqs := make([]int64, len(read))
	for i := range read {
		seqs[i] = read[i].Seq
	}
	const query = `SELECT ` + sqlq.BareColumns + ` FROM {messages} WHERE {seq is $1} AND token = 0`
	err = r.search(ctx, sqlq.SearchFor(query, seqs), sqlq.CollectMessages(&waiting))
	return waiting, err
}

func (r rows) Update(ctx context.Context, b sqlq.Bulk) error {
	if b.Len == 0 {
		return nil
	}
	expressions, _ := expressionsOf(&b, 0)
	var sets []string
	for i := 1; i < len(b.Columns); i++ {
		sets = append(sets, b.Columns[i].Name+" = "+expressions[i])
	}
	statement := r.db.dialect.Cached(`UPDATE {messages} SET ` + strings.Join(sets, ", ") + ` WHERE {seq is $1}`)
	for row := range b.Len {
		if _, err := r.q.Exec(ctx, statement, argsOf(&b, row)...); err != nil {
			return err
		}
	}
	return nil
}

// together is how many rows one insert has, while so many are left. Each statement opens all of a table's indexes.
const together = 8

func (r rows) InsertBulk(ctx context.Context, b sqlq.Bulk) error {
	payloads := setLongPayloadsAside(&b)
	row := 0
	if payloads == nil && b.Len >= together {
		statement := r.insertOf(&b, together)
		for ; row+together <= b.Len; row += together {
			var args []any
			for i := range together {
				args = append(args, argsOf(&b, row+i)...)
			}
			if _, err := r.q.Exec(ctx, statement, args...); err != nil {
				return err
			}
		}
	}
	if row == b.Len {
		return nil
	}
	statement := r.insertOf(&b, 1)
	for ; row < b.Len; row++ {
		_, err := r.q.Exec(ctx, statement, argsOf(&b, row)...)
		if payload := payloads[row]; err == nil && payload != nil {
			_, err = r.exec(ctx, `INSERT INTO asyncgen_payloads VALUES (`+newestSeq(&b, row)+`, $1)`, payload)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// insertOf returns the insert of so many rows. Its parameters are those of argsOf, for one row after another.
func (r rows) insertOf(b *sqlq.Bulk, size int) string {
	tuples := make([]string, size)
	parameters := 0
	for row := range tuples {
		var values []string
		values, parameters = expressionsOf(b, parameters)
		tuples[row] = "(" + strings.Join(values, ", ") + ")"
	}
	return r.db.dialect.Cached(`INSERT INTO ` + b.Table + ` (` + b.Names() + `) VALUES ` +
		strings.Join(tuples, ", ") + b.OnConflict())
}

// setLongPayloadsAside returns the long payloads by their rows, and leaves empty ones in the bulk.
func setLongPayloadsAside(b *sqlq.Bulk) (long map[int][]byte) {
	if b.Table != `{messages}` {
		return nil
	}
	for row, payload := range b.Column("payload").Bytes {
		if len(payload) <= longPayload {
			continue
		}
		if long == nil {
			long = map[int][]byte{}
			b.Columns = slices.Clone(b.Columns)
			b.Column("payload").Bytes = slices.Clone(b.Column("payload").Bytes)
		}
		long[row] = payload
		b.Column("payload").Bytes[row] = []byte{}
	}
	return long
}

// newestSeq is the number of a message that has just been inserted. One driver clears last_insert_rowid().
func newestSeq(b *sqlq.Bulk, row int) string {
	if given := b.Column("seq"); given != nil {
		return strconv.FormatInt(given.Ints[row], 10)
	}
	return `(SELECT max(seq) FROM {messages})`
}

// set writes a record by the rule of [driver.Record], and reports whether it did.
func (r rows) set(ctx context.Context, record driver.Record) (bool, error) {
	n, err := r.exec(ctx, sqlq.SetRecord, sqlq.RecordArgs(record)...)
	return n > 0, err
}
