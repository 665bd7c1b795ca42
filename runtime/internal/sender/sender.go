// Package sender turns a call into a message, and then queues the message or has the method run in this process.
package sender

import (
	"context"
	"errors"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/batches"
	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/control"
	"github.com/asyncgen/asyncgen/runtime/internal/dedupe"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/encryption"
	"github.com/asyncgen/asyncgen/runtime/internal/flow"
	"github.com/asyncgen/asyncgen/runtime/internal/guard"
	"github.com/asyncgen/asyncgen/runtime/internal/meter"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/outcomes"
	"github.com/asyncgen/asyncgen/runtime/internal/roster"
	"github.com/asyncgen/asyncgen/runtime/internal/transport"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
	"github.com/asyncgen/asyncgen/runtime/internal/workflow"
)

// Sender sends the commands of one bus.
type Sender struct {
	// Queue is the bus's own.
	Queue     string
	Transport *transport.Transport
	Outcomes  *outcomes.Tracker
	// Keys, Batches and Flow are nil without a store.
	Keys    *dedupe.Keys
	Batches *batches.Batches
	Flow    *flow.Flow
	Routes  *command.Table
	Control *control.Control
	Runner  Runner
	Values  command.ContextValues
	Box     *encryption.Box
	Meter   *meter.Meter
	// Roster is told of each command that was queued.
	Roster     *roster.Roster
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
	// Current returns the tracking number of the command whose method ctx belongs to, or nothing.
	Current(ctx context.Context) string
	// Nested runs a call that a method waits for, within its queue's limits. After an error, it has not run.
	// stored says that it has been given a row.
	Nested(ctx context.Context, route *command.Route, msg *message.Message, stored bool) (wire.Reply, error)
	// BeforeStoring waits for a nested call's queue to be resumed, or reports why the call could never have its turn.
	BeforeStoring(ctx context.Context, route *command.Route, keys driver.Keys) error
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
	// Expires is nil unless the call has its own.
	Expires *time.Duration
	// Priority is nil unless the call has its own.
	Priority *wire.Level
	// Step is nil unless the call has been given a name, as a step of a workflow.
	Step *string
	// Keys returns those of a command whose mark has flow control or signal=.
	Keys func(payload []byte) (command.Keys, error)
	// Indexes returns the values of a command whose mark has indexes.
	Indexes func() ([]string, error)
}

// Answer is what the method gave, if the caller is to have that.
type Answer struct {
	wire.Reply
	// Own is the error itself, of a method that ran inline. The reply has it as it would travel.
	Own error
	// Failed says that a workflow is to get the reply's error as a [workflow.Failure].
	Failed bool
}

// call is a request on its way to the backend.
type call struct {
	Request
	topic string
	msg   *message.Message
	// arguments is the message's payload before any encryption.
	arguments []byte
	// via commits it.
	via dedupe.Committer
	// waitKey is set for a signal.
	waitKey string
	// tracked says that it has a ticket, and waits that its caller waits. With nested, that caller is to run it.
	tracked, waits, nested bool
	// controlled says that it is under the flow control of this store, with these keys.
	controlled bool
	keys       driver.Keys
	// remembered says that its mark or its workflow asks for a row in this store.
	remembered bool
	// digest identifies the arguments of a call that has a dedupe key.
	digest string
	// stage is the batch that it is a member of, or nil.
	stage *batches.Stage
}

func (c *call) step(kind observe.Kind) observe.Step {
	return observe.Step{Kind: kind, Subject: observe.Subject{Topic: c.topic, Command: c.Spec.Name}, Message: c.msg}
}

// envelope keeps in the store each command that needs its row: for its ticket, its keys, its batch or its history.
func (c *call) envelope() driver.Envelope {
	e := driver.Envelope{
		Topic:   c.topic,
		Message: c.msg,
		Keys:    c.keys,
		Own:     c.tracked || c.controlled || c.remembered || c.msg.Metadata[wire.Batch] != "",
		WaitKey: c.waitKey,
		// A second row would outlast the ticket's end, or the mark that a tx command is done.
		Once: c.tracked || c.Spec.Tx,
	}
	if c.Dedupe != nil {
		e.DedupeKey = *c.Dedupe
	}
	if c.keys.Debounced {
		e.Wait = c.Spec.Flow.Debounce
	}
	if c.nested {
		flow.AsNested(&e)
	}
	return e
}

// track gives a call a ticket.
func (s *Sender) track(c *call) {
	c.tracked = true
	c.msg.Metadata[wire.Tracked] = "true"
	c.msg.Metadata[wire.Store] = s.Transport.Store.ID()
}

// Send queues a command, or runs it if it is inline.
func (s *Sender) Send(ctx context.Context, r Request) (a Answer, err error) {
	if p := workflow.From(ctx); p != nil {
		_, err := s.inWorkflow(ctx, p, wire.StepSend, r)
		return a, err
	}
	c, err := s.compose(ctx, r)
	if err != nil {
		return a, err
	}
	err = s.watch(ctx, observe.Send, c, func(ctx context.Context) (err error) {
		if c.stage != nil {
			err = c.stage.Add(ctx, c.member())
		} else if route := s.inlineRoute(ctx, c); route != nil {
			a.Reply, a.Own = s.Runner.Inline(ctx, route, c.msg, false)
		} else {
			_, err = s.enqueue(ctx, c, 0)
		}
		return err
	})
	return a, err
}

// Submit queues a command with a ticket, and returns its tracking number, or that of the call that it repeats.
func (s *Sender) Submit(ctx context.Context, r Request) (string, error) {
	if p := workflow.From(ctx); p != nil {
		a, err := s.inWorkflow(ctx, p, wire.StepSubmit, r)
		return a.ID, err
	}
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
	s.track(c)
	var first dedupe.Holder
	err = s.watch(ctx, observe.Send, c, func(ctx context.Context) (err error) {
		if first.ID = c.msg.UUID; c.stage != nil {
			return c.stage.Add(ctx, c.member())
		}
		first, err = s.enqueue(ctx, c, 0)
		return err
	})
	return first.ID, err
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
	if c.Queue != s.Queue || c.Dedupe != nil || c.controlled || c.msg.Metadata[wire.Due] != "" ||
		driver.TxFrom(ctx) != nil || c.Spec.Workflow || c.Spec.IsSignal() {
		return nil
	}
	return s.Control.InlineRoute(ctx, &c.Spec)
}

// enqueue commits the call, and returns it or the call that it repeats.
// It takes its dedupe key from a record whose version is at most over.
func (s *Sender) enqueue(ctx context.Context, c *call, over int64) (first dedupe.Holder, err error) {
	ctx, cancel := driver.WithDefaultTimeout(ctx, s.Timeout)
	defer cancel()
	first.ID = c.msg.UUID
	if c.Dedupe != nil {
		first.Tracked = c.tracked
		first.Waits = c.waits
		first.Arguments = c.digest
		first.Version = over + 1
		keys := *s.Keys
		keys.Transport = c.via
		first, err = keys.Take(ctx, c.Queue, c.envelope(), first)
	} else {
		err = c.via.Commit(ctx, driver.Write{Put: []driver.Envelope{c.envelope()}})
	}
	if err == nil {
		s.Roster.Queued(c.topic, c.Queue, c.Spec.QueueName())
		if c.Queue == s.Queue && s.Control.IsInline(&c.Spec) {
			s.Meter.Count(&c.Spec, c.Queue, report.Activity{StayedQueued: 1})
		}
	} else if !driver.IsNotSent(err) {
		err = &command.MayRunError{ID: c.msg.UUID, Err: err}
	}
	return first, err
}
