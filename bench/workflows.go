package bench

import (
	"context"
	"strconv"
	"time"

	"github.com/asyncgen/asyncgen/runtime/async"
)

// Flows has the workflows.
type Flows interface {
	//async:command workflow
	Steps(ctx context.Context, n int, text string) error
	//async:command workflow
	Calls(ctx context.Context, n, calls int, text string) error
	//async:command workflow
	Waits(ctx context.Context, n int) error
}

// Signals has what Waits awaits.
type Signals interface {
	//async:command signal=n
	Go(ctx context.Context, n int) error
}

// flows tells which workflow has come to its end.
type flows struct {
	work  Work
	ended method
}

func (f flows) Steps(ctx context.Context, n int, text string) error {
	for range 3 {
		if _, err := async.Step(ctx, "step", func(context.Context) (int, error) { return n, nil }); err != nil {
			return err
		}
	}
	return f.ended.Do(ctx, n, text)
}

func (f flows) Calls(ctx context.Context, n, calls int, text string) error {
	for range calls {
		if _, err := f.work.Ask(ctx, n, ""); err != nil {
			return err
		}
	}
	return f.ended.Do(ctx, n, text)
}

func (f flows) Waits(ctx context.Context, n int) error {
	if _, err := async.Await[SignalsGoCommand](ctx, strconv.Itoa(n), 24*time.Hour); err != nil {
		return err
	}
	return f.ended.Do(ctx, n, "")
}
