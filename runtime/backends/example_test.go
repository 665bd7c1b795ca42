package backends_test

import (
	"context"
	"errors"

	"github.com/asyncgen/asyncgen/example/shop"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/backends"
)

func ExampleOpen() {
	ctx := context.Background()
	backend, err := backends.Open(ctx, "memory:") // or sqlite:shop.db, postgres://…, mysql://… or amqp://…
	shop.Check(err)
	bus, err := async.New(backend, async.Config{Queue: "shop"})
	shop.Check(errors.Join(err, shop.RegisterMailer(bus, shop.Printer), bus.Start(ctx)))
	_, err = async.Call(ctx, bus, shop.MailerSendCommand{To: "a@example.com"})
	shop.Check(errors.Join(err, bus.Close(), backend.Close()))
	// Output: mailed a@example.com
}
