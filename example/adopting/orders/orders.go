// Package orders stores the shop's orders, and has a receipt sent for each.
package orders

import (
	"context"
	"database/sql"
)

//go:generate go tool asyncgen

// Jobs is declared where it is called, so this package does not import its implementation.
type Jobs interface {
	//async:command
	SendReceipt(ctx context.Context, order int) error
}

// Order is also what the service's HTTP API returns, which must not show the address.
type Order struct {
	ID    int    `json:"id"`
	Email string `json:"-"`
}

// Place stores an order, and queues its receipt.
func Place(ctx context.Context, db *sql.DB, jobs Jobs, order Order) error {
	if _, err := db.ExecContext(ctx, `INSERT INTO orders VALUES (?, ?)`, order.ID, order.Email); err != nil {
		return err
	}
	return jobs.SendReceipt(ctx, order.ID)
}

// Load returns the order that has an ID.
func Load(ctx context.Context, db *sql.DB, id int) (Order, error) {
	order := Order{ID: id}
	err := db.QueryRowContext(ctx, `SELECT email FROM orders WHERE id = ?`, id).Scan(&order.Email)
	return order, err
}
