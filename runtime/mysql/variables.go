package mysql

import (
	"context"
	"strings"

	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// readOnlyVariables each keep a connection from writing.
// The last two are one setting, under the names that different servers have for it.
// A connection takes that one from the server when it is made, and keeps it after the server has been promoted.
var readOnlyVariables = []string{"read_only", "innodb_read_only", "transaction_read_only", "tx_read_only"}

// variables returns those of the named ones that the server has, as the connection sees them.
func variables(ctx context.Context, q sqlq.Reader, names ...string) (map[string]string, error) {
	found := map[string]string{}
	query := `SHOW SESSION VARIABLES WHERE Variable_name IN ('` + strings.Join(names, "', '") + `')`
	err := q.Query(ctx, query, nil, func(row sqlq.Scanner) error {
		var name, value string
		err := row.Scan(&name, &value)
		found[name] = value
		return err
	})
	return found, err
}

// isOn reads a switch, which a server gives as a number or as a word. MariaDB 12 has several words for read_only.
func isOn(value string) bool { return value != "" && value != "0" && value != "OFF" }
