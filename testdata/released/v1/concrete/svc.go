package svc

import "context"

// Billing holds its own producer, which does not exist on the first run.
type Billing struct {
	Later *BillingCommands
	Got   func(...any) error
}

var _ = NewBillingCommands

//async:command
func (b *Billing) Charge(ctx context.Context, cents int64) error { return b.Got(cents) }

//async:command
func (b Billing) Refund(cents int64, reasons ...string) error { return b.Got(cents, reasons) }

func (b *Billing) Balance() int64 { return 0 }
