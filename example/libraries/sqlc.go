package libraries

import (
	"context"
	"database/sql"
)

// SQLC is the shop on code of the shape that sqlc generates for database/sql.
type SQLC struct {
	Shop
	DB      *sql.DB
	Queries *Queries
}

// Place stores an order and has it charged, or does neither.
func (s SQLC) Place(ctx context.Context, order Order) error {
	tx, err := s.DB.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := s.Billing.Charge(s.WithTx(ctx, tx), order.ID); err != nil {
		return err
	}
	if err := s.Queries.WithTx(tx).AddOrder(ctx, order); err != nil {
		return err
	}
	return tx.Commit()
}

// Charge implements [Billing].
func (s SQLC) Charge(ctx context.Context, id int) error {
	tx, _ := s.TxFrom(ctx)
	return s.Queries.WithTx(tx).PayOrder(ctx, id)
}
