package svc

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"testing"

	"app/harness"
	"github.com/asyncgen/asyncgen/runtime/async"
)

type impl struct {
	*harness.Recorder
	fail error
}

func (r impl) Book(_ context.Context, seat string) (string, error) {
	r.Got(seat)
	return harness.Result[string](r.Recorder), r.fail
}
func (r impl) Notify(_ context.Context, to string) error { return r.Got(to) }
func (r impl) Remind(context.Context) error              { return r.Got() }
func (r impl) Flush(context.Context) error               { return r.Got() }
func (r impl) Count(name string, by int)                 { r.Got(name, by) }
func (r impl) Settle(_ context.Context, n int) error     { return r.Got(n) }
func (r impl) Sweep(context.Context) error               { return r.Got() }
func (r impl) Report() error                             { return r.Got() }

func TestCalls(t *testing.T) {
	harness.Run(t, func(bus *async.Bus, r *harness.Recorder) (any, error) {
		return NewDeskProducer(bus), RegisterDesk(bus, impl{Recorder: r})
	})
}

type failing struct{ impl }

func (failing) Book(context.Context, string) (string, error) {
	return "", fmt.Errorf("booking: %w", errors.Join(ErrFull, &SeatError{"1A"}, Code(7), sql.ErrNoRows))
}

func TestListedErrors(t *testing.T) {
	q := harness.Queue(t)
	if err := RegisterDesk(q.Bus, failing{}); err != nil {
		t.Fatal(err)
	}
	_, err := NewDeskProducer(q.Bus).Book(t.Context(), "1A")
	seat, _ := errors.AsType[*SeatError](err)
	code, _ := errors.AsType[Code](err)
	if !errors.Is(err, ErrFull) || !errors.Is(err, sql.ErrNoRows) || seat == nil || seat.Seat != "1A" || code != 7 {
		t.Fatalf("got %#v", err)
	}
}
