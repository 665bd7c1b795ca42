package upgrade

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/runtime/async"
)

// It reports how long the migration of a million rows takes after a kill, and the longest send of the first release meanwhile.
func BenchmarkMigration(b *testing.B) {
	for name, fresh := range databases(b) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				took, longest := fresh(b).migrateUnderTraffic(1_000_000)
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(took.Seconds(), "migration-s")
				b.ReportMetric(longest.Seconds()*1000, "longest-send-ms")
			}
		})
	}
}

// migrateUnderTraffic has the first release send and work throughout. The process that begins the migration is killed.
func (r rig) migrateUnderTraffic(rows int) (took, longestSend time.Duration) {
	const revised = `SELECT count(*) FROM asyncgen_records WHERE key = '/revision'`
	r.run(r.first, "fill", "0s")
	id := `md5(n::text)::bytea`
	if r.sqlite {
		id = `CAST(lower(hex(randomblob(16))) AS BLOB)`
	}
	r.exec(fmt.Sprintf(`WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < %d)
		INSERT INTO asyncgen_messages (topic, due, id, command, metadata, payload)
		SELECT 'shop.heavy', 4102444800000000, %s, 'heavy', 'async-due=2100-01-01T00%%3A00%%3A00Z', '{"n":0}' FROM numbers`, rows, id))
	if !r.sqlite {
		r.exec(`CHECKPOINT`)
	}
	r.spawn(r.first, "work", "")
	sender := r.spawn(r.first, "send", "1000")
	r.Eventually("there is traffic", func() bool { return len(r.told("sent")) > 10 })

	r.killMigration()
	if r.count(revised) != 0 {
		r.Fatal("the migration was not interrupted")
	}
	began := time.Now()
	r.spawn(r.current, "work", "")
	r.Eventually("the migration has ended", func() bool { return r.count(revised) == 1 })
	took = time.Since(began)
	r.Must(sender.Interrupt())
	r.awaitEmpty()

	ran := r.told("ran")
	for n, micros := range r.told("sent") {
		if ran[n] == nil {
			r.Errorf("%d was lost", n)
		}
		d, err := strconv.Atoi(micros[0])
		r.Must(err)
		longestSend = max(longestSend, time.Duration(d)*time.Microsecond)
	}
	r.checkIndex(rows)
	return took, longestSend
}

func (r rig) killMigration() {
	if r.sqlite {
		p := r.spawn(r.current, "work", "")
		r.Eventually("it has begun", func() bool { return r.count(`SELECT count(*) FROM asyncgen_records WHERE key = '/indexed'`) == 1 })
		p.Kill()
		return
	}
	// The build waits for this transaction, and the server ends it as it would at a restart.
	tx, err := r.db.BeginTx(r.Context(), nil)
	r.Must(err)
	_, err = tx.ExecContext(r.Context(), `DELETE FROM asyncgen_messages WHERE false`)
	r.Must(err)
	p := r.spawn(r.current, "work", "")
	r.Eventually("it has begun", func() bool { return r.count(`SELECT count(*) FROM pg_index WHERE NOT indisvalid`) == 1 })
	p.Kill()
	r.exec(`SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_progress_create_index WHERE datname = current_database()`)
	r.Must(tx.Rollback())
}

func (r rig) checkIndex(rows int) {
	faults := `SELECT count(*) FROM pg_index WHERE NOT indisvalid`
	if r.sqlite {
		faults = `SELECT count(*) FROM asyncgen_messages WHERE seq <= (SELECT version FROM asyncgen_records WHERE key = '/indexed')
			AND seq NOT IN (SELECT seq FROM asyncgen_ids)`
	}
	if n := r.count(faults); n != 0 {
		r.Errorf("%s gives %d", faults, n)
	}
	bus := r.Bus(async.Config{})
	for _, at := range []int{0, rows / 2, rows - 1} {
		var id []byte
		r.Must(r.db.QueryRowContext(r.Context(), fmt.Sprint(`SELECT id FROM asyncgen_messages WHERE topic = 'shop.heavy' ORDER BY seq LIMIT 1 OFFSET `, at)).Scan(&id))
		if found := r.Backlog(bus, async.BacklogQuery{ID: string(id)}); len(found) != 1 {
			r.Errorf("row %d is found as %+v", at, found)
		}
	}
}
