package sqltest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
)

const tenants, badElement = 3, 77

func tenantOf(element int) string { return fmt.Sprint("tenant", element%tenants) }

// indexer writes each element into the journal, or for a tx method into a table.
func indexer(db Database, journal *os.File) testjobs.Gathered {
	return func(ctx context.Context, tenant string, elements ...int) (err error) {
		time.Sleep(5 * time.Millisecond)
		if slices.Contains(elements, badElement) {
			return testjobs.ErrDeclined
		}
		info, _ := async.InfoFrom(ctx)
		for _, n := range elements {
			if info.Command == "booked" && err == nil {
				err = db.Exec(ctx, `INSERT INTO booked VALUES ($1)`, n)
			}
			_, _ = fmt.Fprintln(journal, info.Command, tenant, n)
		}
		return err
	}
}

func TestNoElementIsLostUnderKills(t *testing.T) {
	t.Parallel()
	onDatabases(t, func(t *testing.T, fresh func(testing.TB) site) {
		const perRound = 200
		s, rounds := fresh(t), 2
		if testserver.IsLong() {
			rounds = 8
		}
		r, p := s.dumped(t)
		ctx, bus, journal := t.Context(), r.Bus(async.Config{}), filepath.Join(t.TempDir(), "journal")
		r.Must(p.db.Exec(ctx, `CREATE TABLE booked (id int)`))
		workers, want := []*testserver.Process{s.spawn(r, journal), s.spawn(r, journal)}, map[string]bool{}
		for round := range rounds {
			var calls []async.Command[struct{}]
			for n := round * perRound; n < (round+1)*perRound; n++ {
				calls = append(calls, testjobs.BulkFewCommand{Tenant: tenantOf(n), Docs: []int{n}},
					testjobs.BulkBookedCommand{Tenant: tenantOf(n), Docs: []int{n}})
				if n != badElement {
					want[fmt.Sprint("few ", tenantOf(n), " ", n)] = true
					want[fmt.Sprint("booked ", tenantOf(n), " ", n)] = true
				}
			}
			before := len(lines(journal))
			r.Must(async.SendAll(ctx, bus, calls))
			r.Eventually("the workers are busy", func() bool { return len(lines(journal)) > before+20 })
			workers[round%2].Kill()
			r.Must(p.db.Exec(ctx, backendtest.EndLeases))
			workers[round%2] = s.spawn(r, journal)
		}
		r.Eventually("no row is left", func() bool { return p.count(r, `SELECT count(*) FROM asyncgen_messages`) == 0 })

		got := map[string]bool{}
		for _, line := range lines(journal) {
			got[line] = true
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
		for _, query := range []string{`SELECT count(*) FROM booked`, `SELECT count(DISTINCT id) FROM booked`} {
			if n := p.count(r, query); n != rounds*perRound-1 {
				t.Errorf("%s gives %d", query, n)
			}
		}
		r.History(bus, async.HistoryQuery{State: async.StateRejected}, 2)
	})
}
