package async

import (
	"context"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/asyncgen/asyncgen/internal/bounds"
	"github.com/asyncgen/asyncgen/runtime/internal/backlog"
	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// PriorityLevel says whether a command goes before or after the other commands of its queue.
type PriorityLevel int

// These are the levels. Each level that has commands waiting gets at least one start in 16.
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

// LimitConfig changes the numbers of a mark, in [Config.Limits] or [Bus.SetLimit]. A zero field keeps what the mark
// says.
type LimitConfig struct {
	// Limit replaces the number of limit=.
	Limit int
	// Rate replaces the number of rate=, in tries a second. Burst replaces the number of burst=.
	Rate  float64
	Burst int
}

func (l LimitConfig) check() error {
	if l.Limit < 0 || l.Limit > bounds.MaxLimit || l.Burst < 0 || l.Burst > bounds.MaxBurst ||
		l.Rate != 0 && !bounds.IsRate(l.Rate) {
		return fmt.Errorf("has a value that is negative or out of bounds: "+
			"a Limit is at most %d, a Burst at most %d, and a Rate %s", bounds.MaxLimit, bounds.MaxBurst, bounds.Rates)
	}
	return nil
}

// SetLimit changes the numbers of limit=, rate= and burst= while the service runs. name is that of a group, or of a
// command that has none. key is written as in [BacklogQuery], or is empty for all keys. Every process follows within
// two seconds, and running commands go on.
//
// The change persists, and goes before [Config.Limits]. The zero LimitConfig removes the change. SetLimit fails for a
// negative number, and unless this process or a worker has registered a mark with that name, with the options that
// limit changes, and with a key if one is given.
func (b *Bus) SetLimit(ctx context.Context, name, key string, limit LimitConfig) error {
	err := b.checkControl(ctx)
	switch {
	case err != nil:
	case b.service.transport.Store == nil:
		err = command.NeedsStore("flow control")
	case limit.check() != nil:
		err = observe.Invalid(fmt.Errorf("the LimitConfig %w", limit.check()))
	case !utf8.ValidString(key):
		err = observe.Invalid(errors.New("the key is not UTF-8"))
	default:
		err = b.service.control.SetLimit(ctx, name, key, wire.Limits(limit))
	}
	if err != nil {
		return fmt.Errorf("async: set limit: %w", err)
	}
	return nil
}

// Withdraw cancels the waiting commands that have cmd's unique or debounce= key and the context's values, and returns
// how many it has cancelled. The count may include duplicates that no worker had replaced yet. A running command goes
// on. Withdraw joins the context's transaction.
func Withdraw[R any](ctx context.Context, bus *Bus, cmd Command[R]) (n int, err error) {
	if command.IsNil(cmd) {
		return 0, errNilCommand
	}
	r := requestOf(ctx, bus, cmd, nil)
	err = bus.withBacklog(driver.ToWrite(ctx), fmt.Sprint("withdraw ", r.Spec.Name),
		func(ctx context.Context, l backlog.Backlog) error {
			keys, err := bus.service.sender.UniqueKeys(ctx, r)
			if err == nil {
				n, err = l.Withdraw(ctx, keys)
			}
			return err
		})
	return n, err
}
