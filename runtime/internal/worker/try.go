package worker

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/codec"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/guard"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/progress"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Info has the fields of async.Info.
type Info struct {
	ID                  string
	IDs                 []string
	SentAt              time.Time
	Command             string
	Attempt             int
	MaxAttempts         int
	Tick                time.Time
	Instance, Instances int
	Batch               string
	Progress            progress.Progress
}

// InfoFrom returns the try that ctx belongs to, if any.
func InfoFrom(ctx context.Context) (Info, bool) {
	t := tryFrom(ctx)
	if t == nil {
		return Info{}, false
	}
	j := t.job
	info := Info{
		ID: j.msg.UUID, SentAt: j.sentAt(), Command: j.route.Name, Attempt: j.head.Attempt,
		MaxAttempts: j.maxAttempts(), Tick: j.head.Tick, Instance: j.head.TickIndex,
		Instances: max(1, j.head.TickCount), Batch: cmp.Or(j.head.Batch, j.head.AfterBatch), Progress: j.earlier,
	}
	if j.route.Flow.Gather > 0 {
		info.ID = ""
		for _, call := range j.calls() {
			info.IDs = append(info.IDs, call.msg.UUID)
		}
	}
	return info, true
}

// sentAt is the time of the earliest call, or zero if neither its sender nor a store has noted that.
func (j *job) sentAt() (earliest time.Time) {
	for _, call := range j.calls() {
		at := call.head.Sent
		if at.IsZero() && call.row != nil {
			at = time.UnixMicro(call.row.Sent).UTC()
		}
		if earliest.IsZero() || at.Before(earliest) {
			earliest = at
		}
	}
	return earliest
}

// try is one run of a method. It is the context that has its timeout, and so travels through the middleware.
type try struct {
	driver.Scope
	runner *Runner
	job    *job
	// permit is that of the worker whose goroutine this is, or nil.
	permit *permit
	// wantsResult says that the method's result is to be encoded, even if its outcome is not wanted.
	wantsResult bool

	// mu is for middleware that calls its handler in another goroutine.
	mu sync.Mutex
	// value points to what the method returned, and inner is set where more happened than its return.
	value any
	inner *result
	// givesUp and hasSetProgress are as in a [result].
	givesUp, hasSetProgress bool
}

type tryKey struct{}

func (t *try) Value(key any) any {
	if key == (tryKey{}) {
		return t
	}
	return t.Scope.Value(key)
}

func tryFrom(ctx context.Context) *try {
	t, _ := ctx.Value(tryKey{}).(*try)
	return t
}

// try runs a method once, on a fresh context under parent, and calls done with
// the result. It calls done even if the method ends its goroutine.
func (r *Runner) try(parent context.Context, j *job, p *permit, wantsResult bool, done func(result)) {
	t := &try{runner: r, job: j, permit: p, wantsResult: wantsResult}
	if j.isWorkflow {
		// Its timeout starts anew after each wait.
		t.Begin(parent)
	} else {
		t.BeginFor(parent, j.route.Timeout)
	}
	ctx, end := r.Meter.Begin(t, j.step())
	began := time.Now()
	guard.Run(func() error { return t.throughMiddleware(ctx) }, func(err error) {
		took, timedOut := time.Since(began).Seconds(), err != nil && t.Err() != nil && parent.Err() == nil
		t.End(nil)
		t.lookForCallback()
		res := t.result(err, timedOut)
		t.addFlags(&res)
		a := report.Activity{Seconds: took, MaxSeconds: took}
		ended := observe.End{Err: redact.Error(res.err)}
		switch {
		case res.state() == wire.Succeeded:
			a.Succeeded = max(1, len(j.gathered))
		case res.kind == rejected && len(j.gathered) <= 1:
			a.Rejected, ended.Rejected = 1, true
		case res.kind == putAside:
			ended.PutAside = true
		case res.kind == snoozed && j.origin == delivered:
			a.Snoozed, ended = 1, observe.End{Snoozed: true}
		default:
			a.Failed++
		}
		r.Meter.Count(&j.route.Spec, r.Queue, a)
		end(ended)
		done(res)
	})
}

func (j *job) step() observe.Step {
	step := observe.Step{Kind: observe.Try, Subject: j.subject(), Message: j.msg, Attempt: j.head.Attempt, Waited: -1}
	due := j.head.Sent
	if j.head.Due.After(due) {
		due = j.head.Due
	}
	// A replayed command has spent the time since it was sent among the dead letters.
	step.Resumed = j.steps() > 0 && j.head.Attempt == 1
	if !due.IsZero() && !step.Resumed && j.origin == delivered && (j.head.Replays == 0 || !j.head.Due.IsZero()) {
		step.Waited = max(0, j.started.Sub(due))
	}
	return step
}

func (t *try) throughMiddleware(ctx context.Context) error {
	msg := t.job.msg
	ctx = t.runner.Values.Read(driver.Unbounded(ctx), msg.Metadata)
	if t.runner.handler == nil {
		return t.call(ctx, t.job.arguments)
	}
	own := msg.Copy()
	own.Payload = bytes.Clone(t.job.arguments)
	own.SetContext(ctx)
	_, err := t.runner.handler(own)
	return err
}

// invoke is the handler inside the middleware, which thus sees a panic as an error.
func invoke(msg *message.Message) ([]*message.Message, error) {
	t := tryFrom(msg.Context())
	if t == nil {
		return nil, errors.New("async: a middleware replaced the message's context; derive from msg.Context() instead")
	}
	return nil, guard.Call(func() error { return t.call(msg.Context(), msg.Payload) })
}

// call decodes the payload and calls the method. A transaction lies inside the middleware,
// so that middleware which retries, or hides an error, cannot commit half a try.
func (t *try) call(ctx context.Context, payload []byte) error {
	t.mu.Lock()
	t.value, t.inner = nil, nil
	t.mu.Unlock()
	switch {
	case t.job.route.Tx:
		return t.transact(ctx, payload)
	case t.job.isWorkflow:
		return t.runWorkflow(ctx, payload)
	}
	return t.callMethod(ctx, payload)
}

func (t *try) callMethod(ctx context.Context, payload []byte) error {
	ret := t.job.route.Run(ctx, payload)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.value = ret.Value; ret.Unreadable != nil {
		r := undecoded(ret.Unreadable)
		t.inner = &r
	}
	return ret.Err
}

func undecoded(err *codec.PayloadError) result {
	r := notRun(unreadable, err)
	if err.Malformed {
		r.kind = malformed
	}
	if err.Cause != nil {
		r.detail = guard.Text(err.Cause)
	}
	return r
}

// note keeps what happened inside the middleware, and returns the error that this is to see.
func (t *try) note(r result) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.inner = &r
	return r.err
}

// lookForCallback finds one that another worker has registered while the method ran.
// It returns the job as that is then.
func (t *try) lookForCallback() job {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.runner.findCallback(t.job)
	return *t.job
}

// encodeResult returns the reply of a method that has returned.
func (t *try) encodeResult() wire.Reply {
	t.mu.Lock()
	value, wanted := t.value, t.wantsResult || t.job.outcomeWanted() || t.value != nil && t.job.isRemembered()
	t.mu.Unlock()
	if !wanted {
		return wire.Reply{}
	}
	return t.job.route.EncodeResult(value, t.runner.MaxPayload)
}

// addFlags gives a result what the method has left with the try.
func (t *try) addFlags(r *result) {
	t.mu.Lock()
	defer t.mu.Unlock()
	r.givesUp = t.givesUp && r.kind == failed
	r.hasSetProgress = t.hasSetProgress
}

// result joins err, which has come out of the middleware, with what happened inside.
// Middleware may change a method's error, but cannot undo a commit, hide one that failed, or make up for the store.
func (t *try) result(err error, timedOut bool) result {
	t.mu.Lock()
	inner := t.inner
	t.mu.Unlock()
	switch {
	case inner != nil && inner.kind != inDoubt && inner.kind != unreadable && inner.kind != malformed:
		return *inner
	case err == nil && inner != nil && inner.kind == inDoubt:
		err = inner.err
	case err == nil:
		return result{kind: succeeded, reply: t.encodeResult()}
	case inner != nil && inner.kind != inDoubt:
		return *inner
	}
	r := describe(&t.job.route.Spec, err, timedOut)
	if inner != nil {
		r.kind = inDoubt
	}
	r.reply.Result = t.encodeResult().Result
	r.reply.Error.Text = wire.Cut(r.reply.Error.Text, max(t.runner.MaxPayload, wire.MaxError))
	return r
}
