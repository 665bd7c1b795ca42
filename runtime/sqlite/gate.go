package sqlite

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

const (
	// knock is how often a lock that another process holds is tried. SQLite's own
	// waiting backs off to 100 ms, and would seldom find the gaps of a busy writer.
	knock = time.Millisecond
	// A process that has written for a stint with no gap leaves one, so that others get their turn.
	stint = 100 * time.Millisecond
	gap   = 3 * time.Millisecond
	// A transaction of this process that has had the lock for longer than maxOccupied is stuck, and not busy.
	maxOccupied = time.Minute
)

// gate gives SQLite's single write lock to this process's writers in the order that they came.
type gate struct {
	token chan struct{}
	// rested is the end of the last gap, and left when the lock was last freed. The token guards both.
	rested, left time.Time
	// locked is when the token's holder got the lock, or nil while it waits for another process.
	locked atomic.Pointer[time.Time]
}

// enter waits for its turn, and then calls lock until that is not busy. After nil, the caller must leave.
func (g *gate) enter(ctx context.Context, lock func() error) error {
	select {
	case g.token <- struct{}{}:
	case <-ctx.Done():
		return fmt.Errorf("%w: %w", g.obstacle(), ctx.Err())
	}
	if idle := time.Since(g.left); idle >= gap || time.Since(g.rested) >= stint {
		time.Sleep(gap - idle)
		g.rested = time.Now()
	}
	if err := whileBusy(ctx, lock); err != nil {
		<-g.token
		return err
	}
	g.locked.Store(new(time.Now()))
	return nil
}

var errLockedOut = errors.New("another connection holds the write lock")

func (g *gate) obstacle() error {
	switch since := g.locked.Load(); {
	case since == nil:
		return errLockedOut
	case time.Since(*since) > maxOccupied:
		return fmt.Errorf("a transaction of this process has held the write lock for %v",
			time.Since(*since).Round(time.Second))
	}
	return sqlq.ErrOccupied
}

func (g *gate) leave() {
	g.locked.Store(nil)
	g.left = time.Now()
	<-g.token
}

func whileBusy(ctx context.Context, try func() error) error {
	for {
		err := try()
		if !isBusy(err) {
			return err
		}
		if !driver.Sleep(knock, ctx.Done()) {
			return fmt.Errorf("%w: %w", errLockedOut, ctx.Err())
		}
	}
}
