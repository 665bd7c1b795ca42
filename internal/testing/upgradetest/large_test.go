package upgradetest

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testmod"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// fill gives a database the second release's fixture, and so many more commands, in thousands. They wait on one queue.
func (d database) fill(t testing.TB, rows int) {
	d.run(testmod.Checkout(t).Read("runtime/" + d.kind + "/testdata/release2.sql"))
	id := map[string]string{
		"sqlite":   `CAST(a.n || ' ' || b.n AS BLOB)`,
		"postgres": `convert_to(a.n || ' ' || b.n, 'UTF8')`,
		"mysql":    `concat(a.n, ' ', b.n)`,
	}[d.kind]
	d.run(fmt.Sprintf(`CREATE TABLE n AS
		WITH RECURSIVE ids (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM ids WHERE n < 999) SELECT n FROM ids;
		INSERT INTO asyncgen_messages (topic, due, id, command, metadata, payload)
		SELECT 'large', 1 + a.n, %s, 'do', 'async-sent=2026-01-01T00%%3A00%%3A00Z&async-version=1', '{"n":1%200s}'
		FROM n a, n b WHERE b.n < %d`, id, "", rows/1000))
}

// migrateThroughAKill kills one process when it has moved half of the rows, and then has two go on together.
func (d database) migrateThroughAKill(t testing.TB, rows int) {
	r := d.rig(t)
	d.run(d.migrationSQL(2))
	killed := backendtest.SpawnWorker(t, d.url)
	r.Eventually("half is moved", func() bool {
		last, _ := strconv.Atoi(d.run(`SELECT coalesce(max(seq), 0) FROM asyncgen_messages`))
		return last >= rows/2
	})
	killed.Kill()
	other := backendtest.SpawnWorker(t, d.url)
	r.Open(t)
	backendtest.Receive(t, other.Exited())
}

func (d database) expectWhole(t testing.TB, rows int) {
	r := d.rig(t)
	r.Queue = "large"
	if n, err := r.Bus(async.Config{}).Backlog().Count(t.Context(), async.BacklogQuery{}); n != rows || err != nil {
		t.Errorf("%d of %d commands wait, %v", n, rows, err)
	}
}

func TestAMigrationThatIsKilledGoesOn(t *testing.T) {
	const rows = 30_000
	for kind, fresh := range databases() {
		t.Run(kind, func(t *testing.T) {
			if testing.Short() {
				t.Skip("-short starts no process")
			}
			t.Parallel()
			d := fresh(t)
			d.fill(t, rows)
			d.migrateThroughAKill(t, rows)
			d.expectWhole(t, rows)
			backendtest.ReadSecondFixture(t, d.rig(t).Open)
		})
	}
}

func BenchmarkAMillionRows(b *testing.B) {
	const rows = 1_000_000
	for kind, fresh := range databases() {
		b.Run(kind, func(b *testing.B) {
			for b.Loop() {
				d := fresh(b)
				d.fill(b, rows)
				began := time.Now()
				d.migrateThroughAKill(b, rows)
				b.ReportMetric(time.Since(began).Seconds(), "s/migration")
				d.expectWhole(b, rows)
			}
		})
	}
}
