package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"

	"github.com/asyncgen/asyncgen/runtime/backends"
	"github.com/asyncgen/asyncgen/runtime/mysql"
	"github.com/asyncgen/asyncgen/runtime/postgres"
	"github.com/asyncgen/asyncgen/runtime/sqlite"
)

// database returns the URL of the one that has the tables, and its script.
func (o *options) database() (url string, script func(from int) string, err error) {
	url = cmp.Or(o.store, o.backend)
	scheme, _ := schemeOf(url)
	script = map[string]func(int) string{
		"postgres":   postgres.MigrationSQL,
		"postgresql": postgres.MigrationSQL,
		"mysql":      mysql.MigrationSQL,
		"sqlite":     sqlite.MigrationSQL,
	}[scheme]
	if script == nil {
		err = misuse("only a database has tables; give its URL as -backend or -store. " +
			"To print the SQL, postgres:, mysql: or sqlite: is enough")
	}
	return url, script, err
}

// printMigration connects to nothing.
func (o *options) printMigration(context.Context) error {
	_, script, err := o.database()
	if err == nil {
		_, err = io.WriteString(o.stdout, script(o.from))
	}
	return err
}

// applyMigration opens the database as a service does, which migrates it.
func (o *options) applyMigration(ctx context.Context) error {
	url, _, err := o.database()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, o.timeout)
	defer cancel()
	store, err := backends.OpenStore(ctx, url, backends.WithLogger(o.logger(slog.LevelWarn)))
	if err != nil {
		return err
	}
	_, err = io.WriteString(o.stdout, "The database has revision 3.\n")
	return errors.Join(err, store.Close())
}
