package sqlq

import (
	"context"
	"fmt"
	"strings"
)

// schemaVersion rises only when an older release could no longer work with the tables, since each refuses a higher one.
const schemaVersion = 1

// Script returns the SQL that a database of some revision lacks. An empty database has revision 0.
func (d Dialect) Script(from int) string {
	var script strings.Builder
	if from <= 0 {
		fmt.Fprintf(&script, "-- asyncgen revision 1\n%s\nUPDATE asyncgen_schema SET version = %d;\n", d.SQL(d.Tables), schemaVersion)
	}
	for i, text := range d.Revisions {
		if revision := i + 2; revision > from {
			fmt.Fprintf(&script, "-- asyncgen revision %d\n%s%s", revision, d.SQL(text), d.setRevision(revision))
		}
	}
	return script.String()
}

// createTables takes no lock, and needs no right to create tables, if they are there.
func (e *Engine) createTables(ctx context.Context) error {
	exists, err := e.dialect.hasTables(ctx, e.db, e.db)
	switch {
	case err != nil || exists:
		return err
	case e.settings.SkipMigrations:
		return fmt.Errorf("the database has schema version 0, this release needs %d, and migrations are off; apply the SQL of %s.MigrationSQL(0)",
			schemaVersion, e.dialect.Name)
	}
	if err := e.db.CreateTables(ctx); err != nil {
		return fmt.Errorf("create the tables: %w", err)
	}
	return nil
}

// CreateInTx is [Database.CreateTables] for a database whose transactions can hold that. lock, if
// set, makes the transaction the only one that migrates, and has it create tables in the right place.
func (d Dialect) CreateInTx(ctx context.Context, db Database, lock func(context.Context, Querier) error) error {
	tx, err := db.Begin(ctx)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	q := db.Join(tx.Handle)
	if lock != nil {
		if err := lock(ctx, q); err != nil {
			return err
		}
	}
	if exists, err := d.hasTables(ctx, db, q); err != nil || exists {
		return err
	}
	if _, err := q.Exec(ctx, d.Script(0)); err != nil {
		return err
	}
	return tx.Commit(ctx)
}

// hasTables refuses those of a later version.
func (d Dialect) hasTables(ctx context.Context, db Database, q Reader) (bool, error) {
	var version int
	exists, err := db.HasTables(ctx, q)
	if err == nil && exists {
		err = q.Query(ctx, d.SQL(`SELECT version FROM {schema}`), nil, func(row Scanner) error { return row.Scan(&version) })
	}
	if version > schemaVersion {
		err = fmt.Errorf("the database has schema version %d, and this release knows only up to %d; upgrade asyncgen", version, schemaVersion)
	}
	return version == schemaVersion, err
}
