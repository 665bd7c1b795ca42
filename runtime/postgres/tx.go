package postgres

import (
	"context"
	"database/sql"
	"fmt"
	"hash/fnv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// keepAlive has the server end the transaction, and free its locks, half a minute after its client's
// machine has vanished. SET takes no snapshot, so the application can still choose an isolation level.
const keepAlive = `SET LOCAL tcp_keepalives_idle = 15; SET LOCAL tcp_keepalives_interval = 5; ` +
	`SET LOCAL tcp_keepalives_count = 3`

func (db *database) Begin(ctx context.Context) (*driver.Tx, error) {
	var tx pgx.Tx
	giveBack, err := db.borrow(ctx, func(ctx context.Context, conn *pgx.Conn) (err error) {
		tx, err = conn.BeginTx(ctx, pgx.TxOptions{
			BeginQuery:  "BEGIN; " + keepAlive,
			CommitQuery: "SELECT " + syncing + "; COMMIT",
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	ended := false
	rollback := func() {
		if ended {
			return
		}
		ctx, cancel := context.WithTimeout(context.Background(), pingTimeout)
		defer cancel()
		// If this fails, the connection is dropped.
		_ = tx.Rollback(ctx)
		ended = true
		giveBack()
	}
	return &driver.Tx{Handle: tx, Rollback: rollback, Commit: func(ctx context.Context) error {
		defer db.notifier.look()
		defer rollback()
		if !ended && tx.Conn().PgConn().TxStatus() == 'E' {
			return pgx.ErrTxCommitRollback
		}
		return tx.Commit(ctx)
	}}, nil
}

// joined is the [sqlq.Tx] of pgx or of database/sql.
type joined struct {
	explaining
	mover
}

// explaining is the querier of an application's transaction.
type explaining struct {
	inner sqlq.Querier
	// std says that it is of database/sql.
	std bool
}

func (db *database) join(q explaining) joined { return joined{q, mover{db, q}} }

func (db *database) Join(handle any) sqlq.Tx {
	switch tx := handle.(type) {
	case pgx.Tx:
		return db.join(explaining{inner: querier{tx}})
	case *sql.Tx:
		if tx != nil {
			return db.join(explaining{inner: sqlq.Std{DB: tx}, std: true})
		}
	}
	return nil
}

func (q explaining) Exec(ctx context.Context, query string, args ...any) (n int64, err error) {
	if q.std {
		args, err = asText(args)
	}
	if err == nil {
		n, err = q.inner.Exec(ctx, query, args...)
	}
	return n, explainConflict(err)
}

func (q explaining) Query(ctx context.Context, query string, args []any, row func(sqlq.Scanner) error) (err error) {
	if q.std {
		args, err = asText(args)
	}
	if err == nil {
		err = q.inner.Query(ctx, query, args, row)
	}
	return explainConflict(err)
}

func explainConflict(err error) error {
	if sqlState(err) != serializationFailure {
		return err
	}
	return fmt.Errorf("the transaction conflicts with another, "+
		"such as one that used the same dedupe key or took the same command after this one began; "+
		"roll back and retry the whole transaction: %w", err)
}

// MarkDone takes an advisory lock beside the record, since that can be tried without waiting,
// and the server tells who has it.
func (tx joined) MarkDone(ctx context.Context, r driver.Record) error {
	id := lockID(tx.db.schema, r.Key)
	var locked, written bool
	err := tx.Query(ctx, tx.db.statements.markDone, append(sqlq.RecordArgs(r), id), func(row sqlq.Scanner) error {
		return row.Scan(&locked, &written)
	})
	switch {
	case sqlState(err) == readOnly:
		tx.db.app.Reset()
		return err
	case err != nil:
		return err
	case !locked:
		return tx.db.holder(ctx, id)
	case !written:
		return driver.ErrConflict
	}
	return nil
}

func lockID(schema, name string) int64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(schema + "\x00" + name))
	return int64(hash.Sum64() >> 1)
}

// holder describes the session that has an advisory lock.
func (db *database) holder(ctx context.Context, id int64) *driver.LockedError {
	locked := &driver.LockedError{Holder: "another transaction, which has just ended"}
	// Without an answer, the command steps aside all the same.
	_ = db.Query(ctx, `SELECT a.pid,
		concat_ws(', ', 'user ' || a.usename, 'application ' || nullif(a.application_name, ''),
			'client ' || host(a.client_addr) || ':' || a.client_port, a.state),
			coalesce(date_part('epoch', statement_timestamp() - a.xact_start), 0)
		FROM pg_catalog.pg_locks l JOIN pg_catalog.pg_stat_activity a USING (pid)
		WHERE l.locktype = 'advisory' AND l.granted AND l.objsubid = 1 AND l.classid::bigint = $1
		AND l.objid::bigint = $2
			AND a.datname = current_database()`,
		[]any{id >> 32, id & (1<<32 - 1)}, func(row sqlq.Scanner) error {
			var pid int
			var about string
			var seconds float64
			if err := row.Scan(&pid, &about, &seconds); err != nil {
				return err
			}
			locked.Age = time.Duration(seconds * float64(time.Second))
			locked.Holder = fmt.Sprintf("the PostgreSQL session with pid %d (%s), whose transaction began %v ago",
				pid, about, locked.Age.Round(time.Millisecond))
			return nil
		})
	return locked
}
