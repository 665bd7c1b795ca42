package async

import (
	"context"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Telemetry traces and measures a bus. The package otelasync makes one.
type Telemetry interface {
	// AsyncObserver is for the bus alone.
	AsyncObserver() observe.Observer
}

func unobserved(observe.End) {}

// observe begins a step. command must come from a spec, and never from a message.
func (c *core) observe(ctx context.Context, kind observe.Kind, topic, command string, msg *message.Message) (context.Context, func(observe.End)) {
	if c.observer == nil {
		return ctx, unobserved
	}
	return c.observer.Begin(ctx, observe.Step{Kind: kind, Message: msg, Subject: observe.Subject{System: c.driver.Name, Topic: topic, Command: command}})
}

// watch runs fn, which sends the call, and counts that if it succeeds.
func (c *outgoing) watch(ctx context.Context, kind observe.Kind, fn func(context.Context) error) error {
	ctx, end := c.observe(ctx, kind, c.topic, c.spec.Name, c.msg)
	err := errExited
	defer func() { end(observe.End{Err: err}) }()
	if err = fn(ctx); err == nil {
		c.count(&c.spec, c.queue, report.Activity{Sent: 1})
	}
	return err
}

func (j *job) subject() observe.Subject {
	s := observe.Subject{System: j.driver.Name, Topic: j.topic, Inline: j.inline}
	if j.route != nil {
		s.Command = j.route.spec.Name
	}
	return s
}

// observeTry begins the step of a try.
func (j *job) observeTry(ctx context.Context) (context.Context, func(observe.End)) {
	if j.observer == nil {
		return ctx, unobserved
	}
	step := observe.Step{Kind: observe.Try, Subject: j.subject(), Message: j.msg, Attempt: j.head.Attempt, Waited: -1}
	// A replayed command has spent the time since it was sent among the dead letters.
	if due := later(j.head.Sent, j.head.Due); !due.IsZero() && !j.inline && (j.head.Replays == 0 || !j.head.Due.IsZero()) {
		step.Waited = max(0, j.started.Sub(due))
	}
	return j.observer.Begin(ctx, step)
}

// stateAfter is the state of a command whose last try ended in v.
func (j *job) stateAfter(v verdict) string {
	switch {
	case v.err == nil:
		return wire.Succeeded
	case !v.unsettled() && isKnown(j.route.spec.Errors, v.err):
		return wire.Rejected
	}
	return wire.Dead
}

// tried counts a try, and returns its end.
func (j *job) tried(v verdict, took time.Duration) observe.End {
	a := report.Activity{Seconds: took.Seconds(), MaxSeconds: took.Seconds()}
	if v.done != nil {
		v.err = nil
	}
	switch j.stateAfter(v) {
	case wire.Succeeded:
		a.Succeeded++
	case wire.Rejected:
		a.Rejected++
	default:
		a.Failed++
	}
	j.count(&j.route.spec, j.cfg.Queue, a)
	return observe.End{Err: redact(v.err), Rejected: a.Rejected > 0}
}

// finished tells of a command's final state. reason is set for a dead letter.
func (j *job) finished(state string, reason DeadReason) {
	if reason != "" && j.route != nil {
		j.count(&j.route.spec, j.cfg.Queue, report.Activity{Dead: 1})
	}
	if j.observer != nil {
		j.observer.Finished(context.Background(), j.subject(), state, string(reason))
	}
}
