package postgres

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// parseURL also takes the settings that are lib/pq's own, which pgx would pass to the server.
func parseURL(url string) (*pgxpool.Config, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		// pgx hides the password only where it can make out the URL.
		return nil, errors.New("the URL cannot be read; " +
			"check its settings, and percent-encode special characters in the password")
	}
	params := config.ConnConfig.RuntimeParams
	if name := params["fallback_application_name"]; name != "" && params["application_name"] == "" {
		params["application_name"] = name
	}
	delete(params, "fallback_application_name")
	// These two only choose how lib/pq encodes values.
	delete(params, "binary_parameters")
	delete(params, "disable_prepared_binary_result")
	return config, nil
}

// suitPooler has config do without named prepared statements behind a pooler that would lose or mix them up,
// unless the URL has chosen a mode.
func suitPooler(ctx context.Context, config *pgx.ConnConfig) error {
	if config.DefaultQueryExecMode != pgx.QueryExecModeCacheStatement {
		return nil
	}
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	// A transaction stays on one of the pooler's connections.
	return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		const name = "asyncgen_probe"
		if _, err := tx.Prepare(ctx, name, "SELECT 1"); err != nil {
			return err
		}
		// A pooler makes up the process ID that a client is told.
		// One that keeps track of prepared statements also renames them.
		var passesNames bool
		err := tx.QueryRow(ctx,
			`SELECT pg_backend_pid() <> $1::bigint AND EXISTS (SELECT FROM pg_prepared_statements WHERE name = $2)`,
			pgx.QueryExecModeExec, int64(conn.PgConn().PID()), name).Scan(&passesNames)
		if passesNames {
			config.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
		}
		return errors.Join(err, conn.Deallocate(ctx, name))
	})
}
