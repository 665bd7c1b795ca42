package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"time"

	"github.com/asyncgen/asyncgen/example/airline/agencies"
	"github.com/asyncgen/asyncgen/example/airline/billing"
	"github.com/asyncgen/asyncgen/example/airline/booking"
	"github.com/asyncgen/asyncgen/example/airline/cards"
	"github.com/asyncgen/asyncgen/example/airline/loyalty"
	"github.com/asyncgen/asyncgen/example/airline/mail"
	"github.com/asyncgen/asyncgen/example/airline/notices"
	"github.com/asyncgen/asyncgen/example/airline/records"
	"github.com/asyncgen/asyncgen/example/airline/reservations"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// airline is the wired service. It is the same in each role; only a worker starts the bus.
type airline struct {
	bus      *async.Bus
	db       records.DB
	desk     booking.Desk
	mailer   mail.Mailer
	gateway  *mail.Gateway
	miles    loyalty.Miles
	notices  *notices.OfficeCommands
	customer reservations.Customer
}

func wire(
	ctx context.Context, backend async.Backend, store async.Store, events *log.Logger, failures *slog.Logger,
) (*airline, error) {
	db, err := openTables(ctx, store)
	if err != nil {
		return nil, err
	}
	bus, err := async.New(backend, async.Config{
		Queue:  "airline",
		Store:  store,
		Queues: map[string]async.QueueConfig{"invoices": {Workers: 2}},
		Logger: failures,
		// Far shorter than the default, so that the retries can be watched.
		Backoff: func(attempt int) time.Duration { return time.Duration(attempt) * 200 * time.Millisecond },
	})
	if err != nil {
		return nil, err
	}
	desk := booking.New(db)
	a := &airline{
		bus: bus, db: db, desk: booking.NewDeskProducer(bus, desk), mailer: mail.NewMailerProducer(bus),
		gateway:  &mail.Gateway{Log: events},
		miles:    loyalty.NewMilesProducer(bus),
		notices:  notices.NewOfficeCommands(bus),
		customer: reservations.NewCustomerProducer(bus),
	}
	if err := errors.Join(
		booking.RegisterDesk(bus, desk),
		cards.RegisterTerminal(bus, cards.Provider{Log: events}),
		reservations.RegisterAgent(bus, reservations.Office{
			Desk: a.desk, Cards: cards.NewTerminalProducer(bus), Mailer: a.mailer, Notices: a.notices,
		}),
		reservations.RegisterCustomer(bus),
		billing.RegisterOffice(bus, billing.New(db, billing.NewOfficeProducer(bus), a.mailer)),
		mail.RegisterMailer(bus, a.gateway),
		loyalty.RegisterMiles(bus, loyalty.New(db)),
		notices.RegisterOffice(bus, notices.Office{DB: db, Mailer: a.mailer, Bus: bus}),
		agencies.RegisterStatements(bus, agencies.Slow{}),
		async.OnOutcome(bus, a.tellCustomer),
	); err != nil {
		return nil, errors.Join(err, bus.Close())
	}
	return a, nil
}

func (a *airline) tellCustomer(ctx context.Context, cmd reservations.AgentReserveCommand, s async.Status[int]) error {
	text := "Sorry, we could not book " + cmd.Flight
	switch {
	case s.Err == nil:
		text = fmt.Sprintf("You have seat %d on %s", s.Result, cmd.Flight)
	case s.State == async.StateCancelled || errors.Is(s.Err, reservations.ErrNotConfirmed):
		text = "Your reservation on " + cmd.Flight + " has been undone"
	case errors.Is(s.Err, booking.ErrFlightFull):
		text = "Sorry, " + cmd.Flight + " is full"
	}
	return a.mailer.Send(ctx, cmd.Email, text)
}
