// Package shop has the services that the runtime's Examples queue.
package shop

import (
	"context"
	"errors"
	"fmt"
)

//go:generate go tool asyncgen

// Mailer sends mail.
type Mailer interface {
	//async:command attempts=3
	Send(ctx context.Context, to string) error
}

// MailerFunc is a [Mailer].
type MailerFunc func(ctx context.Context, to string) error

// Send calls f.
func (f MailerFunc) Send(ctx context.Context, to string) error { return f(ctx, to) }

// Printer is a [Mailer] that prints.
var Printer = MailerFunc(func(_ context.Context, to string) error {
	_, err := fmt.Println("mailed", to)
	return err
})

// ErrSoldOut is the outcome of asking for too much.
var ErrSoldOut = errors.New("sold out")

// Stock has five items.
type Stock struct{}

// Take returns how many items would be left.
//
//async:command errors=ErrSoldOut
func (Stock) Take(_ context.Context, count int) (int, error) {
	if count > 5 {
		return 0, fmt.Errorf("taking %d: %w", count, ErrSoldOut)
	}
	return 5 - count, nil
}

// Books has the work in the background.
type Books interface {
	//async:command every=1h instances=2 queue=books
	Sweep(ctx context.Context) error
	//async:command tx
	Settle(ctx context.Context) error
}

// BooksFunc is a [Books] whose methods do the same.
type BooksFunc func(ctx context.Context) error

// Sweep calls f.
func (f BooksFunc) Sweep(ctx context.Context) error { return f(ctx) }

// Settle calls f.
func (f BooksFunc) Settle(ctx context.Context) error { return f(ctx) }

// Check ends an example at an error.
func Check(err error) {
	if err != nil {
		panic(err)
	}
}
