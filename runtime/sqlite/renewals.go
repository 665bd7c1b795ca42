package sqlite

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"sync/atomic"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// renewals is where leases are extended, and interrupted. It is a small database beside
// the real one, whose single write lock a transaction may hold for longer than any
// lease. A claim looks here before it takes a row whose lease has run out.
//
// The file appears with the first method that needs it, and holds
// nothing that matters once the workers have stopped.
type renewals struct {
	db      *sql.DB
	path    string
	created atomic.Bool
}

const createRenewals = `CREATE TABLE IF NOT EXISTS leases (lease INTEGER PRIMARY KEY, seq INTEGER NOT NULL,
	until INTEGER NOT NULL);
	CREATE TABLE IF NOT EXISTS interrupts (lease INTEGER PRIMARY KEY, until INTEGER NOT NULL)`

// interruptKeep is ample time for a worker to see an interrupt.
const interruptKeep = time.Minute

func newRenewals(d sqldriver.Driver, path string) *renewals {
	return &renewals{db: newPool(d, path+"-leases", "", "busy_timeout = 5000"), path: path + "-leases"}
}

func (r *renewals) create(ctx context.Context) (err error) {
	if !r.created.Load() {
		_, err = r.db.ExecContext(ctx, createRenewals)
		r.created.Store(err == nil)
	}
	return err
}

func (r *renewals) exec(ctx context.Context, statement string, args ...any) error {
	err := r.create(ctx)
	if err == nil {
		_, err = r.db.ExecContext(ctx, dialect().SQL(statement), args...)
	}
	return err
}

// query gives no rows while there is no file.
func (r *renewals) query(ctx context.Context, query string, args []any, row func(sqlq.Scanner) error) error {
	if _, err := os.Stat(r.path); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := r.create(ctx); err != nil {
		return err
	}
	return sqlq.Std{DB: r.db}.Query(ctx, dialect().SQL(query), args, row)
}

// left is how long a lease has been extended for, from now.
func (r *renewals) left(ctx context.Context, token int64) (time.Duration, error) {
	var micros int64
	err := r.query(ctx, `SELECT until - {now} FROM leases WHERE lease = $1`, []any{token},
		func(row sqlq.Scanner) error { return row.Scan(&micros) })
	return time.Duration(micros) * time.Microsecond, err
}

func (db *database) RenewedElsewhere(ctx context.Context) (alive []sqlq.Lease, err error) {
	err = db.renewals.query(ctx, `SELECT seq, lease FROM leases WHERE until > {now}`, nil,
		func(row sqlq.Scanner) error {
			var l sqlq.Lease
			err := row.Scan(&l.Seq, &l.Token)
			alive = append(alive, l)
			return err
		})
	return alive, err
}

func (db *database) Renew(ctx context.Context, leases []sqlq.Lease, by time.Duration) (r sqlq.Renewal, err error) {
	list, err := json.Marshal(leases)
	if err == nil {
		err = db.renewals.exec(ctx, `INSERT OR REPLACE INTO leases
			SELECT value ->> 'Token', value ->> 'Seq', {now} + $2 FROM json_each($1)`, string(list), sqlq.Micros(by))
	}
	if err == nil {
		err = db.renewals.exec(ctx, `DELETE FROM leases WHERE until < {now}`)
	}
	if err == nil {
		err = db.Query(ctx, dialect().SQL(`SELECT value ->> 'Token' FROM json_each($1)
			WHERE value ->> 'Token' = (SELECT token FROM {messages} WHERE seq = value ->> 'Seq')`),
			[]any{string(list)}, sqlq.Collect(&r.Renewed))
	}
	return r, err
}

func (db *database) Interrupt(ctx context.Context, tokens []int64) error {
	list, err := json.Marshal(tokens)
	if err == nil {
		err = db.renewals.exec(ctx, `DELETE FROM interrupts WHERE until < {now}`)
	}
	if err == nil {
		err = db.renewals.exec(ctx, `INSERT OR REPLACE INTO interrupts SELECT value, {now} + $2 FROM json_each($1)`,
			string(list), sqlq.Micros(interruptKeep))
	}
	return err
}

func (db *database) Interrupted(ctx context.Context) (tokens []int64, err error) {
	err = db.renewals.query(ctx, `SELECT lease FROM interrupts`, nil, sqlq.Collect(&tokens))
	return tokens, err
}
