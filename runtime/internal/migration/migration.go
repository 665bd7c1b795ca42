// Package migration creates a database's tables, or brings those of an earlier release up to date.
// It is the only code that reads what those releases have stored in other forms than today's.
//
// An upgrade has two steps. The first, the fence, is a script that renames the earlier tables and creates new ones.
// Each insert and each claim of an earlier release names a column that the new tables lack,
// so a process of that release can do nothing more.
// The conversion then moves the rows, a page in each transaction. It goes on where it was stopped, and several
// processes may share it. No process works with the tables until it has ended.
package migration

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Revision is that of today's tables.
const Revision = 3

// The versions that the table asyncgen_schema may have. Each earlier release refuses all but the first.
const (
	// earlier is that of the revisions 1 and 2.
	earlier = 1
	fenced  = 2
	current = 3
)

// firstSeq is the number of the first row after an upgrade. The rows that are moved keep theirs, which are all lower.
const firstSeq = 1 << 40

// Scripts are a database's own statements. They name no schema.
type Scripts struct {
	// Create makes all tables. Fence sets the earlier ones aside and makes the new ones, numbered from {first seq}.
	Create, Fence string
}

// From returns the SQL that a database of some revision lacks. An empty database has revision 0.
func (s Scripts) From(revision int) string {
	const header = "-- asyncgen revision %d\n%s\nUPDATE asyncgen_schema SET version = %d WHERE version < %[3]d;\n"
	switch {
	case revision <= 0:
		return fmt.Sprintf(header, Revision, s.Create, current)
	case revision < Revision:
		return fmt.Sprintf(header, Revision, strings.ReplaceAll(s.Fence, "{first seq}", strconv.Itoa(firstSeq)), fenced)
	}
	return ""
}

// Database is one that can be migrated.
type Database interface {
	sqlq.Database
	// Tables lists those of the [Telling] tables that exist, and perhaps others.
	Tables(ctx context.Context, q sqlq.Reader) ([]string, error)
	// ChangeTables asks for a script and runs it, while no other process can do the same.
	ChangeTables(ctx context.Context, script func(sqlq.Reader) (string, error)) error
}

// Telling names the tables that tell how far a database has come.
func Telling() []string { return []string{"asyncgen_schema", "asyncgen_records"} }

// migration is one call of Open.
type migration struct {
	db      Database
	dialect sqlq.Dialect
	scripts Scripts
}

// Open starts an engine once the tables are ready. It takes no lock, and needs no right to change them, if they are.
// With SkipMigrations it changes no table, but still moves the rows once somebody has applied the fence.
// bounded ends all but the conversion, which takes as long as it needs, unless ctx ends.
func Open(
	ctx, bounded context.Context, db Database, dialect sqlq.Dialect, scripts Scripts, settings sqlq.Settings,
) (*sqlq.Engine, error) {
	if err := settings.Check(); err != nil {
		return nil, err
	}
	if err := (migration{db, dialect, scripts}).run(ctx, bounded, settings.SkipMigrations); err != nil {
		return nil, err
	}
	ctx, cancel := driver.WithDefaultTimeout(ctx, time.Minute)
	defer cancel()
	return sqlq.Open(ctx, db, dialect, settings)
}

func (m migration) run(ctx, bounded context.Context, skip bool) error {
	db := m.db
	revision, version, err := m.read(bounded, db)
	if err == nil && revision < Revision {
		if err = m.changeTables(bounded, revision, skip); err == nil {
			_, version, err = m.read(bounded, db)
		}
	}
	if err == nil {
		err = m.checkAccess(bounded)
	}
	if err != nil || version == current {
		return err
	}
	if err := m.convert(ctx); err != nil {
		return fmt.Errorf("move the rows of the earlier release, which goes on at the next opening: %w", err)
	}
	if !skip {
		// They are empty. A role that may not drop them leaves that to their owner.
		_ = db.ChangeTables(ctx, func(sqlq.Reader) (string, error) {
			return "DROP TABLE IF EXISTS asyncgen_old_messages;\nDROP TABLE IF EXISTS asyncgen_old_records;\n", nil
		})
	}
	return nil
}

// read refuses the tables of a later release.
func (m migration) read(ctx context.Context, q sqlq.Reader) (revision, version int, err error) {
	tables, err := m.db.Tables(ctx, q)
	if err == nil && slices.Contains(tables, "asyncgen_schema") {
		err = q.Query(ctx, m.dialect.SQL(`SELECT version FROM {schema}`), nil, sqlq.ScanInto(&version))
	}
	switch {
	case err != nil || version < earlier:
		return 0, version, err
	case version > current:
		return 0, version, fmt.Errorf("the database has schema version %d, and this release knows only up to %d; "+
			"upgrade asyncgen", version, current)
	case version > earlier || !slices.Contains(tables, "asyncgen_records"):
		return Revision, version, nil
	}
	revision = 1
	err = q.Query(ctx, m.dialect.SQL(`SELECT version FROM {earlier records} WHERE {key} = '/revision'`), nil,
		sqlq.ScanInto(&revision))
	if err != nil && ctx.Err() == nil {
		// Another process may just have renamed the table. The script is the same for both revisions.
		return 1, version, nil
	}
	return revision, version, err
}

func (m migration) changeTables(ctx context.Context, revision int, skip bool) error {
	lack := fmt.Sprintf("the tables have revision %d, and this release needs %d", revision, Revision)
	fix := fmt.Sprintf("apply the SQL of %s.MigrationSQL(%d)", m.dialect.Name, revision)
	if skip {
		return fmt.Errorf("%s, but migrations are off; %s", lack, fix)
	}
	var running error
	err := m.db.ChangeTables(ctx, func(q sqlq.Reader) (string, error) {
		revision, _, err := m.read(ctx, q)
		if err == nil && revision > 0 && revision < Revision {
			running, err = m.findWorker(ctx, q)
		}
		return m.scripts.From(revision), cmp.Or(err, running)
	})
	switch {
	case running != nil:
		return fmt.Errorf("%s, but %w", lack, running)
	case err != nil && revision == 0:
		return fmt.Errorf("create the tables: %w", err)
	case err != nil:
		return fmt.Errorf("%s, but migrating failed: %w; have their owner %s", lack, err, fix)
	}
	return nil
}

// aliveFor is how long after its last heartbeat a worker counts as alive.
const aliveFor = 45 * time.Second

// findWorker returns the reason not to migrate, if a worker of an earlier release is alive in any service.
func (m migration) findWorker(ctx context.Context, q sqlq.Reader) (running, err error) {
	const query = `SELECT {key}, value FROM {earlier records} WHERE {key} LIKE '%/worker/%' AND expires > {now}`
	err = q.Query(ctx, m.dialect.SQL(query), nil, func(row sqlq.Scanner) error {
		var r record
		var w wire.Worker
		err := row.Scan(&r.key, &r.value)
		r.parse()
		if r.kind == "worker" && json.Unmarshal(r.value, &w) == nil && !w.Stopped &&
			time.Since(w.Seen) < aliveFor {
			running = fmt.Errorf("a worker of an earlier release still uses them: that of %s on %q, with pid %d; "+
				"stop all older processes, and then start the new. One that was killed counts for %v",
				r.service, w.Host, w.PID, aliveFor)
		}
		return err
	})
	return running, err
}

// checkAccess names any table that the role cannot read.
func (m migration) checkAccess(ctx context.Context) error {
	for _, table := range []string{"{messages}", "{history}", "{steps}", "{gates}", "{cancellations}", "{records}"} {
		name := m.dialect.SQL(table)
		if err := m.db.Query(ctx, `SELECT 1 FROM `+name+` WHERE 1 = 0`, nil, sqlq.ScanInto(new(int))); err != nil {
			return fmt.Errorf("the table %s cannot be used; grant SELECT, INSERT, UPDATE and DELETE on it: %w",
				name, err)
		}
	}
	return nil
}
