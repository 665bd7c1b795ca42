package sqlite

import (
	"context"
	"database/sql"
	"errors"

	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// writer is the engine's one writing connection. Whoever has passed the gate owns it.
type writer struct {
	*prepared
	rows
	conn *sql.Conn
	open bool
}

func newWriter(db *database, conn *sql.Conn) *writer {
	statements := newPrepared(conn)
	return &writer{prepared: statements, rows: rows{db, statements}, conn: conn}
}

func (db *database) Writer(ctx context.Context) (sqlq.Writer, error) {
	w := db.writer
	if err := db.gate.enter(ctx, func() error {
		_, err := w.Exec(ctx, "BEGIN IMMEDIATE")
		return err
	}); err != nil {
		return nil, err
	}
	w.open = true
	db.neighbours.look(ctx, w)
	return w, nil
}

func (w *writer) Close() {
	if w.open {
		// This fails if SQLite has already rolled back.
		_, _ = w.Exec(context.Background(), "ROLLBACK")
		w.open = false
	}
	w.db.gate.leave()
}

func (w *writer) close() error { return errors.Join(w.prepared.close(), w.conn.Close()) }
