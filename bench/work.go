// Package bench measures asyncgen beside its peers, on private servers. Run it with make bench.
package bench

import "context"

//go:generate go tool asyncgen

// Work is the service that every benchmark calls.
type Work interface {
	//async:command
	Do(ctx context.Context, n int, text string) error
	//async:command
	Ask(ctx context.Context, n int, text string) (int, error)
}

// Ledger is its part that needs a store.
type Ledger interface {
	//async:command tx
	Do(ctx context.Context, n int, text string) error
}

// method implements both, by telling which command ran.
type method func(n int)

func (m method) Do(_ context.Context, n int, _ string) error {
	m(n)
	return nil
}

func (m method) Ask(_ context.Context, n int, _ string) (int, error) {
	m(n)
	return n, nil
}
