// Package reservations has the airline's workflow: hold a seat, charge for it, and await the customer's confirmation.
package reservations

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/asyncgen/asyncgen/example/airline/booking"
	"github.com/asyncgen/asyncgen/example/airline/cards"
	"github.com/asyncgen/asyncgen/example/airline/mail"
	"github.com/asyncgen/asyncgen/example/airline/notices"
	"github.com/asyncgen/asyncgen/runtime/async"
)

//go:generate go tool asyncgen

const (
	fare        = 99_00
	confirmTime = 24 * time.Hour
)

// ErrNotConfirmed is the outcome of a reservation whose customer has not confirmed it in time.
var ErrNotConfirmed = errors.New("the reservation was not confirmed")

// Agent has the workflow.
type Agent interface {
	// Reserve returns the seat that the customer has confirmed. Otherwise it undoes what it has done.
	//
	//async:command workflow index=order,email errors=ErrNotConfirmed,booking.ErrFlightFull,booking.ErrNoFlight
	Reserve(ctx context.Context, order, flight, email string) (seat int, err error)
}

// Customer has the signal that it awaits.
type Customer interface {
	//async:command signal=order
	Confirm(ctx context.Context, order string) error
}

// Office is the real agent. Its fields are producers, so each of their calls is a step.
type Office struct {
	Desk    booking.Desk
	Cards   cards.Terminal
	Mailer  mail.Mailer
	Notices *notices.OfficeCommands
}

// Reserve runs again from the top after each wait, and each call that it has made returns its recorded answer.
func (o Office) Reserve(ctx context.Context, order, flight, email string) (int, error) {
	seat, err := o.Desk.Hold(ctx, order, flight, email)
	if err != nil {
		return 0, err
	}
	// What is to be undone is undone also when the reservation has been cancelled.
	undo := context.WithoutCancel(ctx)
	receipt, err := o.Cards.Charge(ctx, order, fare)
	if err != nil {
		return 0, errors.Join(err, o.Desk.Release(undo, order))
	}
	if err := o.confirm(ctx, order, email, seat); err != nil {
		// The refund comes last, so that a replay makes it again if it has failed.
		return 0, errors.Join(err, o.Desk.Release(undo, order), o.Cards.Refund(undo, receipt))
	}
	return seat, nil
}

func (o Office) confirm(ctx context.Context, order, email string, seat int) error {
	if err := o.Mailer.Send(ctx, email, fmt.Sprintf("Please confirm seat %d", seat)); err != nil {
		return err
	}
	if err := o.Notices.Remind(async.With(ctx, async.After(confirmTime/2)), order); err != nil {
		return err
	}
	_, err := async.Await[CustomerConfirmCommand](ctx, order, confirmTime)
	switch {
	case errors.Is(err, async.ErrNoSignal):
		return ErrNotConfirmed
	case err != nil:
		return err
	}
	return o.Desk.Sell(ctx, order)
}
