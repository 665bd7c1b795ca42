package postgres

import (
	"context"
)

// Vacuum implements [sqlq.Vacuumer].
// Autovacuum comes once a minute at best, by when a busy queue has left half a gigabyte behind.
func (db *database) Vacuum(ctx context.Context) error {
	conn, err := db.own.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()
	table := db.dialect.SQL("{messages}")
	// For anyone else the server would log a warning each time.
	var owns bool
	if err := conn.QueryRow(ctx, `SELECT pg_has_role(relowner, `+
		`'USAGE') FROM pg_catalog.pg_class WHERE oid = $1::text::regclass`, table).Scan(&owns); err != nil || !owns {
		return err
	}
	_, err = conn.Exec(ctx, `VACUUM (SKIP_LOCKED, TRUNCATE false, PARALLEL 0) `+table+db.dialect.SQL(", {gates}"))
	return err
}
