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

// Customers is its part that has an index.
type Customers interface {
	//async:command index=customer
	Indexed(ctx context.Context, customer, n int, text string) error
}

// Search is its part that is gathered.
type Search interface {
	//async:command gather=500/1s
	Index(ctx context.Context, tenant int, docs ...Doc) error
}

// Doc is one element.
type Doc struct {
	N    int
	Text string
}

// method implements each, by telling which command ran.
type method func(n int)

func (m method) Do(_ context.Context, n int, _ string) error {
	m(n)
	return nil
}

func (m method) Ask(_ context.Context, n int, _ string) (int, error) {
	m(n)
	return n, nil
}

// Accounts is its part under flow control.
type Accounts interface {
	//async:command order=key
	Ordered(ctx context.Context, key, n int, text string) error
	//async:command limit=2/key
	Limited(ctx context.Context, key, n int, text string) error
	//async:command rate=100/s
	Rated(ctx context.Context, n int, text string) error
}

func (m method) Ordered(ctx context.Context, _, n int, text string) error { return m.Do(ctx, n, text) }
func (m method) Indexed(ctx context.Context, _, n int, text string) error { return m.Do(ctx, n, text) }
func (m method) Limited(ctx context.Context, _, n int, text string) error { return m.Do(ctx, n, text) }
func (m method) Rated(ctx context.Context, n int, text string) error      { return m.Do(ctx, n, text) }
