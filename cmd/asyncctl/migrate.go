package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"time"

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

// applyMigration opens the database as a service does, and stays until its migration, which may go
// on in the background, has ended.
func (o *options) applyMigration(ctx context.Context) error {
	url, script, err := o.database()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, o.timeout)
	defer cancel()
	store, err := backends.OpenStore(ctx, url, backends.WithLogger(o.logger(slog.LevelWarn)))
	if err != nil {
		return err
	}
	defer func() { _ = store.Close() }()
	for newest := strings.Count(script(0), "-- asyncgen revision "); ; time.Sleep(200 * time.Millisecond) {
		// The first revision has no record of itself.
		revision, err := store.AsyncStore().Get(ctx, "/revision")
		if err != nil {
			return fmt.Errorf("the migration has not ended, and goes on when it is applied again: %w",
				cmp.Or(ctx.Err(), err))
		}
		if at := max(1, int(revision.Version)); at >= newest {
			_, err = fmt.Fprintf(o.stdout, "The database has revision %d.\n", at)
			return err
		}
	}
}
