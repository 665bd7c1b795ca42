package sqlite

import "github.com/asyncgen/asyncgen/runtime/internal/sqlq"

func dialect() sqlq.Dialect {
	const id = "CAST(id AS BLOB)"
	return sqlq.Dialect{
		Name: "sqlite",
		Words: sqlq.Standard(func(table string) string { return table }, func(index string) string {
			return "INDEXED BY " + index
		},
			"{by name}", "INDEXED BY sqlite_autoindex_asyncgen_state_1",
			"{by journal}", "INDEXED BY sqlite_autoindex_asyncgen_steps_1",
			"{by id}", "(SELECT * FROM asyncgen_messages INDEXED BY asyncgen_messages_id WHERE "+id+" = ?1)",
			"{history by id}", "(SELECT * FROM asyncgen_history INDEXED BY asyncgen_history_id WHERE id = ?1)",
			"{by seq}", "NOT INDEXED",
			"{id}", id,
			"{payload}", `CASE payload WHEN x''
				THEN coalesce((SELECT content FROM asyncgen_payloads WHERE row_seq = seq), x'')
				ELSE payload END`,
			"{seq is $1}", "seq = ?1",
			"{after $3, $4}", "(due, seq) > (?3, ?4)",
			"{before $2, $3}", "(topic, seq) < (?2, ?3)",
			"{command is not in $6}", "instr(?6, CAST(x'0a' || command || x'0a' AS BLOB)) = 0",
			"{locked if waiting for $1}", "1", "{locked if free}", "1",
			"{position}", "instr",
			"{now}", "CAST(unixepoch('subsec') * 1000000 AS INTEGER)",
			"{no bytes}", "x''",
			// SQLite would compile a statement anew for each value of a bare parameter.
			"LIMIT $", "LIMIT 0 + ?",
			// To SQLite $2 is a name, which some drivers number by where it first stands.
			"$", "?",
		),
		Prune: `DELETE FROM {%[1]s} {%[1]s by %[5]s} WHERE %[2]s <= (SELECT max(%[2]s)
			FROM (SELECT %[2]s FROM {%[1]s} {%[1]s by %[5]s} WHERE %[3]s ORDER BY %[2]s LIMIT %[4]d)) AND %[3]s`,
		Location:  "(SELECT file FROM pragma_database_list WHERE name = 'main')",
		OneWriter: true,
	}
}
