package sqlite

import (
	"context"
	"fmt"
	"time"

	lib "modernc.org/sqlite/lib"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

const (
	// knock is how often a lock that another process holds is tried. SQLite's own
	// waiting backs off to 100 ms, and would seldom find the gaps of a busy writer.
	knock = time.Millisecond
	// A process that has written for a stint with no gap leaves one, so that others get their turn.
	stint = 100 * time.Millisecond
	gap   = 3 * time.Millisecond
)

// gate gives SQLite's single write lock to this process's writers in the order that they came.
type gate struct {
	token chan struct{}
	// rested is the end of the last gap, and left when the lock was last freed. The token guards both.
	rested, left time.Time
}

// enter waits for its turn, and then calls lock until that is not busy. After nil, the caller must leave.
func (g *gate) enter(ctx context.Context, lock func() error) error {
	select {
	case g.token <- struct{}{}:
	case <-ctx.Done():
		return fmt.Errorf("another transaction holds the write lock: %w", ctx.Err())
	}
	if idle := time.Since(g.left); idle >= gap || time.Since(g.rested) >= stint {
		time.Sleep(gap - idle)
		g.rested = time.Now()
	}
	err := whileBusy(ctx, lock)
	if err != nil {
		<-g.token
	}
	return err
}

func (g *gate) leave() {
	g.left = time.Now()
	<-g.token
}

func whileBusy(ctx context.Context, try func() error) error {
	for {
		err := try()
		if code(err) != lib.SQLITE_BUSY {
			return err
		}
		if !driver.Sleep(knock, ctx.Done()) {
			return fmt.Errorf("another connection holds the write lock: %w", ctx.Err())
		}
	}
}
