package backendtest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

func callsGetTheirOwnAnswers(r *Rig) {
	bus := r.Worker(async.Config{}, func(_ context.Context, n int) error {
		switch n % 10 {
		case 1:
			return fmt.Errorf("card %d: %w", n, &testjobs.LimitError{Limit: n})
		case 2:
			return fmt.Errorf("disk %d is full", n)
		}
		return nil
	})
	jobs := r.Producer()
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	var wg sync.WaitGroup
	for n := range 1000 {
		wg.Go(func() {
			got, err := jobs.Ask(ctx, n)
			ok := err == nil
			switch n % 10 {
			case 1:
				limit, _ := errors.AsType[*testjobs.LimitError](err)
				ok = limit != nil && limit.Limit == n && err.Error() == fmt.Sprintf("card %d: over the limit of %[1]d",
					n)
			case 2:
				remote, _ := errors.AsType[*async.RemoteError](err)
				ok = remote != nil && remote.Text == fmt.Sprintf("disk %d is full", n)
			}
			if !ok || got != 2*n {
				r.Errorf("Ask(%d) = %d, %v", n, got, err)
			}
		})
	}
	wg.Wait()
	r.AwaitDead(bus, 0)
}

func aCallIsNotStartedLate(r *Rig) {
	jobs := r.Producer()
	// The first call may run out of time before anything is sent.
	r.Eventually("a call is sent", func() bool {
		ctx, cancel := context.WithTimeout(r.Context(), 200*time.Millisecond)
		defer cancel()
		_, err := jobs.Ask(ctx, 1)
		if !errors.Is(err, context.DeadlineExceeded) {
			r.Fatalf("got %v", err)
		}
		return errors.Is(err, async.ErrMayRun)
	})
	record, tries := Record(nil)
	r.Worker(async.Config{Workers: 1}, record)
	if got, err := jobs.Ask(r.Context(), 2); got != 4 || err != nil || Receive(r, tries).N != 2 {
		r.Errorf("got %d, %v, or the expired call ran", got, err)
	}
}
