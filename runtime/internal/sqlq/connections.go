package sqlq

import (
	"context"
	"sync"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// use is the kind of work that wants a connection, beside the committers and the renewal of leases.
type use int

const (
	// urgent work is short, and takes any connection.
	urgent use = iota
	// brief work is short too. It first waits a moment for other such work, so that an idle process has one connection.
	brief
	// slow work may take seconds. It always leaves a connection, so it cannot starve the renewal of leases.
	slow
	// background work is like brief work, but may turn out slow.
	background
)

// Brief work waits for other such work so many times as long as that usually takes, within these bounds.
const (
	turnFactor               = 4
	minTurnWait, maxTurnWait = 20 * time.Millisecond, 250 * time.Millisecond
)

// connections shares out those of the engine. Each channel has a token for each one that is in use.
type connections struct {
	life            context.Context
	all, slow, turn chan struct{}

	mu sync.Mutex
	// usual is the longest time that brief work has lately taken, which is longer with a server that is far or busy.
	usual time.Duration
}

func newConnections(life context.Context, n int) *connections {
	return &connections{
		life: life,
		all:  make(chan struct{}, n),
		slow: make(chan struct{}, n-1),
		turn: make(chan struct{}, 1),
	}
}

// bounded returns the context of one call to the database, which has a deadline whether or not its caller has.
func bounded(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, timeout, ErrSilent)
}

// run calls fn, which may take one connection.
func (c *connections) run(ctx context.Context, u use, timeout time.Duration, fn func(context.Context) error) error {
	if err := context.Cause(c.life); err != nil {
		return err
	}
	ctx, cancel := driver.Either(ctx, c.life)
	defer cancel()
	needed := []chan struct{}{c.slow, c.all}
	if u == urgent || u == brief {
		needed = needed[1:]
	}
	if (u == brief || u == background) && c.awaitTurn(ctx) {
		// Work that turns out slow is not worth waiting for.
		leave := sync.OnceFunc(func() { <-c.turn })
		defer leave()
		defer time.AfterFunc(c.turnWait(), leave).Stop()
	}
	for _, tokens := range needed {
		select {
		case tokens <- struct{}{}:
			defer func() { <-tokens }()
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	ctx, cancel = bounded(ctx, timeout)
	defer cancel()
	began := time.Now()
	err := fn(ctx)
	if u == brief {
		c.noteDuration(time.Since(began))
	}
	return err
}

func (c *connections) noteDuration(took time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.usual = max(min(took, maxTurnWait/turnFactor), c.usual-c.usual/8)
}

func (c *connections) turnWait() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return max(turnFactor*c.usual, minTurnWait)
}

func (c *connections) awaitTurn(ctx context.Context) bool {
	select {
	case c.turn <- struct{}{}:
		return true
	case <-time.After(c.turnWait()):
	case <-ctx.Done():
	}
	return false
}

// awaitAll waits, after the engine's life has ended, for the statements that this has interrupted. SQLite
// folds its log into the file only as the last connection closes, which one that is in use would put off.
func (c *connections) awaitAll() {
	timeout := time.After(closeGrace)
	for range cap(c.all) {
		select {
		case c.all <- struct{}{}:
		case <-timeout:
			return
		}
	}
}
