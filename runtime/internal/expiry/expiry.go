// Package expiry ends the commands that have not started in time.
//
// A worker never starts an expired command, but a pause, a sequence, a limit or a rate may keep the command from any
// worker for long. So a sweep marks such rows as [driver.Expired] in the store, and a worker then reports each end.
package expiry

import (
	"context"
	"math"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

const (
	// sweepEvery is the time between two sweeps, and minRest that when workers are meeting such commands.
	sweepEvery, minRest = 5 * time.Second, 100 * time.Millisecond
	// sweepSize bounds the rows of one call to the store.
	sweepSize = 5000
)

// Sweeper sweeps a whole store, since each row has its own time.
type Sweeper struct {
	store   driver.Store
	now     func() time.Time
	hurried chan struct{}
}

// NewSweeper returns a sweeper. Run must follow.
func NewSweeper(store driver.Store, now func() time.Time) *Sweeper {
	return &Sweeper{store: store, now: now, hurried: make(chan struct{}, 1)}
}

// Hurry says that a worker has met a command which has expired, so that there may be more.
func (s *Sweeper) Hurry() {
	select {
	case s.hurried <- struct{}{}:
	default:
	}
}

// Run sweeps until ctx ends.
func (s *Sweeper) Run(ctx context.Context) {
	for driver.Sleep(minRest, ctx.Done()) {
		select {
		case <-time.After(sweepEvery - minRest):
		case <-s.hurried:
		case <-ctx.Done():
			return
		}
		// The store logs any outage, and the next sweep finds the same rows.
		_ = s.sweep(ctx)
	}
}

// Chore is in place of Run, for a test that moves the clock.
func (s *Sweeper) Chore() driver.Chore {
	return driver.Chore{Ticks: true, Do: func(ctx context.Context) (next time.Time, err error) {
		if err := s.sweep(ctx); err != nil {
			return next, err
		}
		first, err := s.store.List(ctx, driver.Filter{OverdueBy: math.MaxInt64, Waiting: true}, "", 1)
		if len(first) > 0 && first[0].Expires > s.now().UnixMicro() {
			next = time.UnixMicro(first[0].Expires)
		}
		return next, err
	}}
}

func (s *Sweeper) sweep(ctx context.Context) error {
	for {
		n, err := s.store.Cancel(ctx, driver.Filter{OverdueBy: s.now().UnixMicro(), Waiting: true, UpTo: sweepSize})
		if err != nil || n < sweepSize {
			return err
		}
	}
}
