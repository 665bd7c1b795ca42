package sqlite

import (
	"context"
	"strings"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// Nothing here reads the file, as a query of a table or of a pragma_ function would.
// A transaction that has read can no longer wait for the write lock.

// pathOf returns the path of the file that q is on. SQLite follows links, so all processes agree on it.
func pathOf(ctx context.Context, q sqlq.Reader) (path string, err error) {
	err = q.Query(ctx, "PRAGMA database_list", nil, func(row sqlq.Scanner) error {
		var number int
		var name, file string
		err := row.Scan(&number, &name, &file)
		if name == "main" {
			path = file
		}
		return err
	})
	return path, err
}

// libraryOf tells one build of SQLite from another. A transaction does not show its driver in any other way.
func libraryOf(ctx context.Context, q sqlq.Reader) (string, error) {
	var parts []string
	err := q.Query(ctx, "SELECT sqlite_source_id()", nil, sqlq.Collect(&parts))
	if err == nil {
		err = q.Query(ctx, "PRAGMA compile_options", nil, sqlq.Collect(&parts))
	}
	return strings.Join(parts, " "), err
}

// otherLibraryError is a kind of [driver.ErrForeignTx].
type otherLibraryError struct{}

func (otherLibraryError) Is(target error) bool { return target == driver.ErrForeignTx }

func (otherLibraryError) Error() string {
	return "the context's transaction is of another library than the backend's, and two on one file corrupt it; " +
		"open the backend with sqlite.FromDB, on the *sql.DB that began the transaction"
}

func (tx joined) CheckDatabase(ctx context.Context) error {
	path, err := pathOf(ctx, tx)
	if err != nil {
		return err
	}
	if path != tx.db.path {
		return driver.ErrForeignTx
	}
	library, err := libraryOf(ctx, tx)
	if err == nil && library != tx.db.library {
		return otherLibraryError{}
	}
	return err
}
