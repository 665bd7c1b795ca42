package async

import (
	"context"
	"errors"
	"log/slog"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// callInline runs one try here, through the same codec, middleware and transaction as a worker's.
func (c *outgoing) callInline(caller context.Context, route *Route) (reply wire.Reply) {
	c.runInline(caller, route, func(v verdict) { reply = c.makeReply(route.spec, v.result, v.err) })
	return reply
}

func (c *outgoing) runInline(caller context.Context, route *Route, done func(verdict)) {
	j := &job{core: c.core, topic: c.topic, msg: c.msg, route: route, started: c.driver.Now(), inline: true}
	j.head, _ = wire.Read(c.msg.Metadata)
	j.try(valueless{caller}, Info{ID: c.msg.UUID, Command: route.spec.Name, Attempt: 1, MaxAttempts: 1}, func(v verdict) {
		if v.done != nil {
			v.err = nil
		} else if j.observed() {
			j.concludeInline(v)
		}
		done(v)
	})
}

func (j *job) concludeInline(v verdict) {
	state := wire.Dead
	if v.err == nil {
		state = wire.Succeeded
	} else if isKnown(j.route.spec.Errors, v.err) {
		state = wire.Rejected
	}
	ctx, cancel := j.detached()
	defer cancel()
	// The method has run, so its caller must not be told that it failed.
	if err := j.commit(ctx, j.conclusion(j.outcome(state, v.result, v.err))); err != nil && !errors.Is(err, driver.ErrConflict) {
		j.log(slog.LevelError, "async: the outcome of an inline call could not be stored", err)
	}
}

// valueless ends with its context but has none of its values, as if a queue lay between.
type valueless struct{ context.Context }

func (valueless) Value(any) any { return nil }
