package sender

import (
	"context"
	"errors"
	"fmt"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/batches"
	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
	"github.com/asyncgen/asyncgen/runtime/internal/workflow"
)

// SendAll queues n commands in order, or stages them in the context's batch. It sends none unless it can compose all.
func (s *Sender) SendAll(ctx context.Context, n int, request func(i int) (Request, error)) (err error) {
	if p := workflow.From(ctx); p != nil {
		return s.sendAllInWorkflow(ctx, p, n, request)
	}
	now, stage := s.Transport.Now(), batches.StageFrom(ctx)
	var members []batches.Member
	var put []driver.Envelope
	var ends []func(observe.End)
	// A call is too large to keep for each command, so one stands for all of its name.
	kinds, counts := map[string]*call{}, map[string]int{}
	defer func() {
		for _, end := range ends {
			end(observe.End{Err: err})
		}
	}()
	for i := range n {
		r, err := request(i)
		if err == nil && r.Dedupe != nil {
			return errors.New("it cannot have Dedupe, since one key would drop all but the first; " +
				"send each with its own key")
		}
		var c *call
		if err == nil {
			c, err = s.composeStaged(ctx, r, now, stage)
		}
		if err != nil {
			return fmt.Errorf("the command at index %d: %w", i, err)
		}
		_, end := s.Meter.Begin(ctx, c.step(observe.Send))
		ends, kinds[c.Spec.Name] = append(ends, end), c
		counts[c.Spec.Name]++
		if stage != nil {
			members = append(members, c.member())
		} else {
			put = append(put, c.envelope())
		}
	}
	if len(members) > 0 {
		err = stage.Add(ctx, members...)
	} else if len(put) > 0 {
		err = s.commitAll(ctx, put)
	}
	if err != nil {
		return err
	}
	for name, c := range kinds {
		s.Meter.Count(&c.Spec, c.Queue, report.Activity{Sent: counts[name]})
		if stage == nil {
			s.Roster.Queued(c.topic, c.Queue, c.Spec.QueueName())
		}
	}
	return nil
}

func (s *Sender) commitAll(ctx context.Context, put []driver.Envelope) error {
	ctx, cancel := driver.WithDefaultTimeout(ctx, s.Timeout+driver.Write{Put: put}.Allowance())
	defer cancel()
	err := s.Transport.CommitAll(ctx, put)
	if err != nil && !driver.IsNotSent(err) {
		return &command.MayRunError{ID: put[0].Message.UUID, Err: err}
	}
	return err
}

// Batch stages what add sends, and releases it. then may be nil. It returns the ID also with a [*command.MayRunError].
func (s *Sender) Batch(ctx context.Context, then *Request, add func(context.Context) error) (id string, err error) {
	if batches.StageFrom(ctx) != nil {
		return "", errNestedBatch
	}
	template, err := s.follower(ctx, then)
	if err != nil {
		return "", err
	}
	stage, adding := s.Batches.Begin(ctx)
	defer stage.End(ctx)
	if err := add(adding); err != nil {
		return "", err
	}
	queues, err := stage.Release(ctx, template)
	if _, mayRun := errors.AsType[*command.MayRunError](err); err != nil && !mayRun {
		return "", err
	}
	for _, queue := range queues {
		s.Roster.Queued(wire.Topic(s.Queue, queue), s.Queue, queue)
	}
	return stage.ID, err
}

var errNestedBatch = errors.New("its context is that of another batch, and batches do not nest")

// follower returns the template of the command that is to follow a batch, or nil if then is.
func (s *Sender) follower(ctx context.Context, then *Request) (*wire.Template, error) {
	if then == nil {
		return nil, nil
	}
	template, err := s.Template(ctx, *then)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", then.Spec.Name, err)
	}
	s.noteParent(ctx, template.Metadata)
	return template, nil
}

func (c *call) member() batches.Member {
	e := c.envelope()
	return batches.Member{
		ID:        c.msg.UUID,
		Queue:     c.Spec.QueueName(),
		Metadata:  c.msg.Metadata,
		Payload:   c.msg.Payload,
		Keys:      e.Keys,
		Once:      e.Once,
		Dedupe:    e.DedupeKey,
		Arguments: c.digest,
	}
}
