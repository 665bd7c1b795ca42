package sqlq

import (
	"context"
	"fmt"
	"strings"
)

// Script returns the SQL that takes a database from a version to the newest. An empty database has version 0.
func (d Dialect) Script(from int) string {
	var script strings.Builder
	for i := max(from, 0); i < len(d.Migrations); i++ {
		fmt.Fprintf(&script, "-- asyncgen schema version %d\n%s\nUPDATE asyncgen_schema SET version = %[1]d;\n", i+1, d.SQL(d.Migrations[i]))
	}
	return script.String()
}

// migrate takes no lock, and needs no right to create tables, if the schema is current.
func (e *Engine) migrate(ctx context.Context) error {
	newest := len(e.dialect.Migrations)
	version, err := e.version(ctx, e.db)
	switch {
	case err != nil || version == newest:
		return err
	case e.settings.SkipMigrations:
		return fmt.Errorf("the database has schema version %d, this release needs %d, and migrations are off; apply the SQL of %s.MigrationSQL(%[1]d)",
			version, newest, e.dialect.Name)
	}
	tx, err := e.db.Begin(ctx)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	q := e.db.Join(tx.Handle)
	if err := e.db.LockTables(ctx, q); err != nil {
		return err
	}
	if version, err = e.version(ctx, q); err != nil || version == newest {
		return err
	}
	if _, err := q.Exec(ctx, e.dialect.Script(version)); err != nil {
		return fmt.Errorf("migrate from schema version %d: %w", version, err)
	}
	return tx.Commit(ctx)
}

func (e *Engine) version(ctx context.Context, q Reader) (int, error) {
	var version int
	exists, err := e.db.HasTables(ctx, q)
	if err == nil && exists {
		err = q.Query(ctx, e.dialect.SQL(`SELECT version FROM {schema}`), nil, func(row Scanner) error { return row.Scan(&version) })
	}
	if newest := len(e.dialect.Migrations); version > newest {
		err = fmt.Errorf("the database has schema version %d, and this release knows only up to %d; upgrade asyncgen", version, newest)
	}
	return version, err
}
