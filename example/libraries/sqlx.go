package libraries

import (
	"context"

	"github.com/jmoiron/sqlx"
)

// SQLX is the shop on github.com/jmoiron/sqlx.
type SQLX struct {
	Shop
	DB *sqlx.DB
}

// Place stores an order and has it charged, or does neither.
func (s SQLX) Place(ctx context.Context, order Order) error {
	tx, err := s.DB.BeginTxx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := s.Billing.Charge(s.WithTx(ctx, tx.Tx), order.ID); err != nil {
		return err
	}
	if _, err := tx.NamedExecContext(ctx, `INSERT INTO orders VALUES (:id, :cents)`, order); err != nil {
		return err
	}
	return tx.Commit()
}

// Charge implements [Billing].
func (s SQLX) Charge(ctx context.Context, id int) error {
	tx := &sqlx.Tx{Mapper: s.DB.Mapper}
	tx.Tx, _ = s.TxFrom(ctx)
	var order Order
	if err := tx.GetContext(ctx, &order, s.DB.Rebind(`SELECT * FROM orders WHERE id = ?`), id); err != nil {
		return err
	}
	_, err := tx.ExecContext(ctx, s.DB.Rebind(`INSERT INTO payments VALUES (?, ?)`), id, order.Cents)
	return err
}
