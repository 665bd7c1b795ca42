package postgres

import (
	"context"
	_ "embed" // the tables
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/asyncgen/asyncgen/runtime/internal/migration"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

//go:embed tables.sql
var tables string

const createSchemaTable = `CREATE TABLE asyncgen_schema (
    version integer NOT NULL,
    id      text PRIMARY KEY
);
INSERT INTO asyncgen_schema VALUES (0, gen_random_uuid());

`

// setAside frees the names of the earlier tables, and of all that belongs to them.
const setAside = `ALTER TABLE asyncgen_records RENAME TO asyncgen_old_records;
ALTER TABLE asyncgen_messages RENAME TO asyncgen_old_messages;
ALTER INDEX IF EXISTS asyncgen_messages_pkey RENAME TO asyncgen_old_messages_pkey;
ALTER SEQUENCE IF EXISTS asyncgen_messages_seq_seq RENAME TO asyncgen_old_messages_seq_seq;
DROP INDEX IF EXISTS asyncgen_messages_due, asyncgen_messages_expires, asyncgen_messages_id;
DROP FUNCTION IF EXISTS asyncgen_notify CASCADE;

`

// carryOver gives the new tables the owner and the grants of the earlier ones.
const carryOver = `
ALTER TABLE asyncgen_messages ALTER seq RESTART WITH {first seq};
DO $$
DECLARE
    pair record;
    given record;
BEGIN
    FOR pair IN SELECT new_name, relowner, relacl FROM (VALUES
        ('asyncgen_messages', 'asyncgen_old_messages'), ('asyncgen_history', 'asyncgen_old_records'),
        ('asyncgen_gates', 'asyncgen_old_records'), ('asyncgen_cancellations', 'asyncgen_old_records'),
        ('asyncgen_state', 'asyncgen_old_records'), ('asyncgen_steps', 'asyncgen_old_records')
    ) AS names (new_name, old_name) JOIN pg_catalog.pg_class ON oid = old_name::regclass LOOP
        FOR given IN SELECT * FROM aclexplode(pair.relacl) WHERE grantee <> pair.relowner LOOP
            EXECUTE format('GRANT %s ON %I TO %s', given.privilege_type, pair.new_name,
                CASE given.grantee WHEN 0 THEN 'PUBLIC' ELSE given.grantee::regrole::text END);
        END LOOP;
        EXECUTE format('ALTER TABLE %I OWNER TO %s', pair.new_name, pair.relowner::regrole);
    END LOOP;
END $$;
-- Opening moves the rows, and then says so here.
DO $$
DECLARE
    given record;
BEGIN
    FOR given IN SELECT grantee FROM pg_catalog.pg_class, aclexplode(relacl)
        WHERE oid = 'asyncgen_old_records'::regclass AND privilege_type = 'UPDATE' LOOP
        EXECUTE format('GRANT UPDATE (version) ON asyncgen_schema TO %s',
            CASE given.grantee WHEN 0 THEN 'PUBLIC' ELSE given.grantee::regrole::text END);
    END LOOP;
END $$;
`

func scripts() migration.Scripts {
	sql := dialect("").SQL
	return migration.Scripts{Create: sql(createSchemaTable + tables), Fence: sql(setAside + tables + carryOver)}
}

func (db *database) Tables(ctx context.Context, q sqlq.Reader) (names []string, err error) {
	err = q.Query(ctx, `SELECT c.relname::text
		FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
		WHERE n.nspname::text = $1 AND c.relname::text = ANY ($2::text[])`,
		[]any{db.schema, migration.Telling()}, sqlq.Collect(&names))
	return names, err
}

// ChangeTables runs in one transaction.
func (db *database) ChangeTables(ctx context.Context, script func(sqlq.Reader) (string, error)) error {
	options := pgx.TxOptions{IsoLevel: pgx.ReadCommitted, CommitQuery: "SELECT " + syncing + "; COMMIT"}
	return pgx.BeginTxFunc(ctx, db.own, options, func(tx pgx.Tx) error {
		if err := db.lockTables(ctx, querier{tx}); err != nil {
			return err
		}
		text, err := script(querier{tx})
		if err == nil && text != "" {
			_, err = tx.Exec(ctx, text)
		}
		return err
	})
}

// lockTables makes a transaction the only one that migrates, and has it create tables in the right schema.
func (db *database) lockTables(ctx context.Context, tx sqlq.Querier) error {
	// The number is "asyncgen" in ASCII.
	if _, err := tx.Exec(ctx, keepAlive+"; SELECT pg_advisory_xact_lock(7022089759021819246)"); err != nil {
		return err
	}
	name := pgx.Identifier{db.schema}.Sanitize()
	// IF NOT EXISTS would need the right to create a schema even where there is one.
	exists, err := tx.Exec(ctx, `SELECT FROM pg_catalog.pg_namespace WHERE nspname::text = $1`, db.schema)
	if err == nil && exists == 0 {
		_, err = tx.Exec(ctx, "CREATE SCHEMA "+name)
	}
	if err == nil {
		_, err = tx.Exec(ctx, "SET LOCAL search_path = "+name)
	}
	if err != nil {
		return fmt.Errorf("the schema %s: %w", name, err)
	}
	return nil
}
