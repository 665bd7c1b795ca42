package upgradetest

import (
	"context"
	"database/sql"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testmod"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/backends"
	"github.com/asyncgen/asyncgen/runtime/mysql"
	"github.com/asyncgen/asyncgen/runtime/postgres"
	"github.com/asyncgen/asyncgen/runtime/sqlite"
)

// The releases are commits. The first has no MySQL, no flow control and no list of workers.
const first, second = "0a3d75a", "4ad5b35"

// A worker process only opens a database.
func TestMain(m *testing.M) {
	backendtest.MainWith(m, func(ctx context.Context, args []string) error {
		backend, err := open(ctx, args[0])
		if err != nil {
			return err
		}
		return backend.Close()
	})
}

func open(ctx context.Context, url string) (async.Backend, error) { return backends.Open(ctx, url) }

// database is an empty one.
type database struct {
	// kind is the name of its package.
	kind, url string
	// run runs a script, and returns the one value of its last statement, if that is a query.
	run          func(script string) string
	migrationSQL func(from int) string
}

func databases() map[string]func(testing.TB) database {
	return map[string]func(testing.TB) database{
		"SQLite": sqliteFile,
		"PostgreSQL": func(t testing.TB) database {
			server := testserver.SharedPostgreSQL(t)
			url := server.Database(t)
			run := func(script string) string { return server.SQL(t, url, script) }
			return database{"postgres", url, run, postgres.MigrationSQL}
		},
		"MariaDB": func(t testing.TB) database { return onMySQL(t, testserver.SharedMariaDB(t)) },
		"MySQL":   func(t testing.TB) database { return onMySQL(t, testserver.OracleMySQL(t)) },
	}
}

func onMySQL(t testing.TB, server *testserver.MySQL) database {
	url := server.Database(t)
	return database{"mysql", url, func(script string) string { return server.SQL(t, url, script) }, mysql.MigrationSQL}
}

func sqliteFile(t testing.TB) database {
	path := filepath.Join(t.TempDir(), "queue.db")
	run := func(script string) (value string) {
		db, err := sql.Open("sqlite", path+"?_pragma=busy_timeout(60000)")
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = db.Close() }()
		if strings.HasPrefix(script, "SELECT") {
			err = db.QueryRowContext(t.Context(), script).Scan(&value)
		} else {
			_, err = db.ExecContext(t.Context(), script)
		}
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
	return database{"sqlite", "sqlite:" + path, run, sqlite.MigrationSQL}
}

// rig returns one whose buses are of this release.
func (d database) rig(t testing.TB) *backendtest.Rig {
	r := backendtest.NewRig(t, backendtest.At(d.url, open))
	r.Queue = "shop"
	r.Patient = true
	return r
}

// build returns the path of the program in testdata, as a release builds it.
func build(t *testing.T, release string) string {
	m, archive := testmod.Empty(t), filepath.Join(t.TempDir(), "release.tar")
	for _, cmd := range []*exec.Cmd{
		testmod.Checkout(t).Command("git", "archive", "-o", archive, release),
		m.Command("tar", "-xf", archive),
	} {
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v; the test needs a clone with its history\n%s", cmd, err, out)
		}
	}
	for _, name := range []string{"program.go", release + ".go"} {
		source := testmod.Checkout(t).Read("internal/testing/upgradetest/testdata/" + name)
		if release == first {
			source = strings.ReplaceAll(source, "internal/testing/testjobs", "internal/testjobs")
		}
		m.Write("internal/program/"+name, source)
	}
	m.Cached("build", "-o", "program", "./internal/program")
	return filepath.Join(m.Dir, "program")
}

// journal is the file in which a program notes what happens: on each line a word, and a number or an ID.
type journal string

func (j journal) values(word string) (values []string) {
	data, _ := os.ReadFile(string(j))
	for line := range strings.Lines(string(data)) {
		if value, found := strings.CutPrefix(line, word+" "); found && strings.HasSuffix(value, "\n") {
			values = append(values, strings.TrimSpace(value))
		}
	}
	return values
}
