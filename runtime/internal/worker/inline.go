package worker

import (
	"context"
	"errors"
	"log/slog"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/guard"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Inline runs a call that the switch has made inline. own is the method's error, unless the
// caller must get that as if through a queue. The reply has the error too, and a result only if wantsResult.
func (r *Runner) Inline(
	ctx context.Context, route *command.Route, msg *message.Message, wantsResult bool,
) (reply wire.Reply, own error) {
	j := r.jobHere(ctx, route, msg, inlineCall)
	res := r.runHere(ctx, &j, permitFrom(ctx), wantsResult)
	switch caller := tryFrom(ctx); {
	case res.err == nil && !wantsResult:
		return wire.Reply{}, nil
	case res.err == nil:
		return res.reply, nil
	case caller != nil && caller.job.route.Lists(res.err):
		// A queue carries only the errors that the called method lists.
		// Any other must not reject its caller here either.
		if _, listed := route.DecodeError(res.reply.Error); !caller.job.route.Lists(errors.Join(listed...)) {
			return res.reply, nil
		}
	}
	return res.reply, command.WithoutRetryMarks(res.err)
}

// jobHere returns the job of a call that runs in its caller's goroutine.
func (r *Runner) jobHere(caller context.Context, route *command.Route, msg *message.Message, from origin) job {
	// The sender has just made the message, so it can be read.
	j, _ := r.newJob(wire.Topic(r.Queue, route.Queue), msg, from)
	j.caller = tryFrom(caller)
	return j
}

// runHere makes one try in the caller's goroutine, through the same codec, middleware and transaction as a worker's.
func (r *Runner) runHere(caller context.Context, j *job, p *permit, wantsResult bool) (res result) {
	j.started = r.Transport.Now()
	var err error
	if j.arguments, err = r.Box.Payload(j.msg); err != nil {
		res = notRun(undecrypted, err)
		r.endHere(j, p, &res)
		return res
	}
	r.try(valueless{caller}, j, p, wantsResult, func(end result) {
		res = end
		r.ended(j, res.state(), "")
		if res.state() == wire.Dead {
			res.line(slog.LevelError, "async: inline call failed").Write(caller, r.Logger, j.topic, j.msg)
		}
		r.endHere(j, p, &res)
	})
	return res
}

// endHere has the callback of such a try told, and ends any lease.
func (r *Runner) endHere(j *job, p *permit, res *result) {
	if j.lease != nil && j.lease.IsErased() {
		j.erase()
	}
	if res.hasSetProgress {
		ctx, cancel := r.detached()
		defer cancel()
		j.msg.Metadata[wire.HasProgress] = "true"
		// After an error, only its history lacks that.
		_ = r.readProgress(ctx, j)
	}
	now := r.Transport.Now()
	o := j.outcome(res.state(), r.encryptHere(j, res.reply), now)
	var w driver.Write
	if res.kind != committed || res.untold || j.origin == inlineCall {
		w.Put = j.callbackOf(o, now)
	}
	if j.row != nil {
		w.Expire = j.expiries(o.State, w.Put, now)
		err := r.settleHere(j, j.settlement(w, o, res, nil))
		if errors.Is(err, driver.ErrErased) {
			j.erase()
			r.endHere(j, p, res)
		}
		return
	}
	if len(w.Put) == 0 {
		return
	}
	// Under the switch there may be no worker, so the callback is queued only if it fails here.
	if j.origin == inlineCall && !j.foreignCallback {
		callback := r.jobHere(context.Background(), j.callback, w.Put[0].Message, inlineCall)
		if r.runHere(context.Background(), &callback, p, false).err == nil {
			return
		}
	}
	ctx, cancel := r.detached()
	defer cancel()
	r.logUnstored(ctx, j, r.Transport.Commit(ctx, w))
}

// logUnstored logs any error. The method has run, so its caller must not be told that it failed.
func (r *Runner) logUnstored(ctx context.Context, j *job, err error) {
	if err != nil {
		command.LogLine{
			Level: slog.LevelError,
			Text:  "async: the outcome of an inline call could not be stored",
			Error: guard.Text(err),
		}.Write(ctx, r.Logger, j.topic, j.msg)
	}
}

// valueless ends with its context but has none of its values, as if a queue lay between.
type valueless struct{ context.Context }

func (valueless) Value(any) any { return nil }
