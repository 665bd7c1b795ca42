package postgres_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
	"github.com/asyncgen/asyncgen/runtime/postgres"
)

// plan is a node of a statement's plan, as auto_explain gives it.
type plan struct {
	Type      string `json:"Node Type"`
	Table     string `json:"Relation Name"`
	Index     string `json:"Index Name"`
	Condition string `json:"Index Cond"`
	Plans     []plan
}

// leading matches a search by the first column of each index.
var leading = map[string]*regexp.Regexp{
	"asyncgen_messages_pkey":    regexp.MustCompile(`^\(+seq = ANY`),
	"asyncgen_messages_due":     regexp.MustCompile(`^\(+topic (=|>|>=) `),
	"asyncgen_messages_id":      regexp.MustCompile(`^\(substr\(.* = substr`),
	"asyncgen_messages_expiry":  regexp.MustCompile(`^\(keep_until <= `),
	"asyncgen_messages_order":   regexp.MustCompile(`^\(+order_key = `),
	"asyncgen_messages_moved":   regexp.MustCompile(`^\(+order_key = `),
	"asyncgen_messages_unique":  regexp.MustCompile(`^\(+unique_key >= `),
	"asyncgen_messages_line":    regexp.MustCompile(`^\(+(line = |ROW\(line, topic\) > )`),
	"asyncgen_messages_batch":   regexp.MustCompile(`^\(+batch >= `),
	"asyncgen_messages_index1":  regexp.MustCompile(`^\(+index1 >= `),
	"asyncgen_messages_index2":  regexp.MustCompile(`^\(+index2 >= `),
	"asyncgen_messages_index3":  regexp.MustCompile(`^\(+index3 >= `),
	"asyncgen_messages_caller":  regexp.MustCompile(`^\(+caller >= `),
	"asyncgen_messages_gather":  regexp.MustCompile(`^\(+gather_key = `),
	"asyncgen_messages_overdue": regexp.MustCompile(`^\(+expires_at <= `),
	"asyncgen_messages_wait":    regexp.MustCompile(`^\(+wait_key (>?= |> '')`),
	"asyncgen_messages_attempt": regexp.MustCompile(`^\(*(attempt > |$)`),
	"asyncgen_steps_pkey":       regexp.MustCompile(`^\(+journal = `),
	"asyncgen_steps_index1":     regexp.MustCompile(`^\(+index1 >= `),
	"asyncgen_steps_index2":     regexp.MustCompile(`^\(+index2 >= `),
	"asyncgen_steps_index3":     regexp.MustCompile(`^\(+index3 >= `),
	"asyncgen_history_caller":   regexp.MustCompile(`^\(+caller = `),
	"asyncgen_history_index1":   regexp.MustCompile(`^\(+index1 = `),
	"asyncgen_history_index2":   regexp.MustCompile(`^\(+index2 = `),
	"asyncgen_history_index3":   regexp.MustCompile(`^\(+index3 = `),
	"asyncgen_history_batch":    regexp.MustCompile(`^\(+batch = `),
	"asyncgen_history_parent":   regexp.MustCompile(`^\(+parent = `),
	"asyncgen_history_pkey":     regexp.MustCompile(`^\(+kind (=|<) `),
	"asyncgen_history_id":       regexp.MustCompile(`^\(substr\(.* = substr`),
	"asyncgen_history_expiry":   regexp.MustCompile(`^\(+service (=|>) `),
	"asyncgen_gates_pkey":       regexp.MustCompile(`^\(name = `),
	"asyncgen_gates_expiry":     regexp.MustCompile(`^\(expires <= `),
	"asyncgen_state_pkey":       regexp.MustCompile(`^\(+name (=|>) `),
	"asyncgen_state_expiry":     regexp.MustCompile(`^\(expires <= `),
}

// growing matches the tables that may be large.
var growing = regexp.MustCompile(`asyncgen_(messages|history|steps|state|gates)\b`)

// fault names a part of the plan whose cost grows with the table.
func (p plan) fault() string {
	switch ours := growing.MatchString(p.Table); {
	case p.Type == "Sort" && p.searchesIDs():
		// It sorts the rows of one ID, or of one entry of an index.
	case p.Type == "Sort" && p.searchesRareState():
		// The engine has counted them first, and found few.
	case p.Type == "Sort" || p.Type == "Incremental Sort":
		return "a sort"
	case !ours || p.Type == "ModifyTable" || p.Type == "Tid Scan":
	case p.Index == "":
		return "a " + p.Type
	case leading[p.Index] == nil || !leading[p.Index].MatchString(p.Condition):
		return fmt.Sprintf("a scan of %s for %q", p.Index, p.Condition)
	}
	for _, child := range p.Plans {
		if fault := child.fault(); fault != "" {
			return fault
		}
	}
	return ""
}

func (p plan) searchesIDs() bool {
	return strings.HasSuffix(p.Index, "_id") || p.Index == "asyncgen_messages_index1" ||
		p.Index == "asyncgen_messages_caller" || slices.ContainsFunc(p.Plans, plan.searchesIDs)
}

func (p plan) searchesRareState() bool {
	return p.Index == "asyncgen_messages_attempt" || strings.HasPrefix(p.Condition, "(wait_key > ''") ||
		slices.ContainsFunc(p.Plans, plan.searchesRareState)
}

// The server reports the plan of each statement that the backend runs.
func plans(r rig) {
	// This makes the filling quicker, and is nothing to the planner.
	const unlogged = "ALTER TABLE asyncgen_messages SET UNLOGGED; ALTER TABLE asyncgen_state SET UNLOGGED;"
	for _, rows := range []int{0, 3, 1_000_000} {
		r.TB.(*testing.T).Run(fmt.Sprint(rows, "Rows"), func(t *testing.T) {
			url := r.server.Database(t)
			r.server.SQL(t, url, postgres.MigrationSQL(0)+unlogged+backendtest.Vacuumed+fmt.Sprintf(`
				INSERT INTO asyncgen_messages (topic, due, command, payload) SELECT 'other', n, '', ''
				FROM generate_series(1, %d) n;
				INSERT INTO asyncgen_state SELECT lpad(n::text, 7, '0'), 1, 1e18, '', ''
				FROM generate_series(1, %[1]d) n;
				ANALYZE`, rows))
			checkPlans(t, url)
		})
	}
}

func checkPlans(t *testing.T, url string) {
	r := backendtest.NewRig(t, nil)
	config, err := pgxpool.ParseConfig(url + "?session_preload_libraries=auto_explain" +
		"&auto_explain.log_min_duration=0&auto_explain.log_format=json&auto_explain.log_level=notice")
	r.Must(err)
	var seen sync.Map
	config.ConnConfig.OnNotice = func(_ *pgconn.PgConn, notice *pgconn.Notice) {
		var explained struct {
			Query string `json:"Query Text"`
			Plan  plan
		}
		_, text, _ := strings.Cut(notice.Message, "plan:")
		if err := json.Unmarshal([]byte(text), &explained); err != nil {
			t.Errorf("%v in %s", err, notice.Message)
		}
		if !growing.MatchString(explained.Query) || strings.Contains(explained.Query, "1 = 0") {
			return
		}
		fault := explained.Plan.fault()
		if _, again := seen.LoadOrStore(explained.Query+fault, true); fault != "" && !again {
			t.Errorf("%s is in the plan of %s", fault, explained.Query)
		}
	}
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	r.Must(err)
	t.Cleanup(pool.Close)
	backend, err := postgres.FromPool(t.Context(), pool, func(s *sqlq.Settings) {
		s.RenewEvery = backendtest.QuickRenewal
	})
	r.Must(err)
	t.Cleanup(func() { _ = backend.Close() })
	r.Open = func(testing.TB) async.Backend { return backend }
	hasRun := func(part string) (ran bool) {
		seen.Range(func(query, _ any) bool {
			ran = strings.Contains(query.(string), part)
			return !ran
		})
		return ran
	}
	r.RunEveryStatement(backend.DB().InTx, hasRun, "SET due = (date_part", "ORDER BY expires", "asyncgen.quiet",
		"expires_at <=")

	r.FlowWorker(async.Config{}, r.NewStarts().Run)
	_, jobs := r.FlowProducer()
	r.Eventually("a sequence is searched from its floor", func() bool {
		postgres.UseFloors(backend)
		r.Must(jobs.Ordered(t.Context(), "floor", 1))
		return hasRun("moved AND turn")
	})
}
