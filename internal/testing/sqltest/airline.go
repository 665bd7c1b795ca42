package sqltest

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// ErrFlightFull is the outcome for a customer who comes too late.
var ErrFlightFull = errors.New("the flight is full")

// Airline sells the seats of one flight.
type Airline interface {
	//async:command tx errors=ErrFlightFull
	Reserve(ctx context.Context, customer int) (seat int, err error)
}

// Desk implements [Airline].
type Desk struct{ DB Database }

// Reserve takes the next free seat.
func (d Desk) Reserve(ctx context.Context, customer int) (int, error) {
	if err := d.DB.Exec(ctx, `UPDATE flight SET sold = sold + 1`); err != nil {
		return 0, err
	}
	sold, err := d.DB.Ints(ctx, `SELECT sold FROM flight WHERE sold <= seats`)
	if err != nil {
		return 0, err
	}
	// Long enough for a kill to land inside the transaction.
	time.Sleep(5 * time.Millisecond)
	if len(sold) == 0 {
		return 0, fmt.Errorf("customer %d: %w", customer, ErrFlightFull)
	}
	return sold[0][0], nil
}
