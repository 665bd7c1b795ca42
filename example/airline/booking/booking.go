// Package booking sells seats.
package booking

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/asyncgen/asyncgen/example/airline/records"
)

//go:generate go tool asyncgen

// The outcomes that callers act on.
var (
	ErrFlightFull = errors.New("the flight is full")
	ErrNoFlight   = errors.New("there is no such flight")
	ErrNoOrder    = errors.New("there is no such order")
)

// Reservation is a seat, and the order that has to be paid for it.
type Reservation struct {
	Order string `json:"order"`
	Seat  int    `json:"seat"`
}

// Desk has one queued method. The others stay plain calls.
type Desk interface {
	// Reserve takes the next free seat. Those who ask first get a flight's seats first.
	//
	//async:command tx order=flight ondead=skip errors=ErrFlightFull,ErrNoFlight
	Reserve(ctx context.Context, flight, email string) (Reservation, error)

	// Seats reports of each seat whether it is taken.
	Seats(ctx context.Context, flight string) ([]bool, error)
	// Pay marks an order as paid.
	Pay(ctx context.Context, order string) error
	// State says how far an order has come.
	State(ctx context.Context, order string) (string, error)
}

// New returns the real desk.
func New(db records.DB) Desk { return desk{db} }

type desk struct{ db records.DB }

func (d desk) Reserve(ctx context.Context, flight, email string) (Reservation, error) {
	// An error undoes this, since the method is marked tx.
	if err := d.db.Exec(ctx, `UPDATE flights SET sold = sold + 1 WHERE id = $1`, flight); err != nil {
		return Reservation{}, err
	}
	seats, err := records.Column[int](ctx, d.db, `SELECT sold FROM flights WHERE id = $1 AND sold <= seats`, flight)
	if err != nil {
		return Reservation{}, err
	}
	if len(seats) == 0 {
		if _, err := d.Seats(ctx, flight); err != nil {
			return Reservation{}, err
		}
		return Reservation{}, fmt.Errorf("%s: %w", flight, ErrFlightFull)
	}
	r := Reservation{Order: rand.Text(), Seat: seats[0]}
	return r, d.db.Exec(ctx, `INSERT INTO orders (id, flight, seat, email, state) VALUES ($1, $2, $3, $4, 'reserved')`,
		r.Order, flight, r.Seat, email)
}

func (d desk) Seats(ctx context.Context, flight string) (taken []bool, err error) {
	err = d.db(ctx, `SELECT seats, sold FROM flights WHERE id = $1`, []any{flight}, func(row records.Scanner) error {
		var seats, sold int
		err := row.Scan(&seats, &sold)
		for seat := range seats {
			taken = append(taken, seat < sold)
		}
		return err
	})
	if err == nil && taken == nil {
		err = ErrNoFlight
	}
	return taken, err
}

func (d desk) Pay(ctx context.Context, order string) error {
	if _, err := d.State(ctx, order); err != nil {
		return err
	}
	return d.db.Exec(ctx, `UPDATE orders SET state = 'paid' WHERE id = $1 AND state = 'reserved'`, order)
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
