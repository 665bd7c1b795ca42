package postgres

import (
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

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
	table := func(name string) string { return pgx.Identifier{schema, name}.Sanitize() }
	// OFFSET keeps the outer conditions away from this search, which thus has no other index to choose.
	byID := func(name string) string {
		return "(SELECT * FROM " + table(name) +
			" WHERE substr(id, 1, 64) = substr($1::bytea, 1, 64) AND id = $1 OFFSET 0)"
	}
	// A key's lock is an advisory one, which is one for the whole database.
	lockKey := func(key string) string {
		return fmt.Sprintf("pg_try_advisory_xact_lock(hashtextextended(%s, %d))", key, lockID(schema, "keys"))
	}
	// This is 1 if it has got the lock of the message m, which is then as it was read.
	lockedIfFree := `coalesce((SELECT 1 FROM ` + table("asyncgen_messages") + ` AS free
		WHERE free.ctid = m.ctid AND free.xmin = m.xmin FOR UPDATE SKIP LOCKED), 0)`
	return sqlq.Dialect{
		Name: "postgres",
		Words: sqlq.Standard(table, func(string) string { return "" },
			"{by name}", "", "{by journal}", "", "{by seq}", "",
			"{fence}", "OFFSET 0",
			"{in order of ends}", "ORDER BY ended, seq",
			"{by id}", byID("asyncgen_messages"),
			"{history by id}", byID("asyncgen_history"),
			// Only the primary key has that order.
			"{seq is $1}", "seq = ANY (ARRAY[$1]) ORDER BY seq",
			"length($6)", "length($6::bytea)",
			"{command is not in $6}", "position(decode('0a', 'hex') || command || decode('0a', 'hex') IN $6) = 0",
			"{lock key}", lockKey("key"),
			"{locked if free}", lockedIfFree,
			"{locked if waiting for $1}",
			fmt.Sprintf("CASE WHEN state <> %d OR line <> $1 THEN 0 WHEN %s THEN %s ELSE 0 END",
				driver.Blocked, lockKey("$1"), lockedIfFree),
			"{position}", "strpos",
			"{now}", "(date_part('epoch', statement_timestamp()) * 1000000)::bigint",
			"{no bytes}", "''::bytea",
		),
		Prune:            `DELETE FROM {%[1]s}` + unlocked(` FROM {%[1]s} WHERE %[3]s ORDER BY %[2]s LIMIT %[4]d`),
		Steer:            "SELECT " + steering,
		Location:         "current_database()::text",
		SearchesAtOnce:   true,
		InsertIdentifies: true,
	}
}
