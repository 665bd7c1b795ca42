package sqltest

import (
	"fmt"
	"testing"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/memory"
)

// BenchmarkHistory pages through a history, and erases 100,000 of its entries. A database runs 100,000 commands, and
// their entries are then copied into the past, under 25 names. It ends with ten million on PostgreSQL, or a million.
func BenchmarkHistory(b *testing.B) {
	const run, names = 100_000, 25
	b.Run("Memory", func(b *testing.B) {
		for b.Loop() {
			r := backendtest.NewRig(b, nil).Sharing(memory.New())
			r.TimeHistory(b, r.FillHistory(10*run, 10))
		}
	})
	for name, database := range map[string]func(testing.TB) string{
		"SQLite":     sqliteFile,
		"PostgreSQL": func(t testing.TB) string { return testserver.PostgreSQL(t).Database(t) },
		"MariaDB":    func(t testing.TB) string { return testserver.MariaDB(t).Database(t) },
		"MySQL":      func(t testing.TB) string { return testserver.OracleMySQL(t).Database(t) },
	} {
		b.Run(name, func(b *testing.B) {
			copies, joined := 10, `CAST(%s || '%d' AS BLOB)`
			switch name {
			case "PostgreSQL":
				copies, joined = 100, `%s || '%d'`
			case "MariaDB", "MySQL":
				joined = `CONCAT(%s, '%d')`
			}
			for b.Loop() {
				r, p := site{database: database(b)}.rig(b)
				bus := r.FillHistory(run, copies)
				r.Must(p.db.Exec(b.Context(), `CREATE TABLE first AS SELECT * FROM asyncgen_history`))
				for i := 1; i < copies; i++ {
					const same = `sent, started, expires, ticket_until, attempts, limited, service, topic, state, batch,
						index1, index2, index3, caller, journal, steps, parent, metadata, error, result, payload`
					// Each part of a copy has another command, whose kind only has to differ from the others.
					for part := range 5 {
						command, shift := `command`, (5*i+part)%names
						if shift > 0 {
							command = fmt.Sprintf(joined, `command`, shift)
						}
						r.Must(
							p.db.Exec(
								b.Context(),
								fmt.Sprintf(`INSERT INTO asyncgen_history (kind, command, id, ended, %s)
							SELECT kind - %d, %s, %s, ended - %d, %[1]s FROM first WHERE seq %% 5 = %[6]d`,
									same, int64(shift)<<50, command, fmt.Sprintf(joined, `id`, i), int64(i)*60e6, part),
							),
						)
					}
				}
				r.TimeHistory(b, bus)
			}
		})
	}
}
