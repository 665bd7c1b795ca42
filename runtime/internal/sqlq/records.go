package sqlq

import (
	"context"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

const (
	// unexpired is a condition on a record that no index serves.
	unexpired     = `expires - {now} > 0`
	selectRecords = `SELECT name, version, value FROM {records} {by name} WHERE ` + unexpired + ` AND version > 0 AND `
	recordByName  = selectRecords + `name = $1`
)

// CollectRecords returns a reader of names, versions and values that adds each record to a list.
func CollectRecords(records *[]driver.Record) func(Scanner) error {
	return func(from Scanner) error {
		var r driver.Record
		err := from.Scan(&r.Key, &r.Version, &r.Value)
		*records = append(*records, r)
		return err
	}
}

// Get implements [driver.Store].
func (e *Engine) Get(ctx context.Context, key string) (driver.Record, error) {
	if driver.TxFrom(ctx) == nil {
		return e.get(ctx, key)
	}
	r := driver.Record{Key: key}
	scan := func(row Scanner) error { return row.Scan(&r.Key, &r.Version, &r.Value) }
	tx, err := e.Join(ctx)
	if snapshot, ok := tx.(SnapshotTx); ok {
		r, err = snapshot.Get(ctx, key)
	} else if err == nil {
		err = e.readInTx(ctx, tx, recordByName, []any{key}, scan)
	}
	return r, e.named(err)
}

// GetAll implements [driver.Store].
func (e *Engine) GetAll(ctx context.Context, keys []string) (found []driver.Record, err error) {
	err = e.search(ctx, SearchFor(recordByName, keys), CollectRecords(&found))
	return found, err
}

// Scan implements [driver.Store].
func (e *Engine) Scan(ctx context.Context, prefix, after string, limit int) (found []driver.Record, err error) {
	// The character after a slash is a zero.
	end := prefix[:len(prefix)-1] + "0"
	err = e.read(ctx, brief, selectRecords+`name > $1 AND name < $2 ORDER BY name LIMIT $3`,
		[]any{max(prefix, after), end, limit}, CollectRecords(&found))
	return found, err
}

// ScanBack implements [driver.Store].
func (e *Engine) ScanBack(ctx context.Context, prefix, upTo string, limit int) (found []driver.Record, err error) {
	err = e.read(ctx, brief, selectRecords+`name > $1 AND name <= $2 ORDER BY name DESC LIMIT $3`,
		[]any{prefix, upTo, limit}, CollectRecords(&found))
	return found, err
}

// setInTx writes a record in the application's transaction, or fails with [driver.ErrConflict].
func (e *Engine) setInTx(ctx context.Context, tx Tx, r driver.Record) (err error) {
	var written bool
	if snapshot, ok := tx.(SnapshotTx); ok {
		written, err = snapshot.Set(ctx, r)
	} else {
		var n int64
		n, err = tx.Exec(ctx, e.dialect.SQL(SetRecord), RecordArgs(r)...)
		written = n > 0
	}
	if err == nil && !written {
		return driver.ErrConflict
	}
	return err
}
