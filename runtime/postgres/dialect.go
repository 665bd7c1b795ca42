package postgres

import (
	_ "embed" // the migrations

	"github.com/jackc/pgx/v5"

	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

//go:embed schema_1.sql
var schema1 string

// Revision 2 has a new function for the trigger, and the index of tracking numbers.
//
//go:embed notify_2.sql
var notify2 string

// idIndex has a hash of each ID, which costs half as much to keep as the ID itself.
// Another producer's may also be too long for an index.
const idIndex, idKey = "asyncgen_messages_id", "hashtext(encode(id, 'escape'))"

const index2 = `-- A concurrent build that was interrupted may have left an index that is not valid.
DO $$ BEGIN
    IF EXISTS (SELECT FROM pg_catalog.pg_index WHERE NOT indisvalid
        AND indrelid = 'asyncgen_messages'::regclass AND indexrelid = to_regclass('` + idIndex + `')) THEN
        DROP INDEX ` + idIndex + `;
    END IF;
END $$;
CREATE INDEX IF NOT EXISTS ` + idIndex + ` ON asyncgen_messages (` + idKey + `);
`

// steering leaves the planner no choice, whatever its statistics say: with no
// scan of a table and no sort, only the index that has a statement's ORDER BY
// can serve it. The settings last for one transaction, so they pass through a pooler.
const steering = `set_config('plan_cache_mode', 'force_generic_plan', true), set_config('jit', 'off', true),
	set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
	set_config('enable_sort', 'off', true), set_config('enable_incremental_sort', 'off', true)`

// steered names the settings of steering.
const steered = "plan_cache_mode jit enable_seqscan enable_bitmapscan enable_sort enable_incremental_sort"

// syncing has the transaction's commit wait for the disk. It keeps a setting that asks for as much, or more.
const syncing = `set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), true)`

// unlocked is the WHERE for the rows that the rest of a query finds, and that no other transaction has locked. It goes
// by their addresses, since a search by seq could use either index.
// A row that changes meanwhile has a new address, and counts as locked.
func unlocked(from string) string {
	return ` WHERE ctid = ANY (ARRAY(SELECT ctid` + from + ` FOR UPDATE SKIP LOCKED))`
}

// dialect names each table with its schema, since a transaction may change the search path.
func dialect(schema string) sqlq.Dialect {
	table := func(name string) string { return pgx.Identifier{schema, "asyncgen_" + name}.Sanitize() }
	return sqlq.Dialect{
		Name: "postgres",
		Words: sqlq.Standard(
			"{schema}", table("schema"), "{messages}", table("messages"), "{records}", table("records"),
			"{by due}", "", "{by key}", "", "{messages by expiry}", "", "{records by expiry}", "",
			// OFFSET keeps the outer conditions away from this search, which thus has no other index to choose.
			"{by id}", "(SELECT * FROM "+table("messages")+
				" WHERE "+idKey+" = hashtext(encode($1::bytea, 'escape')) OFFSET 0)",
			"{position}", "strpos",
			"{now}", "(date_part('epoch', statement_timestamp()) * 1000000)::bigint",
			"{no bytes}", "''::bytea",
		),
		BySeqs: func(list string) string {
			return `(SELECT * FROM {messages}
				WHERE seq = ANY (string_to_array(` + list + `::text, ',')::bigint[]) ORDER BY seq OFFSET 0)`
		},
		Prune: `DELETE FROM {%[1]s}` +
			unlocked(` FROM {%[1]s} WHERE expires <= {now} ORDER BY expires LIMIT %[2]d`),
		Steer:            "SELECT " + steering,
		Place:            "current_database()::text",
		InsertIdentifies: true,
		Tables:           schema1,
		Revisions:        []string{notify2 + index2},
	}
}
