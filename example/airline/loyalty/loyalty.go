// Package loyalty keeps the miles of frequent flyers.
package loyalty

import (
	"context"
	"fmt"

	"github.com/asyncgen/asyncgen/example/airline/records"
	"github.com/asyncgen/asyncgen/runtime/async"
)

//go:generate go tool asyncgen

// Miles runs each member's commands one at a time and in order, so that nobody spends miles before earning them.
type Miles interface {
	// Book adds the miles of a flight, or with a negative number spends them on one.
	//
	//async:command tx order=member
	Book(ctx context.Context, member, flight string, miles int) error

	// Balance answers after all that was booked before it.
	//
	//async:command order=member
	Balance(ctx context.Context, member string) (int, error)
}

// New returns the real accounts.
func New(db records.DB) Miles { return accounts{db} }

type accounts struct{ db records.DB }

func (a accounts) Book(ctx context.Context, member, flight string, miles int) error {
	flights, err := records.Column[string](ctx, a.db, `SELECT id FROM flights WHERE id = $1`, flight)
	if err != nil {
		return err
	}
	if len(flights) == 0 {
		// Somebody has to look at this. Until then, the member's later commands wait.
		return async.Permanent(fmt.Errorf("the flight %s is not in the timetable", flight))
	}
	return a.db.Exec(ctx, `INSERT INTO miles (flyer, flight, miles) VALUES ($1, $2, $3)`, member, flight, miles)
}

func (a accounts) Balance(ctx context.Context, member string) (sum int, err error) {
	entries, err := records.Column[int](ctx, a.db, `SELECT miles FROM miles WHERE flyer = $1`, member)
	for _, miles := range entries {
		sum += miles
	}
	return sum, err
}
