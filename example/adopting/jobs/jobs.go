// Package jobs has the shop's background work. It imports the package orders, which therefore cannot import it.
package jobs

import (
	"context"
	"database/sql"

	"github.com/asyncgen/asyncgen/example/adopting/orders"
)

// SendReceipt is the job as it has always been.
func SendReceipt(ctx context.Context, db *sql.DB, order orders.Order) error {
	_, err := db.ExecContext(ctx, `INSERT INTO receipts VALUES (?, ?)`, order.ID, order.Email)
	return err
}

// Runner implements orders.Jobs. Its fields are what cannot be queued.
type Runner struct{ DB *sql.DB }

// SendReceipt loads the order as it is now.
func (r Runner) SendReceipt(ctx context.Context, id int) error {
	order, err := orders.Load(ctx, r.DB, id)
	if err != nil {
		return err
	}
	return SendReceipt(ctx, r.DB, order)
}
