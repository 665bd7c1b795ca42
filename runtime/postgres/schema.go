package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// maxIdentifier is the length at which PostgreSQL cuts a name, in silence.
const maxIdentifier = 63

// schemasWithTables is a query for the schemas that have our tables, as n.
const schemasWithTables = `SELECT n.nspname::text
	FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
	WHERE c.relname = 'asyncgen_schema'`

// findSchema returns the schema of the tables: the one that was chosen, or else the first
// on the search path that exists.
func findSchema(ctx context.Context, q sqlq.Reader, chosen string) (string, error) {
	if len(chosen) > maxIdentifier || strings.ContainsRune(chosen, 0) {
		return "", fmt.Errorf("the schema's name %.70q has a NUL, or more than %d bytes", chosen, maxIdentifier)
	}
	if chosen != "" {
		return chosen, nil
	}
	var current, found string
	if err := q.Query(ctx, `SELECT coalesce(current_schema()::text, ''), coalesce((`+schemasWithTables+`
		AND n.nspname = ANY (current_schemas(false))
		ORDER BY array_position(current_schemas(false), n.nspname) LIMIT 1), '')`,
		nil, func(row sqlq.Scanner) error { return row.Scan(&current, &found) }); err != nil {
		return "", err
	}
	switch {
	case current == "":
		return "", errors.New("no schema on the search path exists; create one, or name one with postgres.WithSchema")
	case found != "" && found != current:
		// To use those would share another deployment's queue, and to create others would
		// leave this one's commands behind.
		return "", fmt.Errorf("the search path starts with the schema %[1]q, but the queue's tables are in %[2]q; "+
			"give postgres.WithSchema(%[1]q) for a queue of its own, or postgres.WithSchema(%[2]q) to share that one",
			current, found)
	}
	return current, nil
}
