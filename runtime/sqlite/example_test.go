package sqlite_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"

	"github.com/asyncgen/asyncgen/example/shop"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/sqlite"
)

// A row and a command commit together, and so do the writes of a method marked tx.
func ExampleDB_InTx() {
	dir, err := os.MkdirTemp("", "shop")
	shop.Check(err)
	defer func() { shop.Check(os.RemoveAll(dir)) }()
	ctx := context.Background()
	backend, err := sqlite.Open(ctx, filepath.Join(dir, "shop.db"))
	shop.Check(err)
	bus, err := async.New(backend, async.Config{Queue: "shop", Consume: []string{async.MainQueue}})
	shop.Check(err)
	db := backend.DB()
	_, err = db.ExecContext(ctx, `CREATE TABLE orders (state TEXT)`)
	shop.Check(err)

	var ticket *async.Ticket[struct{}]
	shop.Check(db.InTx(ctx, func(ctx context.Context) (err error) {
		if _, err = db.ExecContext(ctx, `INSERT INTO orders VALUES ('open')`); err == nil {
			ticket, err = async.Submit(ctx, bus, shop.BooksSettleCommand{})
		}
		return err
	}))

	shop.Check(shop.RegisterBooks(bus, shop.BooksFunc(func(ctx context.Context) error {
		_, err := db.ExecContext(ctx, `UPDATE orders SET state = 'settled'`)
		return err
	})))
	shop.Check(bus.Start(ctx))
	_, err = ticket.Wait(ctx)
	var state string
	shop.Check(errors.Join(
		err,
		db.QueryRowContext(ctx, `SELECT state FROM orders`).Scan(&state),
		bus.Close(),
		backend.Close(),
	))
	fmt.Println(state)
	// Output: settled
}

// Beside a broker, the store is an outbox: it forwards the commands of the transactions that commit.
func Example_outbox() {
	dir, err := os.MkdirTemp("", "shop")
	shop.Check(err)
	defer func() { shop.Check(os.RemoveAll(dir)) }()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	store, err := sqlite.Open(ctx, filepath.Join(dir, "shop.db"))
	shop.Check(err)
	channel := gochannel.NewGoChannel(gochannel.Config{Persistent: true}, watermill.NopLogger{})
	broker := async.FromWatermill(channel, channel)
	bus, err := async.New(broker, async.Config{Queue: "shop", Store: store})
	shop.Check(err)

	mailer := shop.NewMailerProducer(bus)
	fmt.Println(store.DB().InTx(ctx, func(ctx context.Context) error {
		shop.Check(mailer.Send(ctx, "late@example.com"))
		return shop.ErrSoldOut
	}))
	shop.Check(store.DB().InTx(ctx, func(ctx context.Context) error { return mailer.Send(ctx, "a@example.com") }))

	shop.Check(shop.RegisterMailer(bus, shop.MailerFunc(func(ctx context.Context, to string) error {
		defer stop()
		return shop.Printer(ctx, to)
	})))
	shop.Check(errors.Join(bus.Run(ctx), broker.Close(), store.Close()))
	// Output:
	// sold out
	// mailed a@example.com
}
