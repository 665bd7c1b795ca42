package postgres

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// statements each work on a whole step's rows. Tokens are unique, so a row that
// is in a list of numbers and in a list of tokens is one of the pairs.
type statements struct {
	remove, release, renew, set, insert, claim string
}

// settings last for one transaction, so they pass through a pooler. The table
// swings between empty and huge faster than its statistics, and a plan that was
// chosen while it was empty must still use the indexes.
const settings = `SELECT set_config('lock_timeout', '100ms', true), set_config('plan_cache_mode', 'force_generic_plan', true),
	set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true), set_config('enable_sort', 'off', true),
	set_config('jit', 'off', true)`

func newStatements() statements {
	const held = ` WHERE seq = ANY ($1::bigint[]) AND lease = ANY ($2::bigint[])`
	d := dialect()
	return statements{
		remove:  `DELETE FROM asyncgen_messages` + held + ` RETURNING lease`,
		release: d.SQL(`UPDATE asyncgen_messages SET lease = 0, due = {now}` + held),
		renew:   d.SQL(`UPDATE asyncgen_messages SET due = {now} + $3` + held + ` RETURNING lease`),
		set: d.SQL(`INSERT INTO asyncgen_records (key, version, value, expires)
			SELECT key, version, value, {now} + keep FROM unnest($1::text[], $2::bigint[], $3::bytea[], $4::bigint[]) AS r (key, version, value, keep) ` +
			sqlq.Overwrite + ` RETURNING key`),
		insert: d.SQL(`INSERT INTO asyncgen_messages (topic, due, expires, id, command, metadata, payload)
			SELECT topic, (SELECT {now}) + wait, (SELECT {now}) + nullif(keep, 0), id, command, metadata, payload
			FROM unnest($1::text[], $2::bigint[], $3::bigint[], $4::bytea[], $5::bytea[], $6::text[], $7::bytea[])
				AS r (topic, wait, keep, id, command, metadata, payload)`),
		claim: d.SQL(`WITH next AS MATERIALIZED (
				SELECT ` + sqlq.Columns + ` FROM asyncgen_messages WHERE topic = $1 AND due >= $2 AND due <= {now}
				ORDER BY due, seq LIMIT $3 FOR UPDATE SKIP LOCKED
			), taken AS (
				UPDATE asyncgen_messages SET lease = $4 + seq, due = (SELECT {now} + $5) WHERE seq = ANY (ARRAY(SELECT seq FROM next))
			) SELECT * FROM next`),
	}
}

// writer sends each step, with its BEGIN and COMMIT, in one round trip.
type writer struct {
	querier
	statements *statements
	conn       *pgxpool.Conn
	begun      bool
}

func (db *database) Writer(ctx context.Context) (sqlq.Writer, error) { return db.writer(ctx) }

func (db *database) writer(ctx context.Context) (*writer, error) {
	conn, err := db.own.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	return &writer{querier: querier{conn}, statements: &db.statements, conn: conn}, nil
}

func (db *database) Renew(ctx context.Context, leases []sqlq.Lease, by time.Duration) ([]int64, error) {
	w, err := db.writer(ctx)
	if err != nil {
		return nil, err
	}
	defer w.Close()
	var kept []int64
	batch := w.batch()
	collect(batch.Queue(w.statements.renew, append(pairs(leases), sqlq.Micros(by))...), &kept)
	err = w.send(ctx, batch, true)
	return kept, err
}

func (w *writer) batch() *pgx.Batch {
	batch := new(pgx.Batch)
	if !w.begun {
		w.begun = true
		batch.Queue("BEGIN ISOLATION LEVEL READ COMMITTED")
		batch.Queue(settings)
	}
	return batch
}

func (w *writer) send(ctx context.Context, batch *pgx.Batch, commit bool) error {
	if commit {
		batch.Queue("COMMIT")
	}
	err := w.conn.SendBatch(ctx, batch).Close()
	if e, ok := errors.AsType[*pgconn.PgError](err); ok && e.Code == readOnly {
		// A new connection may find the new primary.
		_ = w.conn.Conn().Close(ctx)
	}
	return err
}

func (w *writer) Apply(ctx context.Context, step sqlq.Step, commit bool) (sqlq.Result, error) {
	result := sqlq.Result{Claimed: make([][]sqlq.Row, len(step.Claims))}
	batch := w.batch()
	if len(step.Delete) > 0 {
		collect(batch.Queue(w.statements.remove, pairs(step.Delete)...), &result.Deleted)
	}
	if len(step.Release) > 0 {
		batch.Queue(w.statements.release, pairs(step.Release)...)
	}
	if n := len(step.Set); n > 0 {
		keys, versions, values, keeps := make([]string, n), make([]int64, n), make([][]byte, n), make([]int64, n)
		for i, r := range step.Set {
			keys[i], versions[i], values[i], keeps[i] = r.Key, r.Version, r.Value, sqlq.Micros(r.Keep)
		}
		collect(batch.Queue(w.statements.set, keys, versions, values, keeps), &result.Written)
	}
	if n := len(step.Insert); n > 0 {
		topics, waits, keeps := make([]string, n), make([]int64, n), make([]int64, n)
		ids, commands, metadata, payloads := make([][]byte, n), make([][]byte, n), make([]string, n), make([][]byte, n)
		for i, r := range step.Insert {
			topics[i], waits[i], keeps[i] = r.Topic, sqlq.Micros(r.Wait), sqlq.Micros(r.Keep)
			ids[i], commands[i], metadata[i], payloads[i] = r.ID, r.Command, r.Metadata, r.Payload
		}
		batch.Queue(w.statements.insert, topics, waits, keeps, ids, commands, metadata, payloads)
	}
	for i, c := range step.Claims {
		claimed := &result.Claimed[i]
		batch.Queue(w.statements.claim, c.Topic, c.From, c.Limit, c.Salt, sqlq.Micros(c.Lease)).Query(func(rows pgx.Rows) error {
			return each(rows, func(from sqlq.Scanner) error {
				*claimed = append(*claimed, sqlq.Row{})
				return (*claimed)[len(*claimed)-1].Scan(from)
			})
		})
	}
	err := w.send(ctx, batch, commit)
	return result, err
}

func pairs(leases []sqlq.Lease) []any {
	seqs, tokens := make([]int64, len(leases)), make([]int64, len(leases))
	for i, l := range leases {
		seqs[i], tokens[i] = l.Seq, l.Token
	}
	return []any{seqs, tokens}
}

// collect reads a query's one column into a list.
func collect[T any](query *pgx.QueuedQuery, into *[]T) {
	query.Query(func(rows pgx.Rows) (err error) {
		*into, err = pgx.CollectRows(rows, pgx.RowTo[T])
		return err
	})
}

func (w *writer) Close() {
	defer w.conn.Release()
	if conn := w.conn.Conn().PgConn(); !conn.IsClosed() && conn.TxStatus() != 'I' {
		ctx, cancel := context.WithTimeout(context.Background(), goodbye)
		defer cancel()
		// If this fails, the pool drops the connection.
		_, _ = w.conn.Exec(ctx, "ROLLBACK")
	}
}
