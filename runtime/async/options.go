package async

import (
	"context"
	"slices"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Option changes how one call is sent. Pass it to [Send], or attach it with [With].
type Option func(*options)

type options struct {
	// due gives the time before which the command must not run.
	due func(now time.Time) time.Time
	// dedupe is nil without a key.
	dedupe *string
	// priority is nil without one.
	priority *wire.Level
	// expires is nil without one.
	expires *time.Duration
	// step is the name of a workflow's step, or nil.
	step *string
}

// After delays a command by d, counted from the call. It never runs early.
func After(d time.Duration) Option {
	return func(o *options) { o.due = func(now time.Time) time.Time { return now.Add(d) } }
}

// At delays a command until t. A time that has passed means no delay.
func At(t time.Time) Option {
	return func(o *options) { o.due = func(time.Time) time.Time { return t } }
}

// Expires makes a command end as [StateExpired] if it has not started within d of falling due, or if its retry would be
// later than that. It overrides the mark's expires=. d must be positive.
func Expires(d time.Duration) Option {
	return func(o *options) { o.expires = &d }
}

// Dedupe drops a repeat of the command that has the same key, for [Config.DedupeRetention] and for as long as the first
// command is unfinished. The repeat returns nil, or with [Submit] or [Call] the first command's ticket or answer.
// Dedupe needs a store.
//
// An empty key is an error, and a key that belongs to a different call gives [ErrKeyReused]. To keep the last command
// in place of the first, mark the method unique or debounce=.
func Dedupe(key string) Option {
	return func(o *options) { o.dedupe = &key }
}

type optionsKey struct{}

// With returns a context that applies opts to every command sent with it, so that
// options pass through the user's own interface. They are not used up by a call: they
// apply to every later send with that context, or with one derived from it. So call
// With in the argument of the one call that is to have them.
//
// A later option overrides an earlier one. A method's context never inherits them.
func With(ctx context.Context, opts ...Option) context.Context {
	return context.WithValue(ctx, optionsKey{}, slices.Concat(attached(ctx), opts))
}

func attached(ctx context.Context) []Option {
	opts, _ := ctx.Value(optionsKey{}).([]Option)
	return opts
}

func resolve(ctx context.Context, opts []Option) options {
	if opts = slices.Concat(attached(ctx), opts); len(opts) == 0 {
		return options{}
	}
	var o options
	for _, opt := range opts {
		if opt != nil {
			opt(&o)
		}
	}
	return o
}
