package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// A lock is tried so often, since MySQL waits only for whole seconds.
const lockTries, lockPause = 10, 10 * time.Millisecond

// Lock takes a named lock, since the server tells who has one of those. It writes the record as one that has
// expired, and the commit makes it last. A statement that commits by itself thus cannot mark a command as done.
func (tx joined) Lock(ctx context.Context, r driver.Record) error {
	name := "asyncgen " + wire.ShortDigest(tx.db.name, r.Key)
	for tries := 1; tx.own.lock == ""; tries++ {
		var got sql.NullBool
		if err := tx.query(ctx, `SELECT GET_LOCK('`+name+`', 0)`, nil, sqlq.ScanInto(&got)); err != nil {
			return err
		}
		if got.Bool {
			tx.own.lock = name
		} else if tries == lockTries || !driver.Sleep(lockPause, ctx.Done()) {
			return tx.holder(ctx, name)
		}
	}
	expired := r
	expired.Keep = 0
	written, err := tx.db.upsert(ctx, tx, expired, sqlq.Older)
	switch {
	case err != nil:
		return err
	case !written:
		return driver.ErrConflict
	}
	tx.own.locked = &r
	return nil
}

// holder describes the session that has a named lock. The server tells more than its number only to the same user, or an administrator.
func (tx joined) holder(ctx context.Context, name string) *driver.LockedError {
	locked := &driver.LockedError{Holder: "another transaction, which has just ended"}
	// Without an answer, the command steps aside all the same.
	_ = tx.query(ctx, `SELECT holder, CONCAT_WS(', ', CONCAT('user ', user), CONCAT('client ', host), command), COALESCE(time, 0)
		FROM (SELECT IS_USED_LOCK('`+name+`') AS holder) AS held LEFT JOIN information_schema.processlist ON id = holder WHERE holder IS NOT NULL`, nil,
		func(row sqlq.Scanner) error {
			var id, seconds int64
			var about sql.NullString
			if err := row.Scan(&id, &about, &seconds); err != nil {
				return err
			}
			locked.Age = time.Duration(seconds) * time.Second
			locked.Holder = fmt.Sprintf("the MySQL connection with id %d (%s), which has been in that state for %v", id, about.String, locked.Age)
			return nil
		})
	return locked
}
