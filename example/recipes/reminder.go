package recipes

import (
	"context"
	"time"

	"github.com/asyncgen/asyncgen/runtime/async"
)

// Carts has at most one reminder waiting for each cart.
type Carts interface {
	//async:command unique=cart
	Remind(ctx context.Context, cart string) error
}

// CartChanged sets the reminder for a day from now, in place of any earlier one.
func CartChanged(ctx context.Context, carts Carts, cart string) error {
	return carts.Remind(async.With(ctx, async.After(24*time.Hour)), cart)
}

// CartPaid withdraws the reminder.
func CartPaid(ctx context.Context, bus *async.Bus, cart string) error {
	_, err := async.Withdraw(ctx, bus, CartsRemindCommand{Cart: cart})
	return err
}
