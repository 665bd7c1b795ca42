package mysql_test

import (
	"context"
	"testing"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/mysql"
)

func TestMain(m *testing.M) { backendtest.Main(m, open) }

func open(ctx context.Context, address string) (async.Backend, error) {
	url, lease := backendtest.WithLease(address)
	return mysql.Open(ctx, url, mysql.WithLease(lease))
}

func TestMariaDB(t *testing.T) { testServer(t, testserver.MariaDB) }

func TestMySQL(t *testing.T) { testServer(t, testserver.OracleMySQL) }

func testServer(t *testing.T, start func(testing.TB, ...string) *testserver.MySQL) {
	t.Parallel()
	server := start(t)
	backendtest.RunDatabase(t, func(t *testing.T) string { return server.Database(t) }, open, backendtest.Restarting(server.Server))
}
