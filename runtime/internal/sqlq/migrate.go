package sqlq

import (
	"context"
	"fmt"
	"strings"
)

const (
	// schemaVersion is what the table {schema} has once revision 1 is whole. Tables with a higher one are refused.
	schemaVersion = 1
	// revisionKey names the record whose version is the revision. Revision 1 has no such record.
	revisionKey = "/revision"
)

func (d Dialect) newestRevision() int { return 1 + len(d.Revisions) }

// Script returns the SQL that a database of some revision lacks. An empty database has revision 0.
func (d Dialect) Script(from int) string {
	var script strings.Builder
	if from <= 0 {
		fmt.Fprintf(&script, "-- asyncgen revision 1\n%s\nUPDATE asyncgen_schema SET version = %d;\n",
			d.SQL(d.Tables), schemaVersion)
	}
	for i, text := range d.Revisions {
		if revision := i + 2; revision > from {
			fmt.Fprintf(&script, "-- asyncgen revision %d\n%s%s", revision, d.SQL(text), d.setRevision(revision))
		}
	}
	return script.String()
}

func (d Dialect) setRevision(revision int) string {
	return d.SQL(fmt.Sprintf(`INSERT INTO asyncgen_records (key, version, value, expires)
    VALUES ('%s', %d, {no bytes}, 9223372036854775807)
    ON CONFLICT (key) DO UPDATE SET version = excluded.version WHERE asyncgen_records.version < excluded.version;
`, revisionKey, revision))
}

// migrate takes no lock, and needs no right to change the tables, if they have the newest revision.
func (e *Engine) migrate(ctx context.Context) error {
	revision, err := e.dialect.revisionOf(ctx, e.db, e.db)
	if err != nil || revision >= e.dialect.newestRevision() {
		return err
	}
	lack := fmt.Sprintf("the tables have revision %d, and this release needs %d", revision, e.dialect.newestRevision())
	fix := fmt.Sprintf("apply the SQL of %s.MigrationSQL(%d)", e.dialect.Name, revision)
	if e.settings.SkipMigrations {
		return fmt.Errorf("%s, but migrations are off; %s", lack, fix)
	}
	switch err := e.db.Migrate(ctx); {
	case err != nil && revision == 0:
		return fmt.Errorf("create the tables: %w", err)
	case err != nil:
		return fmt.Errorf("%s, but migrating failed: %w; have their owner %s", lack, err, fix)
	}
	return nil
}

// MigrateInTx is [Database.Migrate] for a database whose transactions can hold that. lock, if
// set, makes the transaction the only one that migrates, and has it create tables in the right place.
func (d Dialect) MigrateInTx(ctx context.Context, db Database, lock func(context.Context, Querier) error) error {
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
	revision, err := d.revisionOf(ctx, db, q)
	if err != nil || revision >= d.newestRevision() {
		return err
	}
	if _, err := q.Exec(ctx, d.Script(revision)); err != nil {
		return err
	}
	return tx.Commit(ctx)
}

// revisionOf refuses the tables of a later version.
func (d Dialect) revisionOf(ctx context.Context, db Database, q Reader) (int, error) {
	var version int
	exists, err := db.HasTables(ctx, q)
	if err == nil && exists {
		err = q.Query(ctx, d.SQL(`SELECT version FROM {schema}`), nil, ScanInto(&version))
	}
	switch {
	case err != nil || version < schemaVersion:
		return 0, err
	case version > schemaVersion:
		return 0, fmt.Errorf("the database has schema version %d, and this release knows only up to %d; "+
			"upgrade asyncgen", version, schemaVersion)
	}
	revision := 1
	err = q.Query(ctx, d.SQL(`SELECT version FROM {records} {by key} WHERE {key} = $1`), []any{revisionKey},
		ScanInto(&revision))
	return revision, err
}
