package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// Revise builds the index outside any transaction, so that it keeps nobody from writing.
func (db *database) Revise(ctx context.Context, _ int) error {
	unlock, err := db.lockRevisions(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if err := pgx.BeginFunc(ctx, db.own, func(tx pgx.Tx) error {
		err := db.lockTables(ctx, querier{tx})
		if err == nil {
			_, err = tx.Exec(ctx, dialect(db.schema).SQL(notify2))
		}
		return err
	}); err != nil {
		return err
	}
	return db.buildIndex(ctx)
}

// lockRevisions lets one process at a time revise, since two builds of an index deadlock. The lock is a transaction's, so it
// passes through a pooler. That has no snapshot, for which the build would wait.
func (db *database) lockRevisions(ctx context.Context) (unlock func(), err error) {
	conn, closeConn, err := db.extraConn(ctx)
	if err != nil {
		return nil, err
	}
	// The number is "asyn" in ASCII.
	results, err := conn.PgConn().Exec(ctx, `BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = 0;
		SELECT pg_try_advisory_xact_lock(1634957678, `+fmt.Sprint(int32(lockID(db.schema, "revision")))+`)`).ReadAll()
	if err == nil && string(results[len(results)-1].Rows[0][0]) != "t" {
		err = sqlq.ErrRevising
	}
	if err != nil {
		closeConn()
		return nil, err
	}
	return closeConn, nil
}

func (db *database) buildIndex(ctx context.Context) error {
	conn, closeConn, err := db.extraConn(ctx)
	if err != nil {
		return err
	}
	defer closeConn()
	index := pgx.Identifier{db.schema, idIndex}.Sanitize()
	var exists, valid, building bool
	if err := conn.QueryRow(ctx, `SELECT count(*) > 0, coalesce(bool_or(indisvalid), false),
			EXISTS (SELECT FROM pg_catalog.pg_stat_progress_create_index WHERE datname = current_database() AND index_relid = to_regclass($1))
		FROM pg_catalog.pg_index WHERE indexrelid = to_regclass($1)`, index).Scan(&exists, &valid, &building); err != nil || valid {
		return err
	}
	switch {
	case building:
		// The server goes on with the build of a process that was killed.
		return sqlq.ErrRevising
	case exists:
		// This is what is left of one that failed.
		if _, err := conn.Exec(ctx, "DROP INDEX CONCURRENTLY IF EXISTS "+index); err != nil {
			return err
		}
	}
	_, err = conn.Exec(ctx, dialect(db.schema).SQL("CREATE INDEX CONCURRENTLY "+idIndex+" ON {messages} ("+idKey+")"))
	return err
}
