// Package records is the little that the business code needs of a database.
// With sqlc, its generated queries would take this place.
package records

import "context"

// DB runs a query, in the context's transaction if it has one, and calls row for each row.
// Its parameters stand in the order of their numbers.
type DB func(ctx context.Context, query string, args []any, row func(Scanner) error) error

// Scanner is one row.
type Scanner interface {
	Scan(into ...any) error
}

// Schema creates the tables, on each of the databases.
var Schema = []string{
	`CREATE TABLE IF NOT EXISTS flights (id varchar(64) PRIMARY KEY, seats integer NOT NULL)`,
	`CREATE TABLE IF NOT EXISTS orders (
		id varchar(64) PRIMARY KEY, flight varchar(64) NOT NULL REFERENCES flights (id), seat integer NOT NULL,
		email text NOT NULL,
		state text NOT NULL, invoice varchar(200) NOT NULL DEFAULT '', UNIQUE (flight, seat))`,
	`CREATE TABLE IF NOT EXISTS miles (flyer varchar(64) NOT NULL, flight varchar(64) NOT NULL,
		miles integer NOT NULL)`,
}

// Exec runs a statement.
func (db DB) Exec(ctx context.Context, statement string, args ...any) error {
	return db(ctx, statement, args, func(Scanner) error { return nil })
}

// Column returns a query's one column.
func Column[T any](ctx context.Context, db DB, query string, args ...any) ([]T, error) {
	var values []T
	err := db(ctx, query, args, func(row Scanner) error {
		values = append(values, *new(T))
		return row.Scan(&values[len(values)-1])
	})
	return values, err
}
