package mysql

import (
	"encoding/hex"
	"strings"

	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// The longest topic and key. A lax sql_mode would cut a longer one to its column's size, in silence.
const maxTopic, maxKey = 1000, 2700

const (
	// bySeq is the messages, held to their primary key.
	bySeq = `{messages} FORCE INDEX (PRIMARY)`
	// shared takes a shared lock on each row that has no other. Each server ignores the comment that is for the other.
	shared = ` /*M! LOCK IN SHARE MODE */ /*!80000 FOR SHARE */ SKIP LOCKED`
	// exclusive takes the lock of a write on each row that has none.
	exclusive = ` FOR UPDATE SKIP LOCKED`
	// exclusiveOfListed is that for the messages alone, in a join with a list of their numbers.
	exclusiveOfListed = ` FOR UPDATE /*!80000 OF asyncgen_messages */ SKIP LOCKED`
)

// listed is the messages whose numbers are in a text, with commas between them, in that order.
func listed(list string) string {
	return `JSON_TABLE(CONCAT('[', CONVERT(` + list + ` USING utf8mb4), ']'),
		'$[*]' COLUMNS (n bigint PATH '$')) AS list
		STRAIGHT_JOIN ` + bySeq + ` ON seq = n`
}

// dialect names each table with its database, since a transaction may be in another one of the server.
func dialect(database string) sqlq.Dialect {
	table := func(name string) string { return "`" + strings.ReplaceAll(database, "`", "``") + "`." + name }
	hint := func(index string) string { return "FORCE INDEX (" + index + ")" }
	messages, records := table("asyncgen_messages"), table("asyncgen_state")
	byID := func(name string) string {
		return "(SELECT * FROM " + table(name) + " " + hint(name+"_id") + " WHERE id = $1)"
	}
	return sqlq.Dialect{
		Name: "mysql",
		Words: sqlq.Standard(table, hint,
			// Only this form of DELETE takes the name of an index.
			"DELETE FROM {messages}", "DELETE "+messages+" FROM "+messages,
			"DELETE FROM {records}", "DELETE "+records+" FROM "+records,
			"DELETE FROM {steps}", "DELETE "+table("asyncgen_steps")+" FROM "+table("asyncgen_steps"),
			"{by journal}", hint("PRIMARY"),
			"{by name}", hint("PRIMARY"), "{by seq}", hint("PRIMARY"),
			"{by id}", byID("asyncgen_messages"),
			"{history by id}", byID("asyncgen_history"),
			"{seq is $1}", "seq = $1",
			"{after $3, $4}", "(due > $3 OR due = $3 AND seq > $4)",
			"{before $2, $3}", "(topic < $2 OR topic = $2 AND seq < $3)",
			"{command is not in $6}", "INSTR($6, CONCAT(x'0a', command, x'0a')) = 0",
			"{locked if waiting for $1}", "0", "{locked if free}", "0",
			"{key}", "`key`", "{concat}", "CONCAT", "{||}", ",", "{position}", "INSTR",
			// No time zone has a say in this.
			"{now}", "TIMESTAMPDIFF(MICROSECOND, TIMESTAMP '1970-01-01 00:00:00', UTC_TIMESTAMP(6))",
			// One of MariaDB's modes reads '' as null.
			"{no bytes}", "x''", "''", "x''",
			"{key of messages}", "seq", "{key of history}", "seq", "{key of gates}", "name", "{key of records}", "name",
		),
		Prune: `DELETE {%[1]s} FROM (SELECT {key of %[1]s} AS expired FROM {%[1]s} {%[1]s by %[5]s}
				WHERE %[3]s ORDER BY %[2]s LIMIT %[4]d` + exclusive + `) AS old
			STRAIGHT_JOIN {%[1]s} FORCE INDEX (PRIMARY) ON {key of %[1]s} = expired`,
		Current:     "LOCK IN SHARE MODE",
		Location:    "x'" + hex.EncodeToString([]byte(database)) + "'",
		NoRowRanges: true,
	}
}
