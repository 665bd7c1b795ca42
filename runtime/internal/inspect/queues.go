package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/asyncgen/asyncgen/internal/report"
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
			Name:   name,
			Topic:  wire.Topic(in.Queue, name),
			Paused: state.Paused(name),
		}
		q.Workers, q.Busy = in.Workers(name)
		c.queue = driver.Depth{}
		q.Waiting, q.Delayed, q.Running = c.count(ctx, t.Backend, q.Topic)
		if n := c.queue.Consumers; n != nil {
			q.Consumers = &report.Consumers{Processes: *n}
		}
		inBroker := cmp.Or(q.Waiting, report.Exactly(1)).N
		if !t.Backend.InStore && in.Routes.HasCallbacks(name) {
			waiting, _, running := c.count(ctx, t.Backend, wire.CallbackTopic(q.Topic))
			q.Waiting, q.Running = q.Waiting.Plus(waiting), q.Running.Plus(running)
		}
		q.Ready = report.Exactly(0)
		if !t.Backend.InStore {
			q.Ready = q.Waiting
		}
		if t.Outbox != nil {
			waiting, delayed, running := c.count(ctx, t.Outbox, q.Topic)
			if waiting != nil && waiting.N+delayed.N+running.N > 0 {
				q.Waiting = q.Waiting.Plus(waiting)
				q.Delayed = q.Delayed.Plus(delayed)
				q.Running = q.Running.Plus(running)
			}
		}
		for i, server := range t.DeadLetters {
			dead, _, _ := c.count(ctx, server, wire.DeadTopic(q.Topic))
			if i > 0 {
				dead = q.Dead.Plus(dead)
			}
			q.Dead = dead
		}
		q.Flow = flowOf(c.queue)
		switch {
		case q.Paused:
			q.Ready = report.Exactly(0)
		case q.Waiting == nil:
			q.Ready = nil
		default:
			c.addReady(ctx, in, &q)
		}
		// A broker tells no ages, which matters only if it has anything.
		if q.Waiting != nil && (t.Backend.InStore || inBroker == 0) {
			q.OldestSeconds = new(c.queue.Oldest.Seconds())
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

// addReady adds what could start now of a queue's rows in the store.
func (c *counter) addReady(ctx context.Context, in *Inspector, q *report.Queue) {
	stored := report.Count{N: c.queue.Free, AtLeast: c.queue.Waiting >= maxCounted}
	if c.queue.Keyed > 0 {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		n, isCut := 0, false
		b, err := in.OpenBacklog(ctx)
		if err == nil {
			n, isCut, err = b.Ready(ctx, q.Topic)
		}
		if err != nil {
			c.errs = append(c.errs, fmt.Errorf("count %s: %w", q.Topic, redact.Error(err)))
			q.Ready = nil
			return
		}
		stored.N += n
		stored.AtLeast = stored.AtLeast || isCut
	}
	if c.queue.HasCancelled {
		// One process ends them all, and others may wait for that.
		stored.N = max(stored.N, 1)
	}
	q.Ready = q.Ready.Plus(&stored)
}

// flowOf is nil for a queue in which flow control holds nothing back.
func flowOf(d driver.Depth) *report.Flow {
	if d.Order+d.Limit+d.Rate+d.LimitAndRate+d.Holding == 0 {
		return nil
	}
	figure := func(n int) *report.Count { return &report.Count{N: n, AtLeast: d.Cut} }
	return &report.Flow{
		Order:        figure(d.Order),
		Limit:        figure(d.Limit),
		Rate:         figure(d.Rate),
		LimitAndRate: figure(d.LimitAndRate),
		Held:         report.Exactly(d.Holding),
	}
}

// counter gives a server up at its first failure.
type counter struct {
	failed map[*transport.Server]bool
	errs   []error
	// queue has the longest wait in the topics that it has counted, what flow control holds back in them, and how many
	// of their dead letters hold a sequence.
	queue driver.Depth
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
	switch {
	case wire.IsDead(topic):
		c.queue.Holding += d.Holding
	case server.InStore:
		oldest := max(c.queue.Oldest, d.Oldest)
		c.queue = d
		c.queue.Oldest = oldest
		c.queue.Holding = 0
	default:
		c.queue.Oldest = max(c.queue.Oldest, d.Oldest)
		c.queue.Consumers = d.Consumers
	}
	figure := func(n int, more bool) *report.Count {
		if more || n < 0 {
			return report.AtLeast(n)
		}
		return report.Exactly(n)
	}
	moreWait := d.Cut && d.Waiting >= maxCounted
	return figure(d.Waiting, moreWait), figure(d.Delayed, d.Cut || d.MoreDelayed), figure(d.Running, d.Cut)
}
