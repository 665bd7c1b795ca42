package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/backlog"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
	"github.com/asyncgen/asyncgen/runtime/internal/transport"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// maxCounted is where a database stops counting a queue.
const maxCounted = 100_000

// Queues counts the messages of each queue, and of the outbox if there is one.
func (in *Inspector) Queues(ctx context.Context) ([]report.Queue, *report.Outbox, error) {
	c := counter{failed: map[*transport.Server]bool{}}
	state, t := in.Control.State(), in.Transport
	var queues []report.Queue
	for _, name := range in.Control.Queues(&state.Value) {
		q := report.Queue{
			Name:    name,
			Topic:   wire.Topic(in.Queue, name),
			Paused:  state.Paused(name),
			Workers: in.Workers(name),
		}
		c.oldest = 0
		q.Waiting, q.Delayed, q.Running = c.count(ctx, t.Backend, q.Topic)
		inBroker := cmp.Or(q.Waiting, report.Exactly(1)).N
		if in.Routes.HasCallbacks(name) {
			waiting, _, running := c.count(ctx, t.Backend, wire.CallbackTopic(q.Topic))
			q.Waiting, q.Running = q.Waiting.Plus(waiting), q.Running.Plus(running)
		}
		for i, server := range t.DeadLetters {
			dead, _, _ := c.count(ctx, server, wire.DeadTopic(q.Topic))
			if i > 0 {
				dead = q.Dead.Plus(dead)
			}
			q.Dead = dead
		}
		if t.Store != nil {
			waiting, delayed, running := c.count(ctx, cmp.Or(t.Outbox, t.Backend), wire.AnchoredTopic(q.Topic))
			if waiting != nil && waiting.N+delayed.N+running.N > 0 {
				q.Waiting = q.Waiting.Plus(waiting)
				q.Delayed = q.Delayed.Plus(delayed)
				q.Running = q.Running.Plus(running)
			}
			c.countFlow(ctx, t, in.Queue, &q)
		}
		// A broker tells no ages, which matters only if it has anything.
		if q.Waiting != nil && (t.Backend.InStore || inBroker == 0) {
			q.OldestSeconds = new(c.oldest.Seconds())
		}
		queues = append(queues, q)
	}
	var outbox *report.Outbox
	if t.Outbox != nil {
		outbox = &report.Outbox{Topic: wire.OutboxTopic(in.Queue)}
		waiting, delayed, moving := c.count(ctx, t.Outbox, outbox.Topic)
		outbox.Waiting, outbox.Delayed = waiting.Plus(moving), delayed
	}
	return queues, outbox, errors.Join(c.errs...)
}

// countFlow adds the commands under flow control to a queue's counts.
func (c *counter) countFlow(ctx context.Context, t *transport.Transport, service string, q *report.Queue) {
	store := cmp.Or(t.Outbox, t.Backend)
	waiting, delayed, running := c.count(ctx, store, wire.FlowTopics(q.Topic))
	if waiting == nil {
		return
	}
	f := report.Flow{
		Order:        report.Exactly(0),
		Limit:        report.Exactly(0),
		Rate:         report.Exactly(0),
		LimitAndRate: report.Exactly(0),
		Held:         report.Exactly(0),
	}
	some := waiting.N+delayed.N+running.N > 0
	if some {
		q.Waiting, q.Delayed, q.Running = q.Waiting.Plus(waiting), q.Delayed.Plus(delayed), q.Running.Plus(running)
		for kind, count := range map[string]**report.Count{
			wire.Order: &f.Order,
			wire.Limit: &f.Limit,
			wire.Rate:  &f.Rate,
			wire.Both:  &f.LimitAndRate,
		} {
			*count, _, _ = c.count(ctx, store, wire.LineTopics(q.Topic, kind))
		}
	}
	if q.Dead == nil || q.Dead.N > 0 {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		held := 0
		gated, err := backlog.HasGates(ctx, t.Flow, service)
		if gated {
			held, err = t.Backlog.Count(ctx, driver.Filter{
				Topic: wire.DeadTopic(q.Topic),
				AnyOf: map[string]string{wire.Holds: "true"},
			})
		}
		if f.Held, some = report.Exactly(held), some || held > 0; err != nil {
			f.Held = nil
			c.errs = append(c.errs, fmt.Errorf("count the held sequences of %s: %w", q.Topic, redact.Error(err)))
		}
	}
	if some {
		q.Flow = &f
	}
}

// counter gives a server up at its first failure.
type counter struct {
	failed map[*transport.Server]bool
	errs   []error
	// oldest is the longest wait in the topics that it has counted, apart from dead letters.
	oldest time.Duration
}

func (c *counter) count(
	ctx context.Context, server *transport.Server, topic string,
) (waiting, delayed, running *report.Count) {
	if server.Depth == nil || c.failed[server] {
		return nil, nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	d, err := server.Depth(ctx, topic, maxCounted)
	if err != nil {
		c.failed[server], c.errs = true, append(c.errs, fmt.Errorf("count %s: %w", topic, redact.Error(err)))
		return nil, nil, nil
	}
	if !wire.IsDead(topic) {
		c.oldest = max(c.oldest, d.Oldest)
	}
	figure := func(n int, more bool) *report.Count {
		if more || n < 0 {
			return report.AtLeast(n)
		}
		return report.Exactly(n)
	}
	return figure(d.Waiting, d.Cut && d.Delayed+d.Running == 0), figure(d.Delayed, d.Cut || d.MoreDelayed),
		figure(d.Running, d.Cut)
}
