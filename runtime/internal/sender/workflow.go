package sender

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/dedupe"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/encryption"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
	"github.com/asyncgen/asyncgen/runtime/internal/workflow"
)

// This file has the sends of a workflow, each of which commits together with its step.

// inWorkflow makes a step of a send, a submission or a call.
func (s *Sender) inWorkflow(
	ctx context.Context, p *workflow.Pass, kind string, r Request,
) (a workflow.Answer, err error) {
	if g := gatheringFrom(ctx); g != nil {
		return a, g.addOne(ctx, s, p, kind, r)
	}
	switch {
	case s.Transport.Store == nil || s.Transport.Store.ID() != p.StoreID():
		err = fmt.Errorf("its bus has another store than the workflow's: %w", workflow.ErrNoStep)
	case kind == wire.StepCall && r.Queue != p.Service:
		err = fmt.Errorf("it waits for another service: %w", workflow.ErrNoStep)
	default:
		a, err = p.Send(ctx, workflow.Command{
			Kind: kind, Spec: &r.Spec, Name: r.Step, Args: r.Args,
			Compose: func() (*workflow.Draft, error) { return s.draft(context.WithoutCancel(ctx), p, kind, r) },
		})
	}
	return a, workflow.Refusal(err)
}

// composeFor makes the message of a command that a workflow sends.
func (s *Sender) composeFor(ctx context.Context, p *workflow.Pass, r Request, batch string) (*call, error) {
	c, err := s.composeAt(ctx, r, s.Transport.Now(), batch)
	if err == nil && c.Queue == p.Service && p.Adopt(c.msg.Metadata) {
		c.remembered = true
	}
	return c, err
}

func (s *Sender) draft(ctx context.Context, p *workflow.Pass, kind string, r Request) (*workflow.Draft, error) {
	if kind == wire.StepCall && r.Priority == nil && !r.Spec.Flow.IsSet() {
		r.Priority = new(p.LevelOfCalls())
	}
	c, err := s.composeFor(ctx, p, r, "")
	if err == nil && kind == wire.StepCall {
		err = c.checkCall()
	}
	if err != nil {
		return nil, err
	}
	// A workflow reads the ticket of a call that it repeats, and of a workflow whose dead letter it has replayed.
	if kind == wire.StepSubmit || kind == wire.StepCall && (r.Dedupe != nil || r.Spec.Workflow) {
		s.track(c)
	}
	c.remembered = c.remembered || kind == wire.StepCall
	draft := &workflow.Draft{Message: c.msg, Order: c.keys.Order, Answers: r.Queue == p.Service && !r.Spec.IsSignal()}
	draft.Queue = func(via dedupe.Committer, hasKey bool) (id string, err error) {
		c.via = via
		if hasKey {
			c.Dedupe = nil
		}
		err = s.watch(ctx, observe.Send, c, func(ctx context.Context) error {
			first, err := s.enqueue(ctx, c, 0)
			id = first.ID
			return err
		})
		return id, err
	}
	return draft, nil
}

// gathering is the commands of one step of a workflow, while they are being composed.
type gathering struct {
	// batch is the ID of the one that they are members of, or empty.
	batch string

	mu     sync.Mutex
	calls  []*call
	closed bool
	// trouble is an error of the cipher, which the function that adds them must not be able to hide.
	trouble error
}

type gatheringKey struct{}

func gatheringFrom(ctx context.Context) *gathering {
	g, _ := ctx.Value(gatheringKey{}).(*gathering)
	return g
}

func (g *gathering) addOne(ctx context.Context, s *Sender, p *workflow.Pass, kind string, r Request) error {
	if kind != wire.StepSend {
		return errors.New("a member of a workflow's batch can only be sent, and has neither a ticket nor an answer")
	}
	return g.add(ctx, s, p, 1, func(int) (Request, error) { return r, nil })
}

// add composes n commands, and adds all of them or none.
func (g *gathering) add(
	ctx context.Context, s *Sender, p *workflow.Pass, n int, request func(i int) (Request, error),
) error {
	calls := make([]*call, n)
	var err error
	for i := 0; i < n && err == nil; i++ {
		if calls[i], err = g.compose(ctx, s, p, request, i); err != nil && n > 1 {
			err = fmt.Errorf("the command at index %d: %w", i, err)
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.closed:
		return errors.New("its context is that of a batch whose function has returned")
	case errors.As(err, new(*encryption.Error)):
		g.trouble = err
	case err == nil:
		g.calls = append(g.calls, calls...)
	}
	return err
}

func (g *gathering) compose(
	ctx context.Context, s *Sender, p *workflow.Pass, request func(i int) (Request, error), i int,
) (*call, error) {
	switch r, err := request(i); {
	case err != nil:
		return nil, err
	case r.Dedupe != nil:
		return nil, errors.New("among the many commands of one step it cannot have Dedupe; send it by itself")
	case driver.TxFrom(ctx) != nil || s.Transport.Store == nil || s.Transport.Store.ID() != p.StoreID():
		return nil, fmt.Errorf("it is in a transaction, or its bus has another store: %w", workflow.ErrNoStep)
	case g.batch != "" && r.Queue != p.Service:
		return nil, errForeignMember
	default:
		return s.composeFor(context.WithoutCancel(ctx), p, r, g.batch)
	}
}

// close returns the commands. more is committed with them, and may add others. err is that of their adding.
func (g *gathering) close(
	ctx context.Context, s *Sender, more func(total int) driver.Write, err error,
) (workflow.Many, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = true
	many := workflow.Many{ID: g.batch}
	for _, c := range g.calls {
		many.Arguments = append(many.Arguments, c.arguments)
		if !slices.ContainsFunc(many.Names, func(names []string) bool { return names[0] == c.Spec.Name }) {
			many.Names = append(many.Names, c.Spec.Names())
		}
	}
	many.Queue = func(via dedupe.Committer) error {
		return s.commitGathered(context.WithoutCancel(ctx), g.calls, more(len(g.calls)), via)
	}
	return many, cmp.Or(g.trouble, err)
}

func (s *Sender) commitGathered(ctx context.Context, calls []*call, w driver.Write, via dedupe.Committer) (err error) {
	for _, c := range calls {
		_, end := s.Meter.Begin(ctx, c.step(observe.Send))
		defer func() { end(observe.End{Err: err}) }()
		w.Put = append(w.Put, c.envelope())
	}
	if err = via.Commit(ctx, w); err != nil {
		return err
	}
	for _, c := range calls {
		s.Meter.Count(&c.Spec, c.Queue, report.Activity{Sent: 1})
		s.Roster.Queued(c.topic, c.Queue, c.Spec.QueueName())
	}
	return nil
}

func (s *Sender) sendAllInWorkflow(
	ctx context.Context, p *workflow.Pass, n int, request func(i int) (Request, error),
) error {
	if g := gatheringFrom(ctx); g != nil || n == 0 {
		return cmp.Or(g, new(gathering)).add(ctx, s, p, n, request)
	}
	first, err := request(0)
	if err != nil {
		return workflow.Refusal(fmt.Errorf("the command at index 0: %w", err))
	}
	_, err = p.SendMany(ctx, wire.StepAll, namesOf(first.Step, first.Spec.Names()), func() (workflow.Many, error) {
		g := new(gathering)
		return g.close(ctx, s, func(int) driver.Write { return driver.Write{} }, g.add(ctx, s, p, n, request))
	})
	return workflow.Refusal(err)
}

func namesOf(given *string, own []string) []string {
	if given != nil {
		return []string{*given}
	}
	return own
}

// BatchInWorkflow is Batch as one step, which may have a name. Its members wait in memory until they are queued.
func (s *Sender) BatchInWorkflow(
	ctx context.Context, p *workflow.Pass, name *string, then *Request, add func(context.Context) error,
) (id string, err error) {
	switch {
	case gatheringFrom(ctx) != nil:
		return "", errNestedBatch
	case s.Transport.Store.ID() != p.StoreID() || s.Queue != p.Service:
		return "", fmt.Errorf("its bus is not of the workflow's service: %w", workflow.ErrNoStep)
	}
	return p.SendMany(ctx, wire.StepBatch, namesOf(name, []string{"batch"}), func() (workflow.Many, error) {
		template, err := s.follower(context.WithoutCancel(ctx), then)
		if err != nil {
			return workflow.Many{}, err
		}
		if template != nil {
			p.Adopt(template.Metadata)
		}
		g := &gathering{batch: wire.NewID()}
		err = add(context.WithValue(ctx, gatheringKey{}, g))
		return g.close(ctx, s, func(total int) driver.Write { return s.Batches.Opening(g.batch, total, template) }, err)
	})
}
