package async

import (
	"context"
	"errors"
	"log/slog"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

func (c *core) inlineJob(topic string, msg *message.Message, route *Route) *job {
	j := &job{core: c, topic: topic, msg: msg, route: route, started: c.driver.Now(), inline: true}
	j.head, _ = wire.Read(msg.Metadata)
	return j
}

// runInline runs one try here, through the same codec, middleware and transaction as a worker's.
func (j *job) runInline(caller context.Context) (v verdict) {
	j.try(valueless{caller}, Info{ID: j.msg.UUID, Command: j.route.spec.Name, Attempt: 1, MaxAttempts: 1}, func(end verdict) {
		if v = end; v.done != nil {
			v.err = nil
		}
		state := j.stateAfter(v)
		j.finished(state, "")
		if state == wire.Dead {
			j.logFailure("async: inline call failed", v.err)
		}
		if j.observed() && (v.done == nil || j.switched) {
			j.concludeInline(j.conclusion(j.outcome(state, v.result, v.err)))
		}
	})
	return v
}

// callInline answers a call that waits as a worker would.
func (c *outgoing) callInline(caller context.Context, route *Route) wire.Reply {
	v := c.inlineJob(c.topic, c.msg, route).runInline(caller)
	return c.makeReply(route.spec, v.result, v.err)
}

// runSwitched runs a call that the switch has made inline.
func (c *outgoing) runSwitched(caller context.Context, route *Route) verdict {
	j := c.inlineJob(c.topic, c.msg, route)
	j.switched = true
	return j.runInline(caller)
}

func (j *job) concludeInline(b driver.Batch) {
	// Under the switch there may be no worker, so the callback is queued only if it fails here.
	if j.switched && len(b.Put) > 0 {
		p := b.Put[0]
		if j.inlineJob(p.Topic, p.Message, j.callback()).runInline(context.Background()).err == nil {
			return
		}
	}
	ctx, cancel := j.detached()
	defer cancel()
	// The method has run, so its caller must not be told that it failed.
	if err := j.commit(ctx, b); err != nil && !errors.Is(err, driver.ErrConflict) {
		j.log(slog.LevelError, "async: the outcome of an inline call could not be stored", err)
	}
}

// valueless ends with its context but has none of its values, as if a queue lay between.
type valueless struct{ context.Context }

func (valueless) Value(any) any { return nil }
