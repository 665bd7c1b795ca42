package libraries

import (
	"context"
	"database/sql"
)

// Queries stands in for sqlc's. That would be generated for one database, where this spells its parameters for any.
type Queries struct {
	DB interface {
		ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	}
	Spell func(query string) string
}

// WithTx returns the queries of a transaction.
func (q *Queries) WithTx(tx *sql.Tx) *Queries { return &Queries{DB: tx, Spell: q.Spell} }

// AddOrder stores one.
func (q *Queries) AddOrder(ctx context.Context, order Order) error {
	_, err := q.DB.ExecContext(ctx, q.Spell(`INSERT INTO orders VALUES (?, ?)`), order.ID, order.Cents)
	return err
}

// PayOrder adds a payment of an order's amount.
func (q *Queries) PayOrder(ctx context.Context, id int) error {
	_, err := q.DB.ExecContext(ctx, q.Spell(`INSERT INTO payments SELECT id, cents FROM orders WHERE id = ?`), id)
	return err
}
