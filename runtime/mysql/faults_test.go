package mysql_test

import (
	"context"
	"database/sql"
	"regexp"
	"strings"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/mysql"
)

func lockedRows(r rig) {
	testserver.Long(r)
	short, _ := r.at(r.url, mysql.WithLease(backendtest.RealLease))
	operator, err := r.pool(r.url).BeginTx(r.Context(), &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	r.Must(err)
	short.PassLockedRows(func(statement string) { r.exec(operator, statement) }, r.rows)
}

// The application's pool has the driver's defaults, and so no timeout of any kind.
func silentConnections(r rig) {
	proxy := testserver.NewProxy(r, r.url)
	logger, logged := backendtest.LogLines()
	backend, err := mysql.FromDB(r.Context(), r.pool(proxy.URL), mysql.WithLogger(logger))
	r.Must(err)
	r.ReplaceSilentConnections(r.Sharing(backend), proxy, r.rows, func() {})
	defer proxy.Partition()()
	if line := backendtest.Receive(r, logged); !strings.Contains(line, "mysql: cannot") {
		r.Errorf("it logged %s", line)
	}
}

func frozenWorker(r rig) {
	proxy := testserver.NewProxy(r, r.url)
	cut, _ := r.at(proxy.URL+"?pool_max_conns=5", mysql.WithLease(backendtest.LongLease))
	healthy, _ := r.at(r.url + "?pool_max_conns=2")
	healthy.StepAsideForAFrozenWorker(cut, proxy, func(statement string) { r.sql(statement) }, func(lines []string) {
		holders := map[string]bool{}
		for _, line := range lines {
			named := regexp.MustCompile(`connection with id (\d+) \(user test, client 127`).FindStringSubmatch(line)
			if named == nil {
				r.Fatalf("it logged %s", line)
			}
			holders[named[1]] = true
		}
		for id := range holders {
			r.sql("KILL " + id)
		}
	})
}

func slowTx(r rig) {
	small, backend := r.at(r.url + "?pool_max_conns=4")
	small.SlowTxStarvesNoOtherQueue(func(ctx context.Context) error {
		_, err := backend.DB().ExecContext(ctx, "DO 1")
		return err
	})
}

func down(r rig) {
	r.OutlastAServerThatIsDown(r.server.Server, func() {
		_, err := mysql.Open(r.Context(), strings.Replace(r.url, "test@", "test:hunter2@", 1))
		r.expectError(err, "refused")
	})
}
