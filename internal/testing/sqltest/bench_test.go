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
				p.copyHistory(r, copies, joined)
				r.TimeHistory(b, bus)
			}
		})
	}
}

// run is the number of entries that a benchmark's workers make.
const run = 100_000

// copyHistory multiplies it. joined is the SQL that appends a number to a column.
func (p *process) copyHistory(r *backendtest.Rig, copies int, joined string) {
	const names = 25
	const same = `sent, started, expires, ticket_until, attempts, limited, service, topic, state, batch,
		index1, index2, index3, caller, journal, steps, parent, metadata, error, result, payload`
	r.Must(p.db.Exec(r.Context(), `CREATE TABLE first AS SELECT * FROM asyncgen_history`))
	for i := 1; i < copies; i++ {
		// Each part of a copy has another command, whose kind only has to differ from the others.
		for part := range 5 {
			command, shift := `command`, (5*i+part)%names
			if shift > 0 {
				command = fmt.Sprintf(joined, `command`, shift)
			}
			r.Must(p.db.Exec(r.Context(), fmt.Sprintf(`INSERT INTO asyncgen_history (kind, command, id, ended, %s)
				SELECT kind - %d, %s, %s, ended - %d, %[1]s FROM first WHERE seq %% 5 = %[6]d`,
				same, int64(shift)<<50, command, fmt.Sprintf(joined, `id`, i), int64(i)*60e6, part)))
		}
	}
}

// BenchmarkConsole has ten million entries in the history.
func BenchmarkConsole(b *testing.B) {
	for b.Loop() {
		r, p := site{database: testserver.PostgreSQL(b).Database(b)}.dumped(b)
		r.FillHistory(run, 100)
		p.copyHistory(r, 100, `%s || '%d'`)
		r.TimeConsole(b)
	}
}
