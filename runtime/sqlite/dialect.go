package sqlite

import (
	_ "embed" // the migrations

	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

//go:embed schema_1.sql
var schema1 string

// Revision 2 is the index of tracking numbers.
//
//go:embed ids_2.sql
var ids2 string

// rowsOf returns the rows whose numbers a query gives. It looks up each column by
// itself, since a join would read the whole table if the statistics say that this has one row.
func rowsOf(numbers string) string {
	columns := "n.seq"
	for _, name := range []string{"topic", "due", "lease", "id", "command", "metadata", "payload"} {
		value := name
		if name == "id" {
			// Another producer may have stored a text.
			value = "CAST(id AS BLOB)"
		}
		columns += ", (SELECT " + value + " FROM asyncgen_messages WHERE seq = n.seq) AS " + name
	}
	return "(SELECT " + columns + " FROM (" + numbers + ") AS n WHERE topic IS NOT NULL)"
}

func dialect() sqlq.Dialect {
	return sqlq.Dialect{
		Name: "sqlite",
		Words: sqlq.Standard(
			"{schema}", "asyncgen_schema", "{messages}", "asyncgen_messages", "{records}", "asyncgen_records",
			"{by due}", "INDEXED BY asyncgen_messages_due",
			"{by key}", "INDEXED BY sqlite_autoindex_asyncgen_records_1",
			"{messages by expiry}", "INDEXED BY asyncgen_messages_expires",
			"{records by expiry}", "INDEXED BY asyncgen_records_expires",
			"{by id}", rowsOf(seqsOfID), "{position}", "instr",
			"{now}", "CAST(unixepoch('subsec') * 1000000 AS INTEGER)",
			"{no bytes}", "x''",
			// To SQLite $2 is a name, which some drivers number by where it first stands.
			"$", "?",
		),
		BySeqs: func(list string) string {
			return rowsOf(`SELECT value AS seq FROM json_each('[' || ` + list + ` || ']')`)
		},
		Prune: `DELETE FROM {%[1]s} {%[1]s by expiry} WHERE expires <=
			(SELECT max(expires)
			FROM (SELECT expires FROM {%[1]s} {%[1]s by expiry} WHERE expires <= {now} ORDER BY expires LIMIT %[2]d))`,
		Place:     "(SELECT file FROM pragma_database_list WHERE name = 'main')",
		Tables:    schema1,
		Revisions: []string{ids2},
		OneWriter: true,
	}
}
