package mysql

import (
	"context"
	"fmt"
	"strings"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

const (
	intoRecords = ` INTO {records} ({key}, version, value, expires, written) VALUES `
	// insertRecord has the parameters of [sqlq.RecordArgs].
	insertRecord = `INSERT` + intoRecords + `($1, $2, $3, {now} + $4, {now})`
	// touch changes a record in any case, so the count of rows does not depend on the driver's clientFoundRows.
	touch = `written = GREATEST(written + 1, {now})`
)

func checkKey(key string) error {
	if len(key) > maxKey {
		return refusal{fmt.Errorf("the record's key has %d bytes, over the limit of %d", len(key), maxKey)}
	}
	return nil
}

// upsert is [sqlq.Dialect.Upsert]. It starts with the insert, since under REPEATABLE READ
// a search for a missing key would lock the gap where it belongs, and keep out other keys.
func (db *database) upsert(
	ctx context.Context, q sqlq.Execer, r driver.Record, condition string, more ...any,
) (bool, error) {
	if err := checkKey(r.Key); err != nil {
		return false, err
	}
	args := append(sqlq.RecordArgs(r), more...)
	// An insert counts as one row, and an update as two.
	n, err := q.Exec(ctx, db.dialect.SQL(insertRecord+` ON DUPLICATE KEY UPDATE `+touch), args...)
	if err == nil && n != 1 {
		n, err = q.Exec(
			ctx, db.dialect.SQL(`UPDATE {records} {by key} SET version = $2, value = $3, expires = {now} + $4, `+touch+
				` WHERE {key} = $1 AND (`+condition+`)`), args...)
	}
	return n > 0, err
}

// byKeys runs a statement on the records that have these keys. Their WHERE comes between its start and its rest.
func byKeys(keys []string, start, rest string, run func(statement string, args []any) error) error {
	for chunk := range chunks(keys, maxList, func(key *string) int { return len(*key) }) {
		places, args := make([]string, len(chunk)), params(nil)
		for i, key := range chunk {
			places[i] = args.add(key)
		}
		if err := run(start+` WHERE {key} IN (`+strings.Join(places, ", ")+`)`+rest, args); err != nil {
			return err
		}
	}
	return nil
}

// set writes records by the rule of [driver.Record], and returns the keys of those that it wrote.
// It does not wait for one that is locked, since the least wait is a second, and the whole group would share that.
func (w *writer) set(ctx context.Context, records []driver.Record) (written []string, err error) {
	keys, versions := make([]string, len(records)), make(map[string]int64, len(records))
	for i, r := range records {
		keys[i] = r.Key
	}
	if err := byKeys(keys, `SELECT {key}, CASE WHEN expires > {now} THEN version ELSE -1 END FROM {records} {by key}`,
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
	if err = w.put(ctx, "INSERT", missing); isNumber(err, duplicateKey) {
		return nil, errRaced
	} else if err != nil {
		return nil, err
	}
	return written, w.put(ctx, "REPLACE", older)
}

// put writes records with an INSERT or a REPLACE.
func (w *writer) put(ctx context.Context, verb string, records []driver.Record) error {
	for chunk := range chunks(records, len(records), func(r *driver.Record) int { return len(r.Key) + len(r.Value) }) {
		values, args := make([]string, len(chunk)), params(nil)
		for i, r := range chunk {
			if err := checkKey(r.Key); err != nil {
				return err
			}
			values[i] = `(` + args.add(r.Key) + `, ` + args.add(r.Version) + `, ` + args.add(r.Value) + `, {now} + ` +
				args.add(sqlq.Micros(r.Keep)) + `, {now})`
		}
		if err := w.exec(ctx, verb+intoRecords+strings.Join(values, ", "), args...); err != nil {
			return err
		}
	}
	return nil
}

// Get reads the record inside the transaction and outside it, and goes by the later. The first has the transaction's
// own writes, but under REPEATABLE READ nothing since its snapshot. A locking read would have both, and lock a gap.
func (tx joined) Get(ctx context.Context, key string) (driver.Record, error) {
	latest, latestWritten := driver.Record{Key: key}, int64(-1)
	for _, from := range []sqlq.Reader{tx, tx.Outside()} {
		if err := from.Query(ctx, tx.db.dialect.SQL(`SELECT version, value, written, `+
			`expires > {now} FROM {records} {by key} WHERE {key} = $1`), []any{key},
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
