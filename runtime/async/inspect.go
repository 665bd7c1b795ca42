package async

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const (
	// inspectTimeout bounds each part of an overview, so that a page shows up when a server is down.
	inspectTimeout = 3 * time.Second
	// maxCounted is where a database stops counting a queue.
	maxCounted = 100_000
)

// AsyncInspector is for the admin package alone. It fails on a bus that is closed or made by [Bus.To].
func (b *Bus) AsyncInspector() (observe.Inspector, error) { return inspector{b}, b.checkOwner() }

type inspector struct{ *Bus }

func (in inspector) Logger() *slog.Logger { return in.cfg.Logger }

func (in inspector) currentConsumer() *consumer {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.consumer
}

func (in inspector) Ready(ctx context.Context) error {
	if in.closing.Err() != nil {
		return ErrClosed
	}
	if c := in.currentConsumer(); c != nil && c.broken.Err() != nil {
		return context.Cause(c.broken)
	}
	ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	var err error
	if in.driver.Refusing != nil {
		err = in.driver.Refusing()
	}
	if err == nil && in.driver.Depth != nil {
		_, err = in.driver.Depth(ctx, in.queue, 1)
	}
	if err == nil && in.driver.Check != nil {
		err = in.driver.Check(ctx, in.queue)
	}
	if err != nil {
		return fmt.Errorf("the backend: %w", redact(err))
	}
	_, err = in.readControls(ctx)
	if check := in.records.Driver().Check; err == nil && check != nil && !in.oneDatabase() {
		err = redact(check(ctx, in.queue))
	}
	if err != nil {
		return fmt.Errorf("the store: %w", err)
	}
	return nil
}

func (in inspector) Summary() observe.Summary {
	scope := map[bool]string{false: report.Process, true: report.Cluster}
	return observe.Summary{
		Service:  in.queue,
		Scopes:   report.Scopes{Queues: scope[!in.volatile()], Controls: scope[in.records.Driver().Durable], Activity: report.Process},
		Commands: slices.Collect(maps.Keys(in.catalogue(&in.controls().value))),
	}
}

func (in inspector) Overview(ctx context.Context) report.Overview {
	o := report.Overview{Service: in.queue, Backend: in.driver.Name, Now: in.driver.Now().UTC(), Scopes: in.Summary().Scopes, Problems: []string{}}
	o.Host, _ = os.Hostname()
	if in.store != nil {
		o.Store = in.store.Driver().Name
	}
	storeCtx, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	state, controlErr := in.readControls(storeCtx)
	list := in.catalogue(&state.value)
	var timerErr, queueErr error
	o.Timers, timerErr = in.timers(storeCtx, list)
	o.Queues, o.Outbox, queueErr = in.Queues(ctx)
	o.Commands, o.History = in.commands(list, &state.value)
	if err := errors.Join(cmp.Or(controlErr, timerErr), queueErr); err != nil {
		o.Problems = slices.Compact(strings.Split(redact(err).Error(), "\n"))
	}
	return o
}

func (in inspector) commands(list catalogue, control *wire.Control) ([]report.Command, []report.Sample) {
	byName, history := in.meters.read()
	for name, listing := range list {
		c := byName[name]
		mode, switched := in.modeOf(control, name, listing.Service)
		c.Service, c.Queue, c.Mode, c.Switched = listing.Service, listing.Queue, string(mode), switched
		byName[name] = c
	}
	commands := make([]report.Command, 0, len(byName))
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		c := byName[name]
		c.Name, c.Registered = name, in.route(name) != nil
		commands = append(commands, c)
	}
	return commands, history
}

func (in inspector) timers(ctx context.Context, list catalogue) (timers []report.Timer, failure error) {
	timers = []report.Timer{}
	for _, name := range list.timers() {
		t := timer{in.core, name, list[name]}
		times, unreadable := t.schedule()
		r, err := load[wire.Timer](ctx, in.core, t.key())
		shown := report.Timer{Name: name, Schedule: times.String(), Instances: t.Timer.Instances, Last: r.value.Last.UTC(), Skipped: r.value.Skipped}
		switch err = cmp.Or(err, unreadable); {
		case err != nil:
			failure = cmp.Or(failure, fmt.Errorf("read the timer %s: %w", name, err))
		case r.value.Stopped:
			shown.State = "stopped"
		default:
			shown.State, shown.Next = "running", times.Next(later(r.value.Through, in.driver.Now()))
		}
		timers = append(timers, shown)
	}
	return timers, failure
}

func (in inspector) Queues(ctx context.Context) ([]report.Queue, *report.Outbox, error) {
	backend, store := newCounter(ctx, in.driver), newCounter(ctx, in.records.Driver())
	state, c := in.controls(), in.currentConsumer()
	var queues []report.Queue
	for _, name := range in.knownQueues(&state.value) {
		q := report.Queue{Name: name, Topic: wire.Topic(in.queue, name), Paused: state.paused(name)}
		q.Waiting, q.Delayed, q.Running = backend.count(q.Topic)
		q.Dead = backend.total(wire.DeadTopic(q.Topic))
		switch {
		case in.relay == nil || in.oneDatabase():
		case in.driver.DeadLetters == nil:
			q.Dead = store.total(wire.DeadTopic(q.Topic))
		default:
			q.Dead = q.Dead.Plus(store.total(wire.DeadTopic(q.Topic)))
		}
		for i := 0; c != nil && i < len(c.queues); i++ {
			if c.queues[i].name == name {
				q.Workers = cap(c.queues[i].workers)
			}
		}
		queues = append(queues, q)
	}
	var outbox *report.Outbox
	if in.relay != nil {
		waiting, delayed, moving := store.count(in.relay.topic)
		outbox = &report.Outbox{Topic: in.relay.topic, Waiting: waiting.Plus(moving), Delayed: delayed}
	}
	return queues, outbox, errors.Join(backend.err, store.err)
}

// counter counts the topics of one server, and gives that up at its first failure.
type counter struct {
	ctx    context.Context
	driver driver.Driver
	err    error
}

func newCounter(ctx context.Context, d driver.Driver) *counter { return &counter{ctx: ctx, driver: d} }

func (c *counter) count(topic string) (waiting, delayed, running *report.Count) {
	if c.driver.Depth == nil || c.err != nil {
		return nil, nil, nil
	}
	ctx, cancel := context.WithTimeout(c.ctx, inspectTimeout)
	defer cancel()
	d, err := c.driver.Depth(ctx, topic, maxCounted)
	if err != nil {
		c.err = fmt.Errorf("count %s: %w", topic, redact(err))
		return nil, nil, nil
	}
	figure := func(n int, more bool) *report.Count {
		if more || n < 0 {
			return report.AtLeast(n)
		}
		return report.Exactly(n)
	}
	return figure(d.Waiting, d.Cut && d.Delayed+d.Running == 0), figure(d.Delayed, d.Cut || d.MoreDelayed), figure(d.Running, d.Cut)
}

func (c *counter) total(topic string) *report.Count {
	waiting, _, _ := c.count(topic)
	return waiting
}

func (in inspector) Track(ctx context.Context, id string) (report.Status, error) {
	if in.store == nil {
		return report.Status{}, ErrNotFound
	}
	o, _, err := in.lookUp(ctx, id)
	if err != nil {
		return report.Status{}, err
	}
	status := report.Status{
		ID: o.ID, Command: o.Command, State: o.State, Arguments: string(o.Arguments), Result: string(o.Result), Attempts: o.Attempts,
		SentAt: o.Sent, DueAt: o.Due, StartedAt: o.Started, FinishedAt: o.Finished,
	}
	if o.Error != nil {
		status.Error = hidePasswords(o.Error.Text)
	}
	return status, nil
}
