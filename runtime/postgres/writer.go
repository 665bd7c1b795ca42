package postgres

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// settings begin each of the engine's transactions. One neither waits long for
// a lock, nor keeps its own long after its process has frozen or vanished. A server that is still
// sending rows to a frozen process is not idle, so that takes the timeout of its socket.
const settings = `SELECT set_config('lock_timeout', '100ms', true),
	set_config('idle_in_transaction_session_timeout', '10s', true), set_config('tcp_user_timeout', '10s', true), ` +
	syncing + `, ` + steering

// writer sends each step, with its BEGIN and COMMIT, in one round trip.
type writer struct {
	mover
	conn  *pgxpool.Conn
	begun bool
}

func (db *database) Writer(ctx context.Context) (sqlq.Writer, error) { return db.writer(ctx) }

func (db *database) writer(ctx context.Context) (*writer, error) {
	conn, err := db.own.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	w := &writer{conn: conn}
	w.mover = mover{db, w}
	return w, nil
}

func (db *database) Renew(ctx context.Context, leases []sqlq.Lease, by time.Duration) (sqlq.Renewal, error) {
	w, err := db.writer(ctx)
	if err != nil {
		return sqlq.Renewal{}, err
	}
	defer w.Close()
	var renewed []int64
	batch := w.batch()
	queue(batch, db.statements.renew, append(pairs(leases), sqlq.Micros(by)), sqlq.Collect(&renewed))
	batch.Queue("COMMIT")
	if err := w.send(ctx, batch, true); err != nil {
		return sqlq.Renewal{}, err
	}
	return sqlq.Renewal{Renewed: renewed, Locked: w.stillHeld(ctx, except(leases, renewed))}, nil
}

// except returns the leases that do not have one of the tokens, which it sorts.
func except(leases []sqlq.Lease, tokens []int64) (rest []sqlq.Lease) {
	slices.Sort(tokens)
	for _, l := range leases {
		if _, found := slices.BinarySearch(tokens, l.Token); !found {
			rest = append(rest, l)
		}
	}
	return rest
}

// stillHeld tells, among the leases whose rows a statement may have passed over, those that
// were locked from those that are lost. If it cannot, all count as locked, and are tried again.
func (w *writer) stillHeld(ctx context.Context, leases []sqlq.Lease) (tokens []int64) {
	if len(leases) == 0 {
		return nil
	}
	batch := new(pgx.Batch)
	batch.Queue("SELECT " + steering)
	queue(batch, w.db.statements.held, pairs(leases), sqlq.Collect(&tokens))
	if w.send(ctx, batch, false) != nil {
		for _, l := range leases {
			tokens = append(tokens, l.Token)
		}
	}
	return tokens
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

// send runs a batch. commit says that it has a COMMIT.
func (w *writer) send(ctx context.Context, batch *pgx.Batch, commit bool) error {
	err := w.db.send(ctx, w.conn, batch)
	if commit && err == nil {
		w.db.wrote()
	}
	return err
}

func (w *writer) Exec(ctx context.Context, query string, args ...any) (changed int64, err error) {
	batch := w.batch()
	batch.Queue(query, args...).Exec(func(tag pgconn.CommandTag) error {
		changed = tag.RowsAffected()
		return nil
	})
	err = w.send(ctx, batch, false)
	return changed, err
}

func (w *writer) Query(ctx context.Context, query string, args []any, row func(sqlq.Scanner) error) error {
	batch := w.batch()
	queue(batch, query, args, row)
	return w.send(ctx, batch, false)
}

func pairs(leases []sqlq.Lease) []any {
	seqs, tokens := make([]int64, len(leases)), make([]int64, len(leases))
	for i, l := range leases {
		seqs[i], tokens[i] = l.Seq, l.Token
	}
	return []any{seqs, tokens}
}

func (w *writer) Close() {
	defer w.conn.Release()
	if conn := w.conn.Conn().PgConn(); !conn.IsClosed() && conn.TxStatus() != 'I' {
		ctx, cancel := context.WithTimeout(context.Background(), pingTimeout)
		defer cancel()
		// If this fails, the pool drops the connection.
		_, _ = w.conn.Exec(ctx, "ROLLBACK")
	}
}
