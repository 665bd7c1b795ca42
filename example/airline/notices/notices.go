// Package notices decides what the airline writes to its customers unasked.
package notices

import (
	"context"
	"fmt"

	"github.com/asyncgen/asyncgen/example/airline/mail"
	"github.com/asyncgen/asyncgen/example/airline/records"
	"github.com/asyncgen/asyncgen/runtime/async"
)

//go:generate go tool asyncgen

// Marketing gets the reports.
const Marketing = "marketing@example.com"

// Office has no interface, so its marks are on its own methods.
type Office struct {
	DB     records.DB
	Mailer mail.Mailer
	Bus    *async.Bus
}

// Remind asks for an order's confirmation. It is sent with a delay, and its key lets a confirmation withdraw it.
//
//async:command unique=order
func (o Office) Remind(ctx context.Context, order string) error {
	return o.mailEach(ctx, "Please confirm your seat", `SELECT email FROM orders WHERE id = $1 AND state = 'held'`,
		order)
}

// Delay tells a flight's passengers of its delay, once the estimate has stopped changing.
//
//async:command tx debounce=1s/flight
func (o Office) Delay(ctx context.Context, flight string, minutes int) error {
	return o.mailEach(ctx, fmt.Sprintf("%s leaves %d minutes late", flight, minutes),
		`SELECT email FROM orders WHERE flight = $1`, flight)
}

// Offer stands for a call to a provider of bulk mail, which has a quota.
//
//async:command rate=20/s priority=low attempts=1
func (Office) Offer(_ context.Context, to string) error { return mail.Check(to) }

// Report follows a batch of offers.
//
//async:command
func (o Office) Report(ctx context.Context, campaign string) error {
	info, _ := async.InfoFrom(ctx)
	progress, err := o.Bus.BatchProgress(ctx, info.Batch)
	if err != nil {
		return err
	}
	return o.Mailer.Send(ctx, Marketing,
		fmt.Sprintf("%s reached %d of %d", campaign, progress.Succeeded, progress.Total))
}

func (o Office) mailEach(ctx context.Context, text, query, arg string) error {
	addresses, err := records.Column[string](ctx, o.DB, query, arg)
	for i := 0; err == nil && i < len(addresses); i++ {
		err = o.Mailer.Send(ctx, addresses[i], text)
	}
	return err
}
