package sqlite

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// A real index of tracking numbers could be built only while nobody else writes, and keeping one by
// triggers costs a quarter of the throughput. So the newest rows are searched without one, and most never get into it.
// Those that stay are added in runs of neighbouring numbers, so that a write changes few pages. A search asks each run.
//
// The rule: each row whose number is at most the version of indexedKey is in the index. Its other entries do no harm.

const (
	// fillSize is the number of rows that one transaction adds, and how many of the newest numbers stay outside.
	fillSize = 4000
	// runBits makes a run of each 32,768 numbers.
	runBits    = "15"
	sweepEvery = 10 * time.Second
	indexedKey = "/indexed"

	ids         = `asyncgen_ids INDEXED BY sqlite_autoindex_asyncgen_ids_1`
	indexedUpTo = `coalesce((SELECT version FROM asyncgen_records INDEXED BY sqlite_autoindex_asyncgen_records_1 ` +
		`WHERE key = '` + indexedKey + `'), 0)`
	newest = `coalesce((SELECT seq FROM asyncgen_messages ORDER BY seq DESC LIMIT 1), 0)`

	// seqsOfID gives the numbers of the rows whose ID is ?1, and perhaps a few more.
	seqsOfID = `WITH RECURSIVE runs (at) AS (SELECT 0 UNION ALL SELECT (SELECT run FROM ` + ids + ` WHERE run > at
		ORDER BY run LIMIT 1) FROM runs WHERE at IS NOT NULL)
		SELECT seq FROM runs CROSS JOIN ` + ids + ` ON run = at AND id = ?1
		UNION SELECT seq FROM (SELECT seq, id FROM asyncgen_messages ORDER BY seq DESC
		LIMIT max(0, ` + newest + ` - ` + indexedUpTo + `)) WHERE CAST(id AS BLOB) = ?1`
)

// KeepIndex works in short transactions, which other writers come between. Several processes may share that work.
func (db *database) KeepIndex(ctx context.Context) error {
	err := db.fill(ctx)
	for again := time.Since(db.swept) >= sweepEvery; err == nil && again; {
		db.swept = time.Now()
		again, err = db.sweepRun(ctx)
	}
	return err
}

func (db *database) fill(ctx context.Context) error {
	for {
		var from, to int64
		err := db.Query(ctx, `SELECT `+indexedUpTo+`, `+newest, nil, func(row sqlq.Scanner) error {
			return row.Scan(&from, &to)
		})
		if to -= fillSize; err != nil || to-from < fillSize {
			return err
		}
		// With statistics of one row, SQLite reads this from the table's start. So it is done without the lock.
		var seqs []int64
		err = db.Query(ctx, `SELECT seq FROM asyncgen_messages
			WHERE seq > ?1 AND seq <= ?2 ORDER BY seq LIMIT ?3`, []any{from, to, fillSize}, sqlq.Collect(&seqs))
		if err != nil {
			return err
		}
		if len(seqs) == fillSize {
			to = seqs[fillSize-1]
		}
		// A list of numbers can always be encoded.
		list, _ := json.Marshal(seqs)
		if err := db.transact(ctx, func(w *writer) error {
			_, err := w.Exec(ctx, `INSERT OR IGNORE INTO asyncgen_ids SELECT value >> `+runBits+`,
				(SELECT CAST(id AS BLOB) FROM asyncgen_messages WHERE seq = value), value FROM json_each(?1)
				WHERE value IS NOT NULL`, string(list))
			if err == nil {
				err = w.statements.Set(ctx, w, driver.Record{Key: indexedKey, Version: to, Keep: driver.Forever})
			}
			return err
		}); err != nil && !errors.Is(err, driver.ErrConflict) {
			return err
		}
	}
}

// sweepRun deletes the entries of the next run whose rows have gone, and reports whether there were any.
// If not, it takes no lock.
func (db *database) sweepRun(ctx context.Context) (bool, error) {
	const stale = ids + ` WHERE run = ?1 AND (SELECT 1 FROM asyncgen_messages WHERE seq = asyncgen_ids.seq) IS NULL`
	run, found := int64(-1), int64(0)
	err := db.Query(ctx, `SELECT run FROM `+ids+` WHERE run >= ?1 ORDER BY run LIMIT 1`, []any{db.nextRun},
		sqlq.ScanInto(&run))
	if db.nextRun = run + 1; err == nil && run >= 0 {
		err = db.Query(ctx, `SELECT 1 FROM `+stale+` LIMIT 1`, []any{run}, sqlq.ScanInto(&found))
	}
	if err != nil || found == 0 {
		return false, err
	}
	return true, db.transact(ctx, func(w *writer) error {
		_, err := w.Exec(ctx, `DELETE FROM `+stale, run)
		return err
	})
}

func (db *database) transact(ctx context.Context, fn func(*writer) error) error {
	if _, err := db.Writer(ctx); err != nil {
		return err
	}
	defer db.writer.Close()
	err := fn(db.writer)
	if err == nil {
		_, err = db.writer.Apply(ctx, sqlq.Step{}, true)
	}
	return errors.Join(err, ctx.Err())
}
