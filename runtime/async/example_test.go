package async_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"

	"github.com/asyncgen/asyncgen/example/shop"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/memory"
)

func newBus(cfg async.Config) *async.Bus {
	cfg.Queue, cfg.Logger = "shop", slog.New(slog.DiscardHandler)
	bus, err := async.New(memory.New(), cfg)
	shop.Check(err)
	return bus
}

// runOneMail runs the bus until it has mailed somebody.
func runOneMail(bus *async.Bus) {
	ctx, stop := context.WithCancel(context.Background())
	shop.Check(shop.RegisterMailer(bus, shop.MailerFunc(func(ctx context.Context, to string) error {
		defer stop()
		return shop.Printer(ctx, to)
	})))
	shop.Check(bus.Run(ctx))
}

func Example() {
	bus, err := async.New(memory.New(), async.Config{Queue: "shop"})
	shop.Check(err)

	var mailer shop.Mailer = shop.NewMailerProducer(bus)
	shop.Check(mailer.Send(context.Background(), "a@example.com"))
	fmt.Println("queued")

	runOneMail(bus)
	// Output:
	// queued
	// mailed a@example.com
}

func ExampleAfter() {
	bus := newBus(async.Config{})
	began := time.Now()
	ctx := async.With(context.Background(), async.After(50*time.Millisecond))
	shop.Check(shop.NewMailerProducer(bus).Send(ctx, "a@example.com"))

	runOneMail(bus)
	fmt.Println("early:", time.Since(began) < 50*time.Millisecond)
	// Output:
	// mailed a@example.com
	// early: false
}

func ExampleDedupe() {
	bus := newBus(async.Config{})
	mailer, ctx := shop.NewMailerProducer(bus), async.With(context.Background(), async.Dedupe("order 7"))
	fmt.Println(mailer.Send(ctx, "a@example.com"), mailer.Send(ctx, "a@example.com"))
	fmt.Println(errors.Is(mailer.Send(ctx, "b@example.com"), async.ErrKeyReused))

	runOneMail(bus)
	// Output:
	// <nil> <nil>
	// true
	// mailed a@example.com
}

func ExampleCall() {
	ctx, bus := context.Background(), newBus(async.Config{})
	shop.Check(errors.Join(shop.RegisterStock(bus, shop.Stock{}), bus.Start(ctx)))

	// A generated method with results is one Call.
	stock := shop.NewStockCommands(bus)
	fmt.Println(stock.Take(ctx, 2))
	_, err := async.Call(ctx, bus, shop.StockTakeCommand{Count: 9})
	fmt.Println(err, errors.Is(err, shop.ErrSoldOut))
	shop.Check(bus.Close())
	// Output:
	// 3 <nil>
	// taking 9: sold out true
}

func ExampleSubmit() {
	ctx, bus := context.Background(), newBus(async.Config{})
	ticket, err := async.Submit(ctx, bus, shop.StockTakeCommand{Count: 2})
	shop.Check(err)

	// Any process can find it by its number.
	ticket, err = async.Track[shop.StockTakeCommand](ctx, bus, ticket.ID())
	shop.Check(err)
	status, err := ticket.Status(ctx)
	fmt.Printf("%s %+v %v\n", status.State, status.Command, err)

	shop.Check(errors.Join(shop.RegisterStock(bus, shop.Stock{}), bus.Start(ctx)))
	fmt.Println(ticket.Wait(ctx))
	shop.Check(bus.Close())
	// Output:
	// queued {Count:2} <nil>
	// 3 <nil>
}

func ExampleOnOutcome() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	bus := newBus(async.Config{})
	shop.Check(shop.RegisterStock(bus, shop.Stock{}))
	shop.Check(async.OnOutcome(bus, func(_ context.Context, cmd shop.StockTakeCommand, s async.Status[int]) error {
		fmt.Println(cmd.Count, s.State, errors.Is(s.Err, shop.ErrSoldOut))
		stop()
		return nil
	}))
	shop.Check(async.Send(ctx, bus, shop.StockTakeCommand{Count: 9}))
	shop.Check(bus.Run(ctx))
	// Output: 9 rejected true
}

func ExampleBus_DeadLetters() {
	ctx, bus := context.Background(), newBus(async.Config{})
	broken := true
	shop.Check(shop.RegisterMailer(bus, shop.MailerFunc(func(ctx context.Context, to string) error {
		if info, _ := async.InfoFrom(ctx); broken && info.Attempt == 1 {
			return async.RetryAfter(errors.New("busy"), time.Millisecond)
		} else if broken {
			broken = false
			return async.Permanent(errors.New("no such mailbox"))
		}
		return shop.Printer(ctx, to)
	})))
	ticket, err := async.Submit(ctx, bus, shop.MailerSendCommand{To: "a@example.com"})
	shop.Check(errors.Join(err, bus.Start(ctx)))
	_, err = ticket.Wait(ctx)
	fmt.Println(err)

	letter, err := bus.DeadLetters().Get(ctx, ticket.ID())
	shop.Check(err)
	fmt.Println(letter.Reason, letter.Attempts, string(letter.Payload))
	shop.Check(bus.DeadLetters().Replay(ctx, letter.ID))
	_, err = ticket.Wait(ctx)
	shop.Check(errors.Join(err, bus.Close()))
	// Output:
	// no such mailbox
	// permanent 2 {"to":"a@example.com"}
	// mailed a@example.com
}

func ExampleBus_SetMode() {
	ctx, bus := context.Background(), newBus(async.Config{})
	shop.Check(shop.RegisterMailer(bus, shop.Printer))
	shop.Check(bus.SetMode(ctx, "shop.Mailer", async.Inline))

	shop.Check(shop.NewMailerProducer(bus).Send(ctx, "a@example.com"))
	fmt.Println("returned")
	shop.Check(bus.Close())
	// Output:
	// mailed a@example.com
	// returned
}

func ExampleBus_FireTimer() {
	ctx, bus := context.Background(), newBus(async.Config{Queues: map[string]async.QueueConfig{"books": {Workers: 1}}})
	infos := make(chan async.Info, 2)
	shop.Check(shop.RegisterBooks(bus, shop.BooksFunc(func(ctx context.Context) error {
		info, _ := async.InfoFrom(ctx)
		infos <- info
		return nil
	})))
	shop.Check(errors.Join(bus.StopTimer(ctx, "*"), bus.FireTimer(ctx, "shop.Books.Sweep"), bus.Start(ctx)))
	for range 2 {
		info := <-infos
		fmt.Println("instance", info.Instance, "of", info.Instances)
	}
	shop.Check(bus.Close())
	// Unordered output:
	// instance 0 of 2
	// instance 1 of 2
}

func ExampleBus_PauseQueue() {
	ctx, bus := context.Background(), newBus(async.Config{})
	shop.Check(errors.Join(
		shop.RegisterMailer(bus, shop.Printer),
		bus.Start(ctx),
		bus.PauseQueue(ctx, async.MainQueue),
	))
	ticket, err := async.Submit(ctx, bus, shop.MailerSendCommand{To: "a@example.com"})
	shop.Check(err)

	fmt.Println("resuming")
	shop.Check(bus.ResumeQueue(ctx, async.MainQueue))
	_, err = ticket.Wait(ctx)
	shop.Check(errors.Join(err, bus.Close()))
	// Output:
	// resuming
	// mailed a@example.com
}

func ExampleBus_To() {
	backend := memory.New()
	web, err := async.New(backend, async.Config{Queue: "web"})
	shop.Check(err)
	shop.Check(errors.Join(
		shop.NewMailerProducer(web.To("mail")).Send(context.Background(), "a@example.com"),
		web.Close(),
	))

	mail, err := async.New(backend, async.Config{Queue: "mail"})
	shop.Check(err)
	runOneMail(mail)
	// Output: mailed a@example.com
}

func ExampleContextValue() {
	type tenant struct{}
	bus := newBus(async.Config{ContextValues: []async.ContextValue{{
		Name: "tenant",
		Get: func(ctx context.Context) (string, bool) {
			value, ok := ctx.Value(tenant{}).(string)
			return value, ok
		},
		Set: func(ctx context.Context, value string) context.Context {
			return context.WithValue(ctx, tenant{}, value)
		},
	}}})
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	shop.Check(shop.RegisterMailer(bus, shop.MailerFunc(func(ctx context.Context, to string) error {
		fmt.Println(to, "of", ctx.Value(tenant{}))
		stop()
		return nil
	})))
	shop.Check(shop.NewMailerProducer(bus).Send(context.WithValue(ctx, tenant{}, "acme"), "a@example.com"))
	shop.Check(bus.Run(ctx))
	// Output: a@example.com of acme
}

func ExampleFromWatermill() {
	channel := gochannel.NewGoChannel(gochannel.Config{Persistent: true}, watermill.NopLogger{})
	backend := async.FromWatermill(channel, channel)
	bus, err := async.New(backend, async.Config{Queue: "shop"})
	shop.Check(err)
	shop.Check(shop.NewMailerProducer(bus).Send(context.Background(), "a@example.com"))

	runOneMail(bus)
	shop.Check(backend.Close())
	// Output: mailed a@example.com
}

func ExampleSendAll() {
	ctx, bus := context.Background(), newBus(async.Config{})
	mails := []shop.MailerSendCommand{{To: "a@example.com"}, {To: "b@example.com"}}
	shop.Check(async.SendAll(ctx, bus, mails, async.After(time.Hour)))
	fmt.Println(bus.Backlog().Count(ctx, async.BacklogQuery{}))
	shop.Check(bus.Close())
	// Output: 2 <nil>
}

func ExampleBus_Batch() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	bus := newBus(async.Config{Workers: 1})
	shop.Check(shop.RegisterMailer(bus, shop.MailerFunc(func(ctx context.Context, to string) error {
		if info, _ := async.InfoFrom(ctx); to == "office@example.com" {
			defer stop()
			progress, err := bus.BatchProgress(ctx, info.Batch)
			fmt.Println(progress.Succeeded, "of", progress.Total, err)
		}
		return shop.Printer(ctx, to)
	})))

	var mailer shop.Mailer = shop.NewMailerProducer(bus)
	_, err := bus.Batch(ctx, shop.MailerSendCommand{To: "office@example.com"}, func(ctx context.Context) error {
		return errors.Join(mailer.Send(ctx, "a@example.com"), mailer.Send(ctx, "b@example.com"))
	})
	shop.Check(errors.Join(err, bus.Run(ctx)))
	// Output:
	// mailed a@example.com
	// mailed b@example.com
	// 2 of 2 <nil>
	// mailed office@example.com
}

func ExampleBus_Schedule() {
	ctx, bus := context.Background(), newBus(async.Config{})
	mornings := async.TimerConfig{Cron: "0 7 * * MON-FRI", Zone: "Asia/Tokyo"}
	shop.Check(bus.Schedule(ctx, "digest/7", mornings, shop.MailerSendCommand{To: "a@example.com"}))
	page, err := bus.Schedules(ctx, "")
	shop.Check(err)
	fmt.Println(page.Schedules[0].Name, "ticks at", page.Schedules[0].NextTick.Format("15:04 MST"))

	shop.Check(bus.FireTimer(ctx, "digest/7"))
	runOneMail(bus)
	// Output:
	// digest/7 ticks at 22:00 UTC
	// mailed a@example.com
}

func ExampleWith() {
	ctx, bus := context.Background(), newBus(async.Config{})
	var mailer shop.Mailer = shop.NewMailerProducer(bus)

	tomorrow := async.With(ctx, async.After(24*time.Hour))
	shop.Check(mailer.Send(tomorrow, "a@example.com"))
	shop.Check(mailer.Send(tomorrow, "b@example.com")) // delayed as well
	shop.Check(mailer.Send(ctx, "c@example.com"))

	runOneMail(bus)
	// Output: mailed c@example.com
}

func ExampleBus_Backlog() {
	ctx, bus := context.Background(), newBus(async.Config{})
	shop.Check(async.Send(ctx, bus, shop.MailerSendCommand{To: "a@example.com"}, async.After(time.Hour)))

	page, err := bus.Backlog().List(ctx, async.BacklogQuery{Command: "shop.Mailer.Send"})
	shop.Check(err)
	fmt.Println(page.Entries[0].State, string(page.Entries[0].Payload))

	_, err = bus.Backlog().RunAt(ctx, async.BacklogQuery{ID: page.Entries[0].ID}, time.Now())
	shop.Check(err)
	runOneMail(bus)
	// Output:
	// queued {"to":"a@example.com"}
	// mailed a@example.com
}

func ExampleTicket_Cancel() {
	ctx, bus := context.Background(), newBus(async.Config{})
	ticket, err := async.Submit(ctx, bus, shop.MailerSendCommand{To: "a@example.com"}, async.After(time.Hour))
	shop.Check(err)
	shop.Check(ticket.Cancel(ctx))

	status, err := ticket.Status(ctx)
	shop.Check(errors.Join(err, bus.Close()))
	fmt.Println(status.State)
	// Output: cancelled
}

func ExampleSnooze() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	bus, open := newBus(async.Config{Workers: 1}), false
	shop.Check(shop.RegisterMailer(bus, shop.MailerFunc(func(ctx context.Context, _ string) error {
		info, _ := async.InfoFrom(ctx)
		fmt.Println("attempt", info.Attempt)
		if !open {
			open = true
			return async.Snooze(10 * time.Millisecond)
		}
		stop()
		return nil
	})))
	shop.Check(errors.Join(shop.NewMailerProducer(bus).Send(ctx, "a@example.com"), bus.Run(ctx)))
	// Output:
	// attempt 1
	// attempt 1
}
