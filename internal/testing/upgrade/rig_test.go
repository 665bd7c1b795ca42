package upgrade

import (
	"context"
	"database/sql"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testmod"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/backends"
)

const firstRelease = "0a3d75a"

// programs is the shop, as the first release and as this one build it.
type programs struct{ first, current string }

func build(t testing.TB) programs {
	first, checkout := testmod.Empty(t), testmod.Checkout(t)
	archive := filepath.Join(first.Dir, "release.tar")
	if out, err := checkout.Command("git", "archive", "-o", archive, firstRelease).CombinedOutput(); err != nil {
		t.Skipf("this needs git, and a clone that has the commit %s: %v\n%s", firstRelease, err, out)
	}
	if out, err := first.Command("tar", "xf", archive).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	first.Write("shop/main.go", strings.Replace(checkout.Read("internal/testing/upgrade/shop/main.go"), "internal/testing/", "internal/", 1))
	p := programs{filepath.Join(first.Dir, "first"), filepath.Join(first.Dir, "current")}
	first.Cached("build", "-o", p.first, "./shop")
	checkout.Cached("build", "-o", p.current, "./internal/testing/upgrade/shop")
	return p
}

// rig is an empty database. The Rig's buses are this release's, so the first of them migrates it.
type rig struct {
	*backendtest.Rig
	programs
	url, journal string
	// db is a plain connection.
	db     *sql.DB
	sqlite bool
}

// databases returns a maker of rigs for each kind of database.
func databases(t testing.TB) map[string]func(testing.TB) rig {
	built, server := build(t), testserver.PostgreSQL(t)
	newRig := func(t testing.TB, url, driver, source string) rig {
		r := backendtest.NewRig(t, backendtest.At(url, func(ctx context.Context, url string) (async.Backend, error) { return backends.Open(ctx, url) }))
		r.Queue = "shop"
		db, err := sql.Open(driver, source)
		r.Must(err)
		t.Cleanup(func() { _ = db.Close() })
		return rig{Rig: r, programs: built, url: url, journal: filepath.Join(t.TempDir(), "journal"), db: db, sqlite: driver == "sqlite"}
	}
	return map[string]func(testing.TB) rig{
		"SQLite": func(t testing.TB) rig {
			path := filepath.Join(t.TempDir(), "shop.db")
			return newRig(t, "sqlite:"+path, "sqlite", path+"?_pragma=busy_timeout(60000)")
		},
		"PostgreSQL": func(t testing.TB) rig {
			url := server.Database(t)
			return newRig(t, url, "pgx", url)
		},
	}
}

func (r rig) command(program, mode, argument string) *exec.Cmd {
	cmd := exec.Command(program, mode, r.url, r.journal, argument)
	cmd.Stderr = os.Stderr
	return cmd
}

func (r rig) run(program, mode, argument string) {
	r.Helper()
	r.Must(r.command(program, mode, argument).Run())
}

func (r rig) spawn(program, mode, argument string) *testserver.Process {
	return testserver.Spawn(r, r.command(program, mode, argument))
}

// told returns the journal's lines of a kind: for each number, what followed it.
func (r rig) told(kind string) map[int][]string {
	data, _ := os.ReadFile(r.journal)
	found := map[int][]string{}
	for line := range strings.Lines(string(data)) {
		if words := append(strings.Fields(line), ""); strings.HasSuffix(line, "\n") && words[0] == kind {
			n, err := strconv.Atoi(words[1])
			r.Must(err)
			found[n] = append(found[n], words[2])
		}
	}
	return found
}

func (r rig) count(query string) (n int) {
	r.Helper()
	r.Must(r.db.QueryRowContext(r.Context(), query).Scan(&n))
	return n
}

func (r rig) exec(query string) {
	r.Helper()
	_, err := r.db.ExecContext(r.Context(), query)
	r.Must(err)
}
