package sqlite

import (
	"context"
	"database/sql"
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

func newRenewals(path string) *renewals {
	// Open fails only for a driver that is not registered.
	db, _ := sql.Open("sqlite", source(path+"-leases", "busy_timeout(5000)"))
	return &renewals{db}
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

func (db *database) Renew(ctx context.Context, leases []sqlq.Lease, by time.Duration) ([]int64, error) {
	list, err := json.Marshal(leases)
	if err != nil {
		return nil, err
	}
	if _, err := db.renewals.db.ExecContext(ctx, dialect().SQL(createRenewals+`;
		DELETE FROM renewals WHERE until < {now};
		INSERT OR REPLACE INTO renewals SELECT value ->> 'Token', {now} + $2 FROM json_each($1)`), string(list), sqlq.Micros(by)); err != nil {
		return nil, err
	}
	var kept []int64
	err = db.Query(ctx, `SELECT lease FROM json_each($1) CROSS JOIN asyncgen_messages ON seq = value ->> 'Seq' AND lease = value ->> 'Token'`,
		[]any{string(list)}, func(row sqlq.Scanner) error {
			kept = append(kept, 0)
			return row.Scan(&kept[len(kept)-1])
		})
	return kept, err
}
