package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// A lock is tried so often, since MySQL waits only for whole seconds.
const lockTries, lockPause = 10, 10 * time.Millisecond

// lockName returns that of a named lock, which is one for the whole server, and short.
func (db *database) lockName(of string) string { return "asyncgen " + wire.ShortDigest(db.name, of) }

// holding runs fn while the writer's session has a named lock.
func (w *writer) holding(ctx context.Context, name string, fn func() error) error {
	for got := (sql.NullBool{}); !got.Bool; {
		if err := w.query(ctx, `SELECT GET_LOCK('`+name+`', 1)`, nil, sqlq.ScanInto(&got)); err != nil {
			return err
		}
	}
	err := fn()
	// A session that is given up frees its locks too.
	w.session.broken = w.session.broken || w.exec(ctx, `DO RELEASE_LOCK('`+name+`')`) != nil
	return err
}

// MarkDone takes a named lock, since the server tells who has one of those.
// It writes the record with version 0, which counts as none, and the commit gives it its own.
// A statement that commits by itself thus cannot mark a command as done, and leaves that trace.
func (tx joined) MarkDone(ctx context.Context, r driver.Record) error {
	name := tx.db.lockName(r.Key)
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
	if err := tx.trace(ctx, r); err != nil {
		return err
	}
	tx.own.locked = &r
	return nil
}

func (tx joined) trace(ctx context.Context, r driver.Record) error {
	written, err := tx.upsert(ctx, driver.Record{Key: r.Key, Owner: r.Owner, Keep: r.Keep}, r.Version)
	if err == nil && !written {
		return driver.ErrConflict
	}
	return err
}

// MarkOthers implements [sqlq.FragileTx]. It takes the marks one by one only if some of them exist.
func (tx joined) MarkOthers(ctx context.Context, marks []driver.Record) error {
	for chunk := range slices.Chunk(marks, maxCases) {
		var rows []string
		var args params
		for _, r := range chunk {
			tx.own.others = append(tx.own.others, r.Key)
			rows = append(rows, fmt.Sprintf(`(%s, 0, '', {now} + %d, %s, {now})`,
				args.add(r.Key), driver.Micros(r.Keep), args.add([]byte(r.Owner))))
		}
		n, err := tx.Exec(ctx, tx.db.dialect.SQL(insertRecords+strings.Join(rows, ", ")+
			` ON DUPLICATE KEY UPDATE `+touch), args...)
		for i := 0; err == nil && int(n) != len(chunk) && i < len(chunk); i++ {
			err = tx.trace(ctx, chunk[i])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// holder describes the session that has a named lock.
// The server tells more than its number only to the same user, or an administrator.
func (tx joined) holder(ctx context.Context, name string) *driver.LockedError {
	locked := &driver.LockedError{Holder: "another transaction, which has just ended"}
	// Without an answer, the command steps aside all the same.
	_ = tx.query(
		ctx, `SELECT holder, CONCAT_WS(', ', CONCAT('user ', user), CONCAT('client ', host), command), COALESCE(time, 0)
		FROM (SELECT IS_USED_LOCK('`+name+`') AS holder) AS held LEFT JOIN information_schema.processlist ON id = `+
			`holder WHERE holder IS NOT NULL`, nil,
		func(row sqlq.Scanner) error {
			var id, seconds int64
			var about sql.NullString
			if err := row.Scan(&id, &about, &seconds); err != nil {
				return err
			}
			locked.Age = time.Duration(seconds) * time.Second
			locked.Holder = fmt.Sprintf("the MySQL connection with id %d (%s), which has been in that state for %v",
				id, about.String, locked.Age)
			return nil
		})
	return locked
}
