package svc

import (
	"context"
	"errors"
	"fmt"
)

var ErrFull = errors.New("flight is full")

type SeatError struct{ Seat string }

func (e *SeatError) Error() string { return "seat " + e.Seat + " is taken" }

type Code int

func (c Code) Error() string { return fmt.Sprint("code ", int(c)) }

type Desk interface {
	// Book takes a seat.
	//
	// It may be refused.
	//
	//async:command errors=ErrFull,*SeatError,Code,database/sql.ErrNoRows
	Book(ctx context.Context, seat string) (string, error)

	//async:command name=desk.notify was=desk.mail,desk.post keys=recipient:to attempts=3 timeout=1h30m queue=slow lenient // why not
	Notify(ctx context.Context, recipient string) error

	//async:command backoff=500ms,30s,30s,1h
	Remind(ctx context.Context) error

	//async:command wait
	Flush(context.Context) error

	//async:command besteffort
	Count(name string, by int)

	//async:command tx
	Settle(ctx context.Context, amount int) error

	//async:command every=90s instances=3
	Sweep(ctx context.Context) error

	//async:command cron="30 6 * * MON-FRI" zone=Europe/Berlin
	Report() error
}
