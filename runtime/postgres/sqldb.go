package postgres

import (
	"context"
	"database/sql"
	"errors"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlpool"
)

// beginOn is Begin on the pool of [WithSQLDB].
func (db *database) beginOn(ctx context.Context, pool *sql.DB) (*driver.Tx, error) {
	return sqlpool.Begin(ctx, pool, func() sqlpool.Steps {
		return sqlpool.Steps{Begun: prepareTx, Commit: func(ctx context.Context, tx *sql.Tx) error {
			defer db.notifier.look()
			// This fails in a transaction that has failed.
			if _, err := tx.ExecContext(ctx, "SELECT "+syncing); err != nil {
				return err
			}
			return tx.Commit()
		}}
	})
}

// prepareTx also gives up a connection that a failover has left read-only.
func prepareTx(ctx context.Context, tx *sql.Tx) error {
	var readOnly string
	_, err := tx.ExecContext(ctx, keepAlive)
	if err == nil {
		err = tx.QueryRowContext(ctx, "SHOW transaction_read_only").Scan(&readOnly)
	}
	if readOnly == "on" {
		return errors.New("the database is read-only")
	}
	return err
}

// checkPool fails for a pool on another database, whose transactions could not mark a command as done.
func (b *Backend) checkPool(ctx context.Context, pool *sql.DB) error {
	tx, err := pool.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	_, err = b.engine.Join(WithSQLTx(ctx, tx))
	return err
}
