// Package libraries is one small shop, written with GORM, with sqlx and in sqlc's style. Each
// sends a command in the library's transaction, and writes through the library in a method marked tx.
package libraries

import (
	"context"
	"database/sql"
)

//go:generate go tool asyncgen

// Billing is the shop's command.
type Billing interface {
	// Charge is not idempotent.
	//
	//async:command tx
	Charge(ctx context.Context, order int) error
}

// Shop is what each of the three needs besides its library.
type Shop struct {
	// Billing is the producer.
	Billing Billing
	// WithTx and TxFrom are those of the store's package, such as mysql.WithTx and mysql.TxFrom.
	WithTx func(context.Context, *sql.Tx) context.Context
	TxFrom func(context.Context) (*sql.Tx, bool)
}

// Order is a row of the table orders.
type Order struct {
	ID    int `db:"id"`
	Cents int `db:"cents"`
}

// Payment is a row of the table payments.
type Payment struct {
	OrderID int `db:"order_id"`
	Cents   int `db:"cents"`
}
