// Package billing takes paid orders through to a mailed invoice. Each step's
// writes commit together with the command of the next.
package billing

import (
	"context"
	"fmt"

	"github.com/asyncgen/asyncgen/example/airline/mail"
	"github.com/asyncgen/asyncgen/example/airline/records"
)

//go:generate go tool asyncgen

// Office is the steps of billing.
type Office interface {
	// Collect finds the orders that have been paid.
	//
	//async:command tx every=1s
	Collect(ctx context.Context) error

	// Invoice renders an order's invoice, on workers of its own.
	//
	//async:command tx queue=invoices
	Invoice(ctx context.Context, order string) error

	// Deliver has the invoice mailed, and closes the order.
	//
	//async:command tx
	Deliver(ctx context.Context, order string) error
}

// New returns the real office. It takes its next steps through next, and mails through mailer.
func New(db records.DB, next Office, mailer mail.Mailer) Office { return office{db, next, mailer} }

type office struct {
	db     records.DB
	next   Office
	mailer mail.Mailer
}

func (o office) Collect(ctx context.Context) error {
	// Only this transaction ever sees that state, so no two take the same order.
	if err := o.db.Exec(ctx, `UPDATE orders SET state = 'collecting' WHERE state = 'paid'`); err != nil {
		return err
	}
	orders, err := records.Column[string](ctx, o.db, `SELECT id FROM orders WHERE state = 'collecting'`)
	for i := 0; err == nil && i < len(orders); i++ {
		if err = o.db.Exec(ctx, `UPDATE orders SET state = 'collected' WHERE id = $1`, orders[i]); err == nil {
			err = o.next.Invoice(ctx, orders[i])
		}
	}
	return err
}

func (o office) Invoice(ctx context.Context, order string) error {
	var flight string
	var seat int
	if err := o.db(ctx, `SELECT flight, seat FROM orders WHERE id = $1`, []any{order}, func(row records.Scanner) error {
		return row.Scan(&flight, &seat)
	}); err != nil {
		return err
	}
	invoice := fmt.Sprintf("Invoice for seat %d on %s: EUR 99.00", seat, flight)
	err := o.db.Exec(ctx, `UPDATE orders SET state = 'invoiced', invoice = $1 WHERE id = $2`, invoice, order)
	if err != nil {
		return err
	}
	return o.next.Deliver(ctx, order)
}

func (o office) Deliver(ctx context.Context, order string) error {
	if err := o.db.Exec(ctx, `UPDATE orders SET state = 'closed' WHERE id = $1`, order); err != nil {
		return err
	}
	var email, invoice string
	if err := o.db(ctx, `SELECT email, invoice FROM orders WHERE id = $1`, []any{order},
		func(row records.Scanner) error {
			return row.Scan(&email, &invoice)
		}); err != nil {
		return err
	}
	return o.mailer.Send(ctx, email, invoice)
}
