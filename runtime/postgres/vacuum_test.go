package postgres_test

import (
	"context"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/postgres"
)

func (r rig) vacuums() string {
	return r.server.SQL(r, r.url, "SELECT vacuum_count FROM pg_stat_user_tables WHERE relname = 'asyncgen_messages'")
}

func aBusyWorkerVacuums(r rig) {
	jobs, text := r.Producer(), strings.Repeat("x", 1_000_000)
	r.Worker(async.Config{}, func(context.Context, int) error { return nil })
	for n := range 43 {
		if n == 35 && r.vacuums() != "0" {
			r.Error("it has vacuumed after under 40 MiB")
		}
		r.Must(jobs.Text(r.Context(), n, text))
	}
	r.Eventually("the table is vacuumed", func() bool { return r.vacuums() == "1" })
}

func onlyTheOwnerVacuums(r rig) {
	r.server.SQL(r, r.url, postgres.MigrationSQL(0)+"CREATE ROLE guest; "+
		"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO guest")
	config, err := pgxpool.ParseConfig(r.url + "?role=guest")
	r.Must(err)
	config.ConnConfig.OnNotice = func(_ *pgconn.PgConn, notice *pgconn.Notice) {
		r.Error("the server says:", notice.Message)
	}
	pool, err := pgxpool.NewWithConfig(r.Context(), config)
	r.Must(err)
	defer pool.Close()
	backend, err := postgres.FromPool(r.Context(), pool)
	r.Must(err)
	defer func() { r.Must(backend.Close()) }()
	if err := postgres.Vacuum(r.Context(), backend); err != nil || r.vacuums() != "0" {
		r.Errorf("got %v, and %s vacuums", err, r.vacuums())
	}
}
