package sender

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/batches"
	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
	"github.com/asyncgen/asyncgen/runtime/internal/workflow"
)

// CallTimeout bounds a call that waits, where its context has no deadline.
const CallTimeout = 30 * time.Second

// Call waits for the method's answer, from a worker or from this goroutine.
func (s *Sender) Call(ctx context.Context, r Request) (a Answer, err error) {
	if p := workflow.From(ctx); p != nil {
		answer, err := s.inWorkflow(ctx, p, wire.StepCall, r)
		return Answer{Reply: answer.Reply, Failed: answer.Failed}, err
	}
	if driver.TxFrom(ctx) != nil {
		return a, errors.New("a call that waits cannot be made inside a transaction, " +
			"since no worker sees it before the commit; use Submit")
	}
	if batches.StageFrom(ctx) != nil {
		return a, errors.New("a call that waits cannot be a member of a batch, " +
			"since no worker sees it before the batch is complete; use Send or Submit")
	}
	c, err := s.compose(ctx, r)
	if err != nil {
		return a, err
	}
	if err := c.checkCall(); err != nil {
		return a, err
	}
	c.waits = true
	if r.Dedupe != nil {
		s.track(c)
	}
	err = s.watch(ctx, observe.Call, c, func(ctx context.Context) (err error) {
		if route := s.inlineRoute(ctx, c); route != nil {
			a.Reply, a.Own = s.Runner.Inline(ctx, route, c.msg, true)
		} else if route = s.Routes.Route(c.Spec.Name); route == nil || !s.isNested(ctx, c) {
			a.Reply, err = s.callQueued(ctx, c)
		} else if route.Workflow {
			a.Reply, err = s.callWorkflow(ctx, c, route)
		} else {
			a.Reply, err = s.callNested(ctx, c, route)
		}
		if err == nil {
			a.Reply, err = s.decrypt(ctx, c.msg.UUID, a.Reply)
		}
		return err
	})
	return a, err
}

// checkCall reports why nobody can wait for the command.
func (c *call) checkCall() error {
	switch {
	case c.Spec.Flow.HasDuplicates():
		return errors.New("a call that waits cannot be unique or debounced, " +
			"since a duplicate would leave it without an answer; use Send or Submit")
	case c.msg.Metadata[wire.Due] != "":
		return errors.New("a call that waits cannot be delayed; use Send or Submit")
	case c.Spec.IsSignal():
		return errors.New("it is a signal, which no method answers; use Send or Submit")
	}
	return nil
}

func (s *Sender) isNested(ctx context.Context, c *call) bool {
	return c.Queue == s.Queue && s.Runner.Current(ctx) != ""
}

// decrypt waits out a cipher that fails, since nobody will tell the caller this reply again.
func (s *Sender) decrypt(ctx context.Context, id string, reply wire.Reply) (wire.Reply, error) {
	if reply.Encrypted == "" {
		return reply, nil
	}
	ctx, cancel := driver.WithDefaultTimeout(ctx, CallTimeout)
	defer cancel()
	for misses := 0; ; misses++ {
		plain, err := s.Box.DecryptReply(reply)
		if err == nil {
			return plain, nil
		}
		if s.Box.Cipher == nil || !driver.Pause(ctx, misses) {
			return plain, &command.MayRunError{
				ID:  id,
				Err: fmt.Errorf("it ran, but its outcome cannot be read: %w", err),
			}
		}
	}
}

// callNested runs a method's call in its goroutine, since workers that waited for the queue
// could all wait for each other.
func (s *Sender) callNested(caller context.Context, c *call, route *command.Route) (wire.Reply, error) {
	// It needs a row for its turn, for the repeats that wait for its answer, or for the history.
	c.nested = c.tracked || c.keys.IsKeyed() || c.remembered
	if c.nested {
		ctx, cancel := withDeadline(caller, c)
		defer cancel()
		if err := s.Runner.BeforeStoring(ctx, route, c.keys); err != nil {
			return wire.Reply{}, err
		}
		if earlier, err := s.enqueueOrRepeat(caller, ctx, c); earlier != nil || err != nil {
			return *cmp.Or(earlier, &wire.Reply{}), err
		}
	}
	return s.Runner.Nested(caller, route, c.msg, c.nested)
}

// callWorkflow has a method wait for a workflow, which never runs in its caller's goroutine and may need its worker.
func (s *Sender) callWorkflow(ctx context.Context, c *call, route *command.Route) (wire.Reply, error) {
	if err := s.Runner.BeforeStoring(ctx, route, c.keys); err != nil {
		return wire.Reply{}, err
	}
	defer s.Runner.Yield(ctx)()
	return s.callQueued(ctx, c)
}

func (s *Sender) callQueued(caller context.Context, c *call) (wire.Reply, error) {
	ctx, cancel := withDeadline(caller, c)
	defer cancel()
	listenCtx, cancelListen := driver.WithDefaultTimeout(caller, s.Timeout)
	defer cancelListen()
	l, err := s.listener(listenCtx)
	if err != nil {
		return wire.Reply{}, err
	}
	s.Transport.AskForReply(c.msg.Metadata, l.address)
	replies := l.expect(c.msg.UUID)
	defer l.forget(c.msg.UUID)
	if earlier, err := s.enqueueOrRepeat(listenCtx, ctx, c); earlier != nil || err != nil {
		return *cmp.Or(earlier, &wire.Reply{}), err
	}
	reply, err := s.receive(ctx, l, replies)
	if err != nil {
		return wire.Reply{}, &command.MayRunError{ID: c.msg.UUID, Err: err}
	}
	return reply, nil
}

// withDeadline gives the call's message the deadline of the context that it returns.
func withDeadline(caller context.Context, c *call) (context.Context, context.CancelFunc) {
	ctx, cancel := driver.WithDefaultTimeout(caller, CallTimeout)
	deadline, _ := ctx.Deadline()
	wire.SetTime(c.msg.Metadata, wire.Deadline, deadline)
	return ctx, cancel
}

// enqueueOrRepeat queues the call within sendCtx and returns nil, or waits within ctx for the
// answer of the call that it repeats.
func (s *Sender) enqueueOrRepeat(sendCtx, ctx context.Context, c *call) (*wire.Reply, error) {
	first, err := s.enqueue(sendCtx, c, 0)
	for ; err == nil && first.ID != c.msg.UUID; first, err = s.enqueue(ctx, c, first.Version) {
		resume := s.Runner.Yield(ctx)
		outcome, err := s.Outcomes.Await(ctx, s.Life, c.Queue, first.ID)
		resume()
		if err != nil {
			return nil, err
		}
		// A first call that never ran leaves its key to this one.
		if outcome.Error == nil || !outcome.Error.Dropped {
			return &outcome.Reply, nil
		}
	}
	return nil, err
}

func (s *Sender) receive(ctx context.Context, l *listener, replies <-chan []byte) (reply wire.Reply, err error) {
	var data []byte
	select {
	case data = <-replies:
	case <-l.lost:
		err = cmp.Or(context.Cause(s.Life), errors.New("the reply was lost with its connection"))
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil && len(replies) == 0 {
		return reply, err
	}
	if err != nil {
		data = <-replies
	}
	if len(data) == 0 {
		// It was erased on its way.
		return wire.Reply{Error: wire.Cancellation()}, nil
	}
	if err := json.Unmarshal(data, &reply); err != nil {
		return reply, fmt.Errorf("the reply cannot be read: %w", err)
	}
	return reply, nil
}
