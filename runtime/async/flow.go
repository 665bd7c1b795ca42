package async

import (
	"context"
	"fmt"

	"github.com/asyncgen/asyncgen/runtime/internal/backlog"
	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// PriorityLevel says whether a command goes before or after the other commands of its queue.
type PriorityLevel int

// The levels. Each one that has commands waiting gets at least one start in 16.
const (
	PriorityLow PriorityLevel = iota - 1
	PriorityNormal
	PriorityHigh
)

// Priority gives one call a level, in place of its mark's. It never changes the order
// of a sequence. Any level but PriorityNormal needs a store, and keeps the call from running inline.
func Priority(p PriorityLevel) Option {
	return func(o *options) { o.priority = new(wire.Normal - wire.Level(p)) }
}

// LimitConfig changes the numbers that a mark has. A zero field keeps what the mark says.
// Give all of a service's workers the same.
type LimitConfig struct {
	// Limit replaces the number of limit=.
	Limit int
	// Rate replaces that of rate=, in tries a second, and Burst that of burst=.
	Rate  float64
	Burst int
}

// Withdraw cancels the waiting commands that have cmd's unique or debounce key, and the context's
// values, and returns how many. One that is running goes on. It joins the context's transaction.
func Withdraw[R any](ctx context.Context, bus *Bus, cmd Command[R]) (n int, err error) {
	if command.IsNil(cmd) {
		return 0, errNilCommand
	}
	r := requestOf(ctx, bus, cmd, nil)
	err = bus.withBacklog(driver.ToWrite(ctx), fmt.Sprint("withdraw ", r.Spec.Name), nil,
		func(ctx context.Context, l backlog.Backlog) error {
			twins, err := bus.service.sender.TwinsOf(ctx, r)
			if err == nil {
				n, err = l.Withdraw(ctx, append([]string{r.Spec.QueueName()}, r.Spec.WasQueues...), twins)
			}
			return err
		})
	return n, err
}
