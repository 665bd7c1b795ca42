package mysql

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

const (
	// insertRecord has the parameters of [sqlq.RecordArgs].
	insertRecord  = insertRecords + `($1, $2, $3, {now} + $4, $5, {now})`
	insertRecords = `INSERT INTO {records} (name, version, value, expires, owner, written) VALUES `
	// placeKeep is how long a record that only keeps a place outlasts a transaction that has rolled back.
	placeKeep = time.Hour
	// touch changes a record in any case, so the count of rows does not depend on the driver's clientFoundRows.
	touch = `written = GREATEST(written + 1, {now})`
)

func checkKey(key string) error {
	if len(key) > maxKey {
		return refusal{fmt.Errorf("the record's key has %d bytes, over the limit of %d", len(key), maxKey)}
	}
	return nil
}

// Set implements [sqlq.SnapshotTx].
func (tx joined) Set(ctx context.Context, r driver.Record) (bool, error) {
	if err := checkKey(r.Key); err != nil {
		return false, err
	}
	if r.Version == 1 && r.Owner != "" {
		tx.db.keepPlace(ctx, r.Key)
	}
	return tx.upsert(ctx, r, r.Version)
}

// keepPlace commits a record with version 0, which counts as none, for a key that many transactions may want at once.
// If one of them inserted it and rolled back, InnoDB would give each that waits a lock on the gap, and they would
// deadlock. If this fails, that is all that can happen.
func (db *database) keepPlace(ctx context.Context, key string) {
	_ = db.asideFor(ctx, func(ctx context.Context) error {
		return db.with(ctx, func(q querier) error {
			// An insert would wait for any transaction that has the record.
			exists := false
			err := q.query(ctx, `SELECT 1 FROM {records} {by name} WHERE name = $1`, []any{key}, sqlq.ScanInto(&exists))
			if err != nil || exists {
				return err
			}
			return q.exec(ctx, insertRecord, sqlq.RecordArgs(driver.Record{Key: key, Keep: placeKeep})...)
		})
	})
}

// upsert writes a record over one that has expired, or whose version is below another. It starts with the insert, since
// under REPEATABLE READ a search for a missing key would lock the gap where it belongs, and keep out other keys.
func (tx joined) upsert(ctx context.Context, r driver.Record, below int64) (bool, error) {
	if err := checkKey(r.Key); err != nil {
		return false, err
	}
	args, sql := append(sqlq.RecordArgs(r), below), tx.db.dialect.Cached
	// An insert counts as one row, and an update as two.
	n, err := tx.Exec(ctx, sql(insertRecord+` ON DUPLICATE KEY UPDATE `+touch), args...)
	if err == nil && n != 1 {
		n, err = tx.Exec(ctx, sql(`UPDATE {records} {by name} SET version = $2, value = $3, expires = {now} + $4,
			owner = $5, `+touch+` WHERE name = $1 AND (version < $6 OR expires <= {now})`), args...)
	}
	return n > 0, err
}

// byKeys runs a statement on the records that have these keys. Their WHERE comes between its start and its rest.
func byKeys(keys []string, start, rest string, run func(statement string, args []any) error) error {
	for chunk := range slices.Chunk(keys, maxCases) {
		places, args := make([]string, len(chunk)), params(nil)
		for i, key := range chunk {
			places[i] = args.add(key)
		}
		if err := run(start+` WHERE name IN (`+strings.Join(places, ", ")+`)`+rest, args); err != nil {
			return err
		}
	}
	return nil
}

// set writes records by the rule of [driver.Record], and returns the keys of those that it wrote.
// It does not wait for one that is locked, since the least wait is a second, and the whole group would share that.
func (w *writer) set(ctx context.Context, records []driver.Record) (written []string, err error) {
	if len(records) == 0 {
		return nil, nil
	}
	// MariaDB takes no NOWAIT inside a block.
	if err := w.flush(ctx); err != nil {
		return nil, err
	}
	keys, versions := make([]string, len(records)), make(map[string]int64, len(records))
	for i, r := range records {
		keys[i] = r.Key
	}
	if err := byKeys(keys, `SELECT name, CASE WHEN expires > {now} THEN version ELSE -1 END FROM {records} {by name}`,
		` FOR UPDATE NOWAIT`,
		func(statement string, args []any) error {
			return w.query(ctx, statement, args, func(from sqlq.Scanner) error {
				var r driver.Record
				err := from.Scan(&r.Key, &r.Version)
				versions[r.Key] = r.Version
				return err
			})
		}); err != nil {
		return nil, err
	}
	var missing, older []driver.Record
	for _, r := range records {
		if version, found := versions[r.Key]; !found {
			missing, written = append(missing, r), append(written, r.Key)
		} else if version < r.Version {
			older, written = append(older, r), append(written, r.Key)
		}
	}
	if err = w.InsertBulk(ctx, recordsOf(missing)); err == nil && len(missing) > 0 {
		err = w.flush(ctx)
	}
	if isNumber(err, duplicateKey) {
		return nil, errRaced
	} else if err != nil {
		return nil, err
	}
	replaced := recordsOf(older)
	replaced.Key = 1
	return written, w.InsertBulk(ctx, replaced)
}

func recordsOf(records []driver.Record) sqlq.Bulk {
	rows := sqlq.Records(records)
	rows.Columns = append(rows.Columns, sqlq.Column{Name: "written", Expression: `{now}`})
	return rows
}

// expire changes how long records last. It leaves out those that another transaction has, or that have another owner.
func (w *writer) expire(ctx context.Context, list []driver.Expiry) error {
	keys, owners := make([]string, len(list)), map[string]string{}
	for i, e := range list {
		keys[i] = e.Key
	}
	err := byKeys(keys, `SELECT name, owner FROM {records} {by name}`, exclusive, func(query string, args []any) error {
		return w.query(ctx, query, args, func(from sqlq.Scanner) error {
			var key, owner string
			err := from.Scan(&key, &owner)
			owners[key] = owner
			return err
		})
	})
	var deleted []string
	var kept []driver.Record
	for _, e := range list {
		switch owner, locked := owners[e.Key]; {
		case !locked || owner != e.Owner:
		case e.Keep <= 0:
			deleted = append(deleted, e.Key)
		default:
			kept = append(kept, driver.Record{Key: e.Key, Keep: e.Keep})
		}
	}
	if err == nil {
		// Each of them is there, so this only updates.
		err = w.insert(ctx, recordsOf(kept), `expires = VALUES(expires), `+touch)
	}
	if err != nil {
		return err
	}
	// The condition holds it to the index, as that of execOn does.
	return byKeys(deleted, `DELETE FROM {records} {by name}`, ` AND version = version`,
		func(statement string, args []any) error { return w.exec(ctx, statement, args...) })
}

// Get reads the record inside the transaction and outside it, and goes by the later. The first has the transaction's
// own writes, but under REPEATABLE READ nothing since its snapshot. A locking read would have both, and lock a gap.
func (tx joined) Get(ctx context.Context, key string) (driver.Record, error) {
	latest, latestWritten := driver.Record{Key: key}, int64(-1)
	for _, from := range []sqlq.Reader{tx, outside{tx.db}} {
		if err := from.Query(ctx, tx.db.dialect.SQL(`SELECT version, value, written, `+
			`expires > {now} FROM {records} {by name} WHERE name = $1`), []any{key},
			func(row sqlq.Scanner) error {
				r, written, live := driver.Record{Key: key}, int64(0), false
				err := row.Scan(&r.Version, &r.Value, &written, &live)
				if !live {
					r = driver.Record{Key: key}
				}
				if written > latestWritten {
					latest, latestWritten = r, written
				}
				return err
			}); err != nil {
			return driver.Record{Key: key}, err
		}
	}
	return latest, nil
}
