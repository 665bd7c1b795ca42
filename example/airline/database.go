package main

import (
	"context"
	"database/sql"
	"errors"
	"strings"

	"github.com/asyncgen/asyncgen/example/airline/records"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/mysql"
	"github.com/asyncgen/asyncgen/runtime/postgres"
	"github.com/asyncgen/asyncgen/runtime/sqlite"
)

// openTables keeps the airline's tables in the bus's store, so that one transaction covers data and commands.
func openTables(ctx context.Context, store async.Store) (records.DB, error) {
	switch store := store.(type) {
	case *sqlite.Backend:
		db := onSQL(store.DB(), strings.NewReplacer())
		return db, createTables(ctx, db)
	case *mysql.Backend:
		db := onSQL(store.DB(), strings.NewReplacer("$1", "?", "$2", "?", "$3", "?", "$4", "?",
			"ON CONFLICT DO NOTHING", "ON DUPLICATE KEY UPDATE id = id"))
		return db, createTables(ctx, db)
	case *postgres.Backend:
		db := onPostgres(store.DB())
		return db, store.DB().InTx(ctx, func(ctx context.Context) error {
			// Processes that start together take turns.
			return errors.Join(db.Exec(ctx, `SELECT pg_advisory_xact_lock(1)`), createTables(ctx, db))
		})
	}
	return nil, errors.New("the store must be SQLite, PostgreSQL or MySQL")
}

func createTables(ctx context.Context, db records.DB) error {
	for _, statement := range records.Schema {
		if err := db.Exec(ctx, statement); err != nil {
			return err
		}
	}
	return addFlight(ctx, db, "AG100", 6)
}

func addFlight(ctx context.Context, db records.DB, flight string, seats int) error {
	return db.Exec(ctx, `INSERT INTO flights (id, seats) VALUES ($1, $2) ON CONFLICT DO NOTHING`, flight, seats)
}

type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// onSQL puts each statement in the database's own words.
func onSQL(db querier, words *strings.Replacer) records.DB {
	return func(ctx context.Context, query string, args []any, row func(records.Scanner) error) error {
		rows, err := db.QueryContext(ctx, words.Replace(query), args...)
		if err != nil {
			return err
		}
		for err == nil && rows.Next() {
			err = row(rows)
		}
		return errors.Join(err, rows.Err(), rows.Close())
	}
}

func onPostgres(db *postgres.DB) records.DB {
	return func(ctx context.Context, query string, args []any, row func(records.Scanner) error) error {
		rows, err := db.Query(ctx, query, args...)
		if err != nil {
			return err
		}
		for err == nil && rows.Next() {
			err = row(rows)
		}
		rows.Close()
		return errors.Join(err, rows.Err())
	}
}
