package recipes

import (
	"context"

	"github.com/asyncgen/asyncgen/runtime/async"
)

// OrderPlaced has a command for each handler of the event.
type OrderPlaced interface {
	//async:command attempts=5
	Thank(ctx context.Context, order string) error
	//async:command
	Ship(ctx context.Context, order string) error
}

// PublishOrderPlaced queues all handlers, or none.
func PublishOrderPlaced(ctx context.Context, bus *async.Bus, order string) error {
	return async.SendAll(ctx, bus, []async.Command[struct{}]{
		OrderPlacedThankCommand{Order: order},
		OrderPlacedShipCommand{Order: order},
	})
}
