package otelasync

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
)

type instruments struct {
	meter                       metric.Meter
	sent, consumed              metric.Int64Counter
	finished, failed, dead      metric.Int64Counter
	sending, waiting, running   metric.Float64Histogram
	depth, ready, blocked, held metric.Int64ObservableGauge
	busy                        metric.Int64ObservableGauge
	// err is why one could not be made. Attach reports it.
	err error
}

func newInstruments(meter metric.Meter) *instruments {
	in := &instruments{meter: meter}
	counter := func(name, unit, description string) metric.Int64Counter {
		c, err := meter.Int64Counter(name, metric.WithUnit(unit), metric.WithDescription(description))
		in.err = errors.Join(in.err, err)
		return c
	}
	seconds := func(name, description string) metric.Float64Histogram {
		h, err := meter.Float64Histogram(name, metric.WithUnit("s"), metric.WithDescription(description),
			metric.WithExplicitBucketBoundaries(.001, .005, .01, .025, .05, .075, .1, .25, .5, .75, 1, 2.5, 5, 7.5, 10,
				30, 60, 300, 900, 3600))
		in.err = errors.Join(in.err, err)
		return h
	}
	in.sent = counter("messaging.client.sent.messages", "{message}",
		"Calls and ticks. Those that failed have an error type.")
	in.consumed = counter("messaging.client.consumed.messages", "{message}", "Deliveries whose try has begun.")
	in.finished = counter("asyncgen.commands.finished", "{command}", "Commands that came to a final state.")
	in.failed = counter("asyncgen.tries.failed", "{try}", "Tries that ended in an error which is not listed.")
	in.dead = counter("asyncgen.commands.dead", "{command}", "Commands that became dead letters.")
	in.sending = seconds("messaging.client.operation.duration", "The time that a caller waited.")
	in.waiting = seconds("asyncgen.queue.wait.duration",
		"The time from when a command fell due to the start of its try.")
	in.running = seconds("messaging.process.duration", "The time of one try.")
	gauge := func(name, unit, description string) metric.Int64ObservableGauge {
		g, err := meter.Int64ObservableGauge(name, metric.WithUnit(unit), metric.WithDescription(description))
		in.err = errors.Join(in.err, err)
		return g
	}
	in.depth = gauge("asyncgen.queue.depth", "{message}",
		"The messages of a queue in one state, for the whole cluster.")
	in.ready = gauge("asyncgen.queue.ready", "{command}",
		"The commands of a queue that could start now if there were free workers, for the whole cluster.")
	in.busy = gauge("asyncgen.workers.busy", "{worker}", "The workers of a queue that run a method, in this process.")
	in.blocked = gauge("asyncgen.flow.waiting", "{command}",
		"The commands of a queue that flow control keeps from starting, by cause, for the whole cluster.")
	in.held = gauge("asyncgen.sequences.held", "{sequence}",
		"The sequences of a queue that a dead letter has stopped, for the whole cluster.")
	return in
}

func (in *instruments) record(
	ctx context.Context, step observe.Step, labels []attribute.KeyValue, took time.Duration, failed bool,
) {
	with := metric.WithAttributes(labels...)
	switch step.Kind {
	case observe.Send, observe.Call:
		in.sent.Add(ctx, 1, with)
		in.sending.Record(ctx, took.Seconds(), with, metric.WithAttributes(semconv.MessagingOperationTypeSend))
	case observe.Try:
		in.running.Record(ctx, took.Seconds(), with)
		if failed {
			in.failed.Add(ctx, 1, with)
		}
		if step.Waited >= 0 {
			in.waiting.Record(ctx, step.Waited.Seconds(), metric.WithAttributes(labelsOf(step.Subject)...))
		}
	}
}

func (in *instruments) Finished(ctx context.Context, about observe.Subject, state, reason string) {
	in.finished.Add(ctx, 1, metric.WithAttributes(append(labelsOf(about), stateKey.String(state))...))
	if reason != "" {
		in.dead.Add(ctx, 1, metric.WithAttributes(append(labelsOf(about), reasonKey.String(reason))...))
	}
}

// Attach has the bus's queues counted at each collection. An unknown figure is left out.
func (in *instruments) Attach(bus observe.Inspector) (detach func(), err error) {
	if in.err != nil {
		return nil, in.err
	}
	registration, err := in.meter.RegisterCallback(func(ctx context.Context, o metric.Observer) error {
		queues, outbox, err := bus.Queues(ctx)
		if err != nil {
			// Returning it would hold back the other metrics, just when they are needed.
			otel.Handle(err)
		}
		if outbox != nil {
			queues = append(queues, report.Queue{Topic: outbox.Topic, Waiting: outbox.Waiting, Delayed: outbox.Delayed})
		}
		for _, q := range queues {
			if q.Name != "" {
				in.observeFlow(o, q)
			}
			if q.Workers > 0 {
				o.ObserveInt64(in.busy, int64(q.Busy), metric.WithAttributes(semconv.MessagingDestinationName(q.Topic)))
			}
			if q.Ready != nil {
				o.ObserveInt64(
					in.ready, int64(q.Ready.N), metric.WithAttributes(semconv.MessagingDestinationName(q.Topic)),
				)
			}
			for state, count := range map[string]*report.Count{
				"waiting": q.Waiting,
				"running": q.Running,
				"delayed": q.Delayed,
				"dead":    q.Dead,
			} {
				if count != nil {
					o.ObserveInt64(in.depth, int64(count.N),
						metric.WithAttributes(semconv.MessagingDestinationName(q.Topic), stateKey.String(state)))
				}
			}
		}
		return nil
	}, in.depth, in.ready, in.busy, in.blocked, in.held)
	if err != nil {
		return nil, err
	}
	return func() {
		if err := registration.Unregister(); err != nil {
			otel.Handle(err)
		}
	}, nil
}

// observeFlow gives zeros for a queue with nothing under flow control, so that an alert ends when its cause has gone.
func (in *instruments) observeFlow(o metric.Observer, q report.Queue) {
	f, queue := q.Flow, semconv.MessagingDestinationName(q.Topic)
	if none := report.Exactly(0); f == nil && q.Dead != nil {
		f = &report.Flow{Order: none, Limit: none, Rate: none, LimitAndRate: none, Held: none}
	} else if f == nil {
		return
	}
	for cause, count := range map[string]*report.Count{
		"order":          f.Order,
		"limit":          f.Limit,
		"rate":           f.Rate,
		"limit_and_rate": f.LimitAndRate,
	} {
		if count != nil {
			o.ObserveInt64(in.blocked, int64(count.N), metric.WithAttributes(queue, causeKey.String(cause)))
		}
	}
	if f.Held != nil {
		o.ObserveInt64(in.held, int64(f.Held.N), metric.WithAttributes(queue))
	}
}
