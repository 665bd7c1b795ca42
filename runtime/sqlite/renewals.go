package sqlite

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"encoding/json"
	"errors"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// renewals is where leases are extended. It is a small database beside the
// real one, whose single write lock a transaction may hold for longer than any
// lease. A claim looks here before it takes a row whose lease has run out.
//
// The file appears with the first method that needs a renewal, and holds
// nothing that matters once the workers have stopped.
type renewals struct{ db *sql.DB }

const createRenewals = `CREATE TABLE IF NOT EXISTS renewals (lease INTEGER PRIMARY KEY, until INTEGER NOT NULL)`

func newRenewals(d sqldriver.Driver, path string) *renewals {
	return &renewals{newPool(d, path+"-leases", "", "busy_timeout = 5000")}
}

// left is how long a lease has been extended for, from now.
func (r *renewals) left(ctx context.Context, token int64) (time.Duration, error) {
	var micros int64
	_, err := r.db.ExecContext(ctx, createRenewals)
	if err == nil {
		err = r.db.QueryRowContext(ctx, dialect().SQL(`SELECT until - {now} FROM renewals WHERE lease = $1`), token).Scan(&micros)
	}
	if errors.Is(err, sql.ErrNoRows) {
		return 0, nil
	}
	return time.Duration(micros) * time.Microsecond, err
}

func (db *database) RenewedElsewhere(ctx context.Context, tokens []int64) (alive int, err error) {
	list, err := json.Marshal(tokens)
	if err == nil {
		_, err = db.renewals.db.ExecContext(ctx, createRenewals)
	}
	if err == nil {
		err = db.renewals.db.QueryRowContext(ctx, dialect().SQL(
			`SELECT count(*) FROM renewals WHERE until > {now} AND lease IN (SELECT value FROM json_each($1))`), string(list)).Scan(&alive)
	}
	return alive, err
}

func (db *database) Renew(ctx context.Context, leases []sqlq.Lease, by time.Duration) (r sqlq.Renewal, err error) {
	d := dialect()
	list, err := json.Marshal(leases)
	if err == nil {
		_, err = db.renewals.db.ExecContext(ctx, d.SQL(createRenewals+`; DELETE FROM renewals WHERE until < {now}`))
	}
	if err == nil {
		_, err = db.renewals.db.ExecContext(ctx, d.SQL(`INSERT OR REPLACE INTO renewals SELECT value ->> 'Token', {now} + $2 FROM json_each($1)`),
			string(list), sqlq.Micros(by))
	}
	if err == nil {
		err = db.Query(ctx, d.SQL(`SELECT value ->> 'Token' FROM json_each($1)
			WHERE value ->> 'Token' = (SELECT lease FROM {messages} WHERE seq = value ->> 'Seq')`),
			[]any{string(list)}, sqlq.Collect(&r.Renewed))
	}
	return r, err
}
