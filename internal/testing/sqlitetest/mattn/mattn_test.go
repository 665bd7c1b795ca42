package mattn

import (
	"database/sql"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mattn/go-sqlite3"

	"github.com/asyncgen/asyncgen/internal/testing/sqlitetest"
	"github.com/asyncgen/asyncgen/runtime/sqlite"
)

func TestFromDB(t *testing.T) { sqlitetest.Run(t, "sqlite3", true) }

// This driver lets a connection replace the function that tells the version.
func TestVersionsWithTheWALResetBugAreRefused(t *testing.T) {
	var version string
	name := "versioned " + t.TempDir()
	sql.Register(name, &sqlite3.SQLiteDriver{ConnectHook: func(conn *sqlite3.SQLiteConn) error {
		return conn.RegisterFunc("sqlite_version", func() string { return version }, true)
	}})
	for version = range strings.FieldsSeq("3.40.1 3.44.5 3.44.6 3.45.0 3.50.6 3.50.7 3.51.2 3.51.3 3.53.0 4.0.0") {
		pool, err := sql.Open(name, filepath.Join(t.TempDir(), "shop.db"))
		if err != nil {
			t.Fatal(err)
		}
		backend, err := sqlite.FromDB(t.Context(), pool)
		mended := slices.Contains([]string{"3.44.6", "3.50.7", "3.51.3", "3.53.0", "4.0.0"}, version)
		if mended != (err == nil) ||
			err != nil && !strings.Contains(err.Error(), "SQLite "+version+", whose WAL-reset bug") {
			t.Errorf("%s gave %v", version, err)
		}
		if err == nil {
			_ = backend.Close()
		}
		_ = pool.Close()
	}
}
