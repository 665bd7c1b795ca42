// Package booking sells seats.
package booking

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/asyncgen/asyncgen/example/airline/records"
)

//go:generate go tool asyncgen

// The outcomes that callers act on.
var (
	ErrFlightFull = errors.New("the flight is full")
	ErrNoFlight   = errors.New("there is no such flight")
	ErrNoOrder    = errors.New("there is no such order")
)

// Desk has three queued methods. The others stay plain calls.
type Desk interface {
	// Hold takes the first free seat. A flight's calls run one at a time, so no two see the same one.
	//
	//async:command tx order=flight errors=ErrFlightFull,ErrNoFlight
	Hold(ctx context.Context, order, flight, email string) (seat int, err error)
	// Release frees a seat that is held.
	//
	//async:command tx wait
	Release(ctx context.Context, order string) error
	// Sell marks an order as paid.
	//
	//async:command tx wait
	Sell(ctx context.Context, order string) error

	// Seats reports of each seat whether it is taken.
	Seats(ctx context.Context, flight string) ([]bool, error)
	// State says how far an order has come.
	State(ctx context.Context, order string) (string, error)
}

// New returns the real desk.
func New(db records.DB) Desk { return desk{db} }

type desk struct{ db records.DB }

func (d desk) Hold(ctx context.Context, order, flight, email string) (int, error) {
	taken, err := d.Seats(ctx, flight)
	if err != nil {
		return 0, err
	}
	seat := slices.Index(taken, false) + 1
	if seat == 0 {
		return 0, fmt.Errorf("%s: %w", flight, ErrFlightFull)
	}
	return seat, d.db.Exec(ctx, `INSERT INTO orders (id, flight, seat, email, state) VALUES ($1, $2, $3, $4, 'held')`,
		order, flight, seat, email)
}

func (d desk) Release(ctx context.Context, order string) error {
	return d.db.Exec(ctx, `DELETE FROM orders WHERE id = $1 AND state = 'held'`, order)
}

func (d desk) Sell(ctx context.Context, order string) error {
	return d.db.Exec(ctx, `UPDATE orders SET state = 'paid' WHERE id = $1 AND state = 'held'`, order)
}

func (d desk) Seats(ctx context.Context, flight string) ([]bool, error) {
	sizes, err := records.Column[int](ctx, d.db, `SELECT seats FROM flights WHERE id = $1`, flight)
	if err != nil || len(sizes) == 0 {
		return nil, cmp.Or(err, ErrNoFlight)
	}
	taken := make([]bool, sizes[0])
	seats, err := records.Column[int](ctx, d.db, `SELECT seat FROM orders WHERE flight = $1`, flight)
	for _, seat := range seats {
		taken[seat-1] = true
	}
	return taken, err
}

func (d desk) State(ctx context.Context, order string) (string, error) {
	states, err := records.Column[string](ctx, d.db, `SELECT state FROM orders WHERE id = $1`, order)
	switch {
	case err != nil:
		return "", err
	case len(states) == 0:
		return "", ErrNoOrder
	}
	return states[0], nil
}
