// Package testjobs is the service that the runtime's tests and benchmarks queue.
package testjobs

import (
	"context"
	"errors"
	"fmt"
)

//go:generate go tool asyncgen

// ErrDeclined is a listed error.
var ErrDeclined = errors.New("declined")

// LimitError is a listed error type.
type LimitError struct{ Limit int }

func (e *LimitError) Error() string { return fmt.Sprint("over the limit of ", e.Limit) }

// Jobs has a method for each kind of mark.
type Jobs interface {
	//async:command name=do was=did
	Do(ctx context.Context, n int) error
	//async:command name=thrice attempts=3 timeout=1m errors=ErrDeclined,*LimitError
	Thrice(ctx context.Context, n int) error
	//async:command name=heavy queue=heavy
	Heavy(ctx context.Context, n int) error
	//async:command name=ask errors=ErrDeclined,*LimitError
	Ask(ctx context.Context, n int) (int, error)
	//async:command name=text lenient
	Text(ctx context.Context, n int, text string) error
	//async:command name=note besteffort
	Note(ctx context.Context, n int)
}

// Atomic has the methods that need a store.
type Atomic interface {
	//async:command name=tx.do tx attempts=3 errors=ErrDeclined
	Do(ctx context.Context, n int) error
	//async:command name=tx.ask tx errors=ErrDeclined
	Ask(ctx context.Context, n int) (int, error)
}

// Clock has a timer.
type Clock interface {
	//async:command name=tick was=tock every=1s
	Tick(ctx context.Context) error
}

// Func implements each method of [Jobs], [Atomic] and [Clock] with one function. Ask returns twice its argument.
type Func func(ctx context.Context, n int) error

// Do calls f.
func (f Func) Do(ctx context.Context, n int) error { return f(ctx, n) }

// Thrice calls f.
func (f Func) Thrice(ctx context.Context, n int) error { return f(ctx, n) }

// Heavy calls f.
func (f Func) Heavy(ctx context.Context, n int) error { return f(ctx, n) }

// Ask calls f.
func (f Func) Ask(ctx context.Context, n int) (int, error) { return 2 * n, f(ctx, n) }

// Text calls f.
func (f Func) Text(ctx context.Context, n int, _ string) error { return f(ctx, n) }

// Note calls f.
func (f Func) Note(ctx context.Context, n int) { _ = f(ctx, n) }

// Tick calls f with 0.
func (f Func) Tick(ctx context.Context) error { return f(ctx, 0) }
