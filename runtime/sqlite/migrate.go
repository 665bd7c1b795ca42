package sqlite

import (
	"context"
	_ "embed" // the tables

	"github.com/asyncgen/asyncgen/runtime/internal/migration"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

//go:embed tables.sql
var tables string

const createSchemaTable = `CREATE TABLE asyncgen_schema (
    version INTEGER NOT NULL,
    id      TEXT NOT NULL
);
INSERT INTO asyncgen_schema VALUES (0, lower(hex(randomblob(16))));

`

// setAside frees the names of the earlier tables, and of all that belongs to them.
const setAside = `-- The application's own triggers and views are to go on naming asyncgen_messages.
PRAGMA legacy_alter_table = ON;
ALTER TABLE asyncgen_records RENAME TO asyncgen_old_records;
DROP TRIGGER IF EXISTS asyncgen_ids_update;
DROP TABLE IF EXISTS asyncgen_ids;
DROP INDEX asyncgen_messages_due;
DROP INDEX asyncgen_messages_expires;
ALTER TABLE asyncgen_messages RENAME TO asyncgen_old_messages;
PRAGMA legacy_alter_table = OFF;

`

const numberOn = "\nINSERT INTO sqlite_sequence (name, seq) VALUES ('asyncgen_messages', {first seq});\n"

func scripts() migration.Scripts {
	return migration.Scripts{Create: createSchemaTable + tables, Fence: setAside + tables + numberOn}
}

func (*database) Tables(ctx context.Context, q sqlq.Reader) (names []string, err error) {
	err = q.Query(ctx, "SELECT name FROM sqlite_master WHERE type = 'table'", nil, sqlq.Collect(&names))
	return names, err
}

// ChangeTables runs in one transaction, which has the write lock.
func (db *database) ChangeTables(ctx context.Context, script func(sqlq.Reader) (string, error)) error {
	w, err := db.Writer(ctx)
	if err != nil {
		return err
	}
	defer w.Close()
	conn := sqlq.Std{DB: db.writer.conn}
	text, err := script(conn)
	if err == nil && text != "" {
		_, err = conn.Exec(ctx, text)
	}
	if err == nil {
		_, err = w.Apply(ctx, sqlq.Step{}, true)
	}
	return err
}
