// Package sender turns a call into a message, and queues it or has it run here.
package sender

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/batches"
	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/dedupe"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/flow"
	"github.com/asyncgen/asyncgen/runtime/internal/guard"
	"github.com/asyncgen/asyncgen/runtime/internal/meter"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/outcomes"
	"github.com/asyncgen/asyncgen/runtime/internal/transport"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Sender sends the commands of one bus.
type Sender struct {
	// Queue is the bus's own.
	Queue     string
	Transport *transport.Transport
	Outcomes  *outcomes.Tracker
	// Keys and Batches are nil without a store.
	Keys    *dedupe.Keys
	Batches *batches.Batches
	Routes  *command.Table
	// InlineRoute returns the route of a command that the switch makes inline, or nil.
	InlineRoute func(context.Context, *command.Spec) *command.Route
	// IsInline reports a command that is inline for the calls that can be.
	IsInline func(*command.Spec) bool
	Runner   Runner
	Values   command.ContextValues
	Meter    *meter.Meter
	// Queued is told of each command that was queued: its topic, its service's queue, and its
	// own as configuration names it.
	Queued     func(topic, service, queue string)
	Timeout    time.Duration
	MaxPayload int
	// Life ends, with a cause, when the bus has closed.
	Life context.Context

	inbox inbox
}

// Runner runs a command in its caller's goroutine.
type Runner interface {
	// Inline runs a call that the switch has made inline. own is the method's error, if the caller may have it
	// as it is. The reply has any error too, and a result only if wantsResult.
	Inline(
		ctx context.Context, route *command.Route, msg *message.Message, wantsResult bool,
	) (reply wire.Reply, own error)
	// InMethod reports whether ctx is a method's.
	InMethod(ctx context.Context) bool
	// Nested runs a call that a method waits for, within its queue's limits. One under flow control has been stored.
	// After an error, it has not run.
	Nested(ctx context.Context, route *command.Route, msg *message.Message) (wire.Reply, error)
	// CheckChain reports why a nested call could never have its turn.
	CheckChain(ctx context.Context, route *command.Route, msg *message.Message) error
	// Yield lets others have the worker of the method that ctx belongs to, if any, until resume.
	Yield(ctx context.Context) (resume func())
}

// Request is one call.
type Request struct {
	// Queue is that of the service which the command belongs to.
	Queue string
	Spec  command.Spec
	// Args points to the arguments.
	Args any
	// Due gives the time before which the command must not run. It and Dedupe are nil if they were not asked for.
	Due    func(now time.Time) time.Time
	Dedupe *string
	// Priority is nil unless the call has its own.
	Priority *wire.Level
	// Keys returns those of a command whose mark has flow control.
	Keys func(payload []byte) (command.Keys, error)
}

// Answer is what the method gave, if the caller is to have that.
type Answer struct {
	wire.Reply
	// Own is the error itself, of a method that ran inline. The reply has it as it would travel.
	Own error
}

// call is a request on its way to the backend.
type call struct {
	Request
	topic string
	msg   *message.Message
	// tracked gives it an outcome record, and waits says that its caller waits.
	tracked, waits bool
	// stage is the batch that it is a member of, or nil.
	stage *batches.Stage
}

func (c *call) step(kind observe.Kind) observe.Step {
	return observe.Step{Kind: kind, Subject: observe.Subject{Topic: c.topic, Command: c.Spec.Name}, Message: c.msg}
}

func (c *call) envelope() driver.Envelope {
	return driver.Envelope{Topic: c.topic, Message: c.msg, OnlyOrder: flow.HasOnlyOrder(&c.Spec, c.msg.Metadata)}
}

// Send queues a command, or runs it if it is inline.
func (s *Sender) Send(ctx context.Context, r Request) (a Answer, err error) {
	c, err := s.compose(ctx, r)
	if err != nil {
		return a, err
	}
	err = s.watch(ctx, observe.Send, c, func(ctx context.Context) (err error) {
		if c.stage != nil {
			err = c.stage.Add(ctx, s.member(c))
		} else if route := s.inlineRoute(ctx, c); route != nil {
			a.Reply, a.Own = s.Runner.Inline(ctx, route, c.msg, false)
		} else {
			_, err = s.enqueue(ctx, c, 0)
		}
		return err
	})
	return a, err
}

// Submit queues a command with an outcome record, and returns its tracking number, or that of the call that it repeats.
func (s *Sender) Submit(ctx context.Context, r Request) (string, error) {
	c, err := s.compose(ctx, r)
	if err != nil {
		return "", err
	}
	if s.Transport.Store == nil {
		return "", command.NeedsStore("Submit")
	}
	if c.stage != nil && c.Dedupe != nil {
		return "", errors.New("in a batch it cannot have Dedupe, " +
			"since its ticket depends on a key that is taken only at the end; use Send")
	}
	c.tracked = true
	var first dedupe.Holder
	err = s.watch(ctx, observe.Send, c, func(ctx context.Context) (err error) {
		if first.ID = c.msg.UUID; c.stage != nil {
			return c.stage.Add(ctx, s.member(c))
		}
		first, err = s.enqueue(ctx, c, 0)
		return err
	})
	return first.ID, err
}

// compose makes the message of one call, which is a member of the context's batch if it has one.
func (s *Sender) compose(ctx context.Context, r Request) (*call, error) {
	return s.composeAt(ctx, r, s.Transport.Now(), batches.StageFrom(ctx))
}

func (s *Sender) composeAt(ctx context.Context, r Request, now time.Time, stage *batches.Stage) (*call, error) {
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case r.Spec.Name == "":
		return nil, errors.New("the command has no name")
	case r.Dedupe != nil && *r.Dedupe == "":
		return nil, errors.New("the dedupe key is empty")
	case r.Dedupe != nil && s.Keys == nil:
		return nil, command.NeedsStore("Dedupe")
	case driver.TxFrom(ctx) != nil && s.Transport.Store == nil:
		return nil, command.NeedsStore("sending in the context's transaction")
	case stage != nil && !stage.Takes(r.Queue, s.Transport.Store):
		return nil, errors.New(
			"its context is a batch's, whose members must be commands of the same service, sent through the same store")
	}
	c := &call{Request: r, topic: wire.Topic(r.Queue, r.Spec.Queue), stage: stage}
	payload, err := c.Spec.Encode(r.Args, s.MaxPayload)
	if err != nil {
		return nil, err
	}
	c.msg = message.NewMessage(wire.NewID(), payload)
	md := c.msg.Metadata
	wire.Stamp(md, r.Spec.Name, now)
	if stage != nil {
		md[wire.Batch] = stage.ID
	}
	if r.Due != nil {
		switch due := r.Due(now); {
		case due.Sub(now) > command.MaxDelay:
			return nil, errors.New("the delay is over the limit of ten years")
		case due.After(now):
			wire.SetTime(md, wire.Due, due)
		}
	}
	if err := s.Values.Write(ctx, md); err != nil {
		return nil, err
	}
	if err := s.control(c, now); err != nil {
		return nil, err
	}
	if size := wire.Size(md); size > wire.MaxSentMetadata {
		return nil, driver.TooLarge(fmt.Errorf("the metadata, with its context values, has %d bytes, "+
			"over the limit of %d", size, wire.MaxSentMetadata))
	}
	return c, nil
}

// watch runs fn, which sends the call, and counts that if it succeeds.
func (s *Sender) watch(ctx context.Context, kind observe.Kind, c *call, fn func(context.Context) error) error {
	ctx, end := s.Meter.Begin(ctx, c.step(kind))
	err := guard.ErrExited
	defer func() { end(observe.End{Err: err}) }()
	if err = fn(ctx); err == nil {
		s.Meter.Count(&c.Spec, c.Queue, report.Activity{Sent: 1})
	}
	return err
}

// inlineRoute is nil for a call that stays queued.
func (s *Sender) inlineRoute(ctx context.Context, c *call) *command.Route {
	if c.Queue != s.Queue || c.Dedupe != nil || c.msg.Metadata[wire.Flow] != "" || c.msg.Metadata[wire.Due] != "" ||
		driver.TxFrom(ctx) != nil {
		return nil
	}
	return s.InlineRoute(ctx, &c.Spec)
}

// enqueue commits the call, and returns it or the call that it repeats.
// It takes its dedupe key from a record whose version is at most over.
func (s *Sender) enqueue(ctx context.Context, c *call, over int64) (first dedupe.Holder, err error) {
	ctx, cancel := driver.WithDefaultTimeout(ctx, s.Timeout)
	defer cancel()
	first.ID = c.msg.UUID
	write := driver.Write{Put: []driver.Envelope{c.envelope()}}
	if c.tracked {
		write.Set = []driver.Record{s.Outcomes.Track(c.Queue, c.msg)}
	}
	if c.Dedupe != nil {
		write.Put[0].DedupeKey = *c.Dedupe
		first.Arguments = wire.Digest(c.msg.Payload)
		first.Tracked = c.tracked
		first.Waits = c.waits
		first.Version = over + 1
		first, err = s.Keys.Take(ctx, c.Queue, c.Spec.Name, *c.Dedupe, first, write)
	} else if err = s.Transport.Commit(ctx, write); errors.Is(err, driver.ErrConflict) {
		// Nobody else knows this ID, so a commit that seemed lost has happened.
		err = nil
	}
	if err == nil {
		s.Queued(c.topic, c.Queue, c.Spec.QueueName())
		if c.Queue == s.Queue && s.IsInline(&c.Spec) {
			s.Meter.Count(&c.Spec, c.Queue, report.Activity{StayedQueued: 1})
		}
	} else if !driver.IsNotSent(err) {
		err = &command.MayRunError{ID: c.msg.UUID, Err: err}
	}
	return first, err
}
