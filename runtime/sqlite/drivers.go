package sqlite

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// registered returns the driver of [Open]: ours, or in a build without that the program's own.
func registered() (sqldriver.Driver, error) {
	for _, name := range []string{"sqlite", "sqlite3"} {
		if db, err := sql.Open(name, ":memory:"); err == nil {
			return db.Driver(), db.Close()
		}
	}
	return nil, errors.New("the program was built with asyncgen_no_sqlite_driver, " +
		"and has no driver named sqlite or sqlite3; import one, or use sqlite.FromDB")
}

// warnOfOtherLibraries tells of drivers that would not see the locks of our library.
func warnOfOtherLibraries(ctx context.Context, ours string, logger *slog.Logger) {
	others := slices.DeleteFunc(sql.Drivers(), func(name string) bool {
		if !strings.Contains(name, "sqlite") {
			return true
		}
		other, err := sql.Open(name, ":memory:")
		if err != nil {
			return true
		}
		defer func() { _ = other.Close() }()
		// One that cannot answer cannot open the file either.
		found, err := libraryOf(ctx, sqlq.Std{DB: other})
		return err != nil || found == ours
	})
	if len(others) > 0 {
		logger.Warn(
			"sqlite: the program links another SQLite library, and opening this file with both would corrupt it; "+
				"if the program uses the file too, give its *sql.DB to sqlite.FromDB", "drivers", others)
	}
}

// connector opens a file with any driver. Each has its own syntax for settings, so these are statements.
type connector struct {
	driver  sqldriver.Driver
	uri     string
	pragmas []string
}

// newPool returns connections to the file at path. query is for drivers that know it, and ignored by the rest.
func newPool(driver sqldriver.Driver, path, query string, pragmas ...string) *sql.DB {
	// A URI's path starts with a slash, before a drive's letter too.
	u := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: query}
	return sql.OpenDB(connector{driver, u.String(), pragmas})
}

func (c connector) Driver() sqldriver.Driver { return c.driver }

func (c connector) Connect(ctx context.Context) (sqldriver.Conn, error) {
	conn, err := c.driver.Open(c.uri)
	if err != nil {
		return nil, err
	}
	execer, ok := conn.(sqldriver.ExecerContext)
	if !ok {
		return nil, errors.Join(fmt.Errorf("the driver %T has no ExecContext", c.driver), conn.Close())
	}
	if _, err := execer.ExecContext(ctx, "PRAGMA "+strings.Join(c.pragmas, "; PRAGMA "), nil); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

// says reports whether err has one of SQLite's own texts. Drivers agree on those, and not on how they give the code.
func says(err error, texts ...string) bool {
	return err != nil && slices.ContainsFunc(texts,
		func(text string) bool { return strings.Contains(err.Error(), text) })
}

func isBusy(err error) bool { return says(err, "database is locked") }

func (db *database) Classify(err error) sqlq.Fault {
	switch {
	case isBusy(err) || says(err, "table is locked", "locking protocol"):
		return sqlq.Busy
	// A driver may report the end of a context even for a statement that had finished.
	case says(err, "disk I/O error") || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded):
		return sqlq.Lost
	}
	return sqlq.Refused
}
