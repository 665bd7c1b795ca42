package mysql

import (
	"context"
	_ "embed" // the tables
	"strings"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/migration"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

//go:embed tables.sql
var tables string

const createSchemaTable = `
CREATE TABLE IF NOT EXISTS asyncgen_schema (
    only_row tinyint NOT NULL DEFAULT 1 PRIMARY KEY,
    version  integer NOT NULL,
    id       varbinary(36) NOT NULL
) ENGINE = InnoDB;
INSERT INTO asyncgen_schema (version, id) VALUES (0, uuid()) ON DUPLICATE KEY UPDATE only_row = 1;
`

// swap is one step, so another program's INSERT always finds a table. It fails if the user may not write the new ones.
const swap = `
ALTER TABLE asyncgen_new_messages AUTO_INCREMENT = {first seq};
DELETE FROM asyncgen_history WHERE FALSE;
DELETE FROM asyncgen_steps WHERE FALSE;
DELETE FROM asyncgen_gates WHERE FALSE;
DELETE FROM asyncgen_cancellations WHERE FALSE;
DELETE FROM asyncgen_state WHERE FALSE;
RENAME TABLE asyncgen_records TO asyncgen_old_records, asyncgen_messages TO asyncgen_old_messages,
    asyncgen_new_messages TO asyncgen_messages;
`

func scripts() migration.Scripts {
	sql := dialect("").SQL
	beside := strings.Replace(tables, "EXISTS asyncgen_messages", "EXISTS asyncgen_new_messages", 1)
	return migration.Scripts{Create: sql(tables + createSchemaTable), Fence: sql(beside + swap)}
}

func (*database) Tables(ctx context.Context, q sqlq.Reader) (names []string, err error) {
	err = q.Query(ctx, `SHOW TABLES LIKE 'asyncgen\_%'`, nil, sqlq.Collect(&names))
	return names, err
}

// ChangeTables runs each statement by itself. If it is killed, the script runs again from its start.
func (db *database) ChangeTables(ctx context.Context, script func(sqlq.Reader) (string, error)) error {
	w, err := db.writer(ctx)
	if err != nil {
		return err
	}
	defer w.Close()
	return w.holding(ctx, db.lockName("migrate"), func() error {
		text, err := script(w)
		for statement := range strings.SplitSeq(text, ";\n") {
			if err == nil && statement != "" {
				err = w.execPatiently(ctx, statement)
			}
		}
		if err != nil {
			return err
		}
		return w.commit(ctx)
	})
}

func (w *writer) execPatiently(ctx context.Context, statement string) error {
	for misses := 0; ; misses++ {
		_, err := w.Exec(ctx, statement)
		if err == nil || classify(err) != sqlq.Busy || !driver.Pause(ctx, misses) {
			return err
		}
	}
}
