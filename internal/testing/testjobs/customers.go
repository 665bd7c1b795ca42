package testjobs

import (
	"context"
	"fmt"
)

// NoteError is a listed error type whose text leaves out its field.
type NoteError struct{ Note string }

func (*NoteError) Error() string { return "the note is refused" }

// Customers has the methods whose marks are about the history.
type Customers interface {
	//async:command name=mail index=customer attempts=3 errors=*NoteError
	Mail(ctx context.Context, customer, note string, n int) error

	//async:command name=bill index=customer,invoice:n keep=90d queue=heavy errors=*NoteError
	Bill(ctx context.Context, customer, note string, n int) (string, error)

	//async:command name=book index=customer order=note attempts=3
	Book(ctx context.Context, customer, note string, n int) error

	//async:command name=pay index=customer tx errors=*NoteError
	Pay(ctx context.Context, customer, note string, n int) (string, error)

	//async:command name=greet keep=0
	Greet(ctx context.Context, customer, note string, n int) error
}

// Personal implements each method of [Customers] with one function. Those with a result return their arguments.
type Personal func(ctx context.Context, customer, note string, n int) error

// Mail calls f.
func (f Personal) Mail(ctx context.Context, customer, note string, n int) error {
	return f(ctx, customer, note, n)
}

// Bill calls f.
func (f Personal) Bill(ctx context.Context, customer, note string, n int) (string, error) {
	return fmt.Sprint(customer, " ", note, " ", n), f(ctx, customer, note, n)
}

// Book calls f.
func (f Personal) Book(ctx context.Context, customer, note string, n int) error {
	return f(ctx, customer, note, n)
}

// Pay calls f.
func (f Personal) Pay(ctx context.Context, customer, note string, n int) (string, error) {
	return f.Bill(ctx, customer, note, n)
}

// Greet calls f.
func (f Personal) Greet(ctx context.Context, customer, note string, n int) error {
	return f(ctx, customer, note, n)
}
