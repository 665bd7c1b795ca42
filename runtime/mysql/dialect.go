package mysql

import (
	_ "embed" // the migration
	"encoding/hex"
	"strings"

	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

//go:embed schema_1.sql
var schema1 string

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
	table := func(name string) string { return "`" + strings.ReplaceAll(database, "`", "``") + "`.asyncgen_" + name }
	messages, records := table("messages"), table("records")
	return sqlq.Dialect{
		Name: "mysql",
		Words: strings.NewReplacer(
			// Only this form of DELETE takes the name of an index.
			"DELETE FROM {messages}", "DELETE "+messages+" FROM "+messages,
			"DELETE FROM {records}", "DELETE "+records+" FROM "+records,
			"{schema}", table("schema"), "{messages}", messages, "{records}", records,
			"{by due}", "FORCE INDEX (asyncgen_messages_due)", "{by key}", "FORCE INDEX (PRIMARY)",
			"{messages by expiry}", "FORCE INDEX (asyncgen_messages_expires)",
			"{records by expiry}", "FORCE INDEX (asyncgen_records_expires)",
			"{by id}", "(SELECT * FROM "+messages+" FORCE INDEX (asyncgen_messages_id) WHERE id = $1)",
			"{key}", "`key`", "{concat}", "CONCAT", "{||}", ",", "{position}", "INSTR",
			// No time zone has a say in this.
			"{now}", "TIMESTAMPDIFF(MICROSECOND, TIMESTAMP '1970-01-01 00:00:00', UTC_TIMESTAMP(6))",
			// One of MariaDB's modes reads '' as null.
			"{no bytes}", "x''", "''", "x''",
			"{messages' key}", "seq", "{records' key}", "`key`",
		),
		BySeqs: func(list string) string { return `(SELECT {messages}.* FROM ` + listed(list) + `)` },
		Prune: `DELETE {%[1]s} FROM (SELECT {%[1]s' key} AS expired FROM {%[1]s} {%[1]s by expiry}
			WHERE expires <= {now} ORDER BY expires LIMIT %[2]d` + exclusive + `) AS old
			STRAIGHT_JOIN {%[1]s} FORCE INDEX (PRIMARY) ON {%[1]s' key} = expired`,
		Current:     "LOCK IN SHARE MODE",
		Place:       "x'" + hex.EncodeToString([]byte(database)) + "'",
		Tables:      schema1,
		NoRowRanges: true,
	}
}
