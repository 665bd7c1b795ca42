package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"slices"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// writer is the engine's one writing connection. Whoever has passed the gate owns it.
//
// Its statements ignore contexts. They never wait for a lock, and the driver
// would spend a goroutine on each to watch for the end of one.
type writer struct {
	*database
	conn                          *sql.Conn
	prepared                      map[string]*sql.Stmt
	statements                    sqlq.Statements
	due, take, takeBefore, takeAt string
	open                          bool
}

func newWriter(db *database, conn *sql.Conn) *writer {
	const takeAll = `UPDATE {messages} {by due}
		SET lease = $7 + seq, due = (SELECT {now} + $8), ` + unpad + ` WHERE ` + sqlq.Chosen
	d := dialect()
	return &writer{
		database: db, conn: conn, prepared: map[string]*sql.Stmt{}, statements: d.Statements(),
		due:        d.SQL(`SELECT ` + sqlq.Columns + ` ` + sqlq.Claimable),
		take:       d.SQL(`UPDATE {messages} SET lease = $2, due = {now} + $3 WHERE seq = $1`),
		takeBefore: d.SQL(takeAll + ` AND due < $9`),
		// A backlog's rows may all have one due time, so the search has to end at the last one's number.
		takeAt: d.SQL(takeAll + ` AND due = $9 AND seq <= $10`),
	}
}

func (db *database) Writer(ctx context.Context) (sqlq.Writer, error) {
	w := db.writer
	if err := db.gate.enter(ctx, func() error {
		_, err := w.Exec(ctx, "BEGIN IMMEDIATE")
		return err
	}); err != nil {
		return nil, err
	}
	w.open = true
	return w, nil
}

func (w *writer) statement(query string) (*sql.Stmt, error) {
	stmt, ok := w.prepared[query]
	if ok {
		return stmt, nil
	}
	stmt, err := w.conn.PrepareContext(context.Background(), query)
	if err == nil {
		w.prepared[query] = stmt
	}
	return stmt, err
}

func (w *writer) ExecContext(_ context.Context, query string, args ...any) (sql.Result, error) {
	stmt, err := w.statement(query)
	if err != nil {
		return nil, err
	}
	return stmt.Exec(args...)
}

func (w *writer) QueryContext(_ context.Context, query string, args ...any) (*sql.Rows, error) {
	stmt, err := w.statement(query)
	if err != nil {
		return nil, err
	}
	return stmt.Query(args...)
}

func (w *writer) Exec(ctx context.Context, query string, args ...any) (int64, error) {
	return sqlq.Std{DB: w}.Exec(ctx, query, args...)
}

func (w *writer) Query(ctx context.Context, query string, args []any, row func(sqlq.Scanner) error) error {
	return sqlq.Std{DB: w}.Query(ctx, query, args, row)
}

func (w *writer) Apply(ctx context.Context, step sqlq.Step, commit bool) (sqlq.Result, error) {
	pad(step.Insert)
	result, err := w.statements.Apply(ctx, w, step)
	for i := 0; err == nil && i < len(step.Claims); i++ {
		var rows []sqlq.Row
		rows, err = w.claim(ctx, step.Claims[i])
		result.Claimed = append(result.Claimed, rows)
	}
	if err == nil && commit {
		_, err = w.Exec(ctx, "COMMIT")
		w.open = err != nil
	}
	return result, err
}

func (w *writer) Move(ctx context.Context, m sqlq.Move) ([]int64, error) {
	return w.statements.Move(ctx, w, m)
}

// LockFlow does nothing, since the transaction has the write lock.
func (*writer) LockFlow(string) {}

func (w *writer) Look(ctx context.Context, q driver.Query) (driver.Found, error) {
	return w.statements.Look(ctx, w, q)
}

func (w *writer) Arrange(ctx context.Context, a sqlq.Arrangement) ([]sqlq.Row, error) {
	return w.statements.Arrange(ctx, w, a)
}

func (w *writer) claim(ctx context.Context, c sqlq.Claim) ([]sqlq.Row, error) {
	var rows []sqlq.Row
	err := w.Query(ctx, w.due, c.Args(), sqlq.CollectRows(&rows))
	if err == nil && len(rows) > 0 && !slices.ContainsFunc(rows, func(row sqlq.Row) bool { return row.Token != 0 }) {
		// None has had a lease, and under the write lock no other row has come among them.
		last := rows[len(rows)-1]
		args := c.Args(c.Salt, sqlq.Micros(c.Lease), last.Due)
		if rows[0].Due < last.Due {
			_, err = w.Exec(ctx, w.takeBefore, args...)
		}
		if err == nil {
			_, err = w.Exec(ctx, w.takeAt, append(args, last.Seq)...)
		}
		return rows, err
	}
	alive := false
	rows = slices.DeleteFunc(rows, func(row sqlq.Row) bool {
		token, length := c.Salt+row.Seq, c.Lease
		if row.Token != 0 && err == nil {
			if left, failure := w.renewals.left(ctx, row.Token); left > 0 || failure != nil {
				token, length, err, alive = row.Token, left, failure, true
			}
		}
		if err == nil {
			_, err = w.Exec(ctx, w.take, row.Seq, token, sqlq.Micros(length))
		}
		return token == row.Token
	})
	if alive && err == nil {
		// Rows that turned out to be held may have hidden others.
		c.Limit -= len(rows)
		more, err := w.claim(ctx, c)
		return append(rows, more...), err
	}
	return rows, err
}

func (w *writer) Close() {
	if w.open {
		// This fails if SQLite has already rolled back.
		_, _ = w.Exec(context.Background(), "ROLLBACK")
		w.open = false
	}
	w.gate.leave()
}

func (w *writer) close() error {
	var err error
	for _, stmt := range w.prepared {
		err = errors.Join(err, stmt.Close())
	}
	return errors.Join(err, w.conn.Close())
}
