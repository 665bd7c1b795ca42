// Package otelasync gives a bus OpenTelemetry traces and metrics, by the
// conventions for messaging. One trace leads from a call to its method, through
// the outbox, each retry and the reply.
//
//	bus, err := async.New(backend, async.Config{Queue: "shop", Telemetry: otelasync.New()})
package otelasync

import (
	"context"
	"errors"
	"net"
	"strconv"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const scope = "github.com/asyncgen/asyncgen/runtime/otelasync"

const (
	commandKey  = attribute.Key("asyncgen.command")
	inlineKey   = attribute.Key("asyncgen.inline")
	attemptKey  = attribute.Key("asyncgen.attempt")
	rejectedKey = attribute.Key("asyncgen.rejected")
	stateKey    = attribute.Key("asyncgen.state")
	reasonKey   = attribute.Key("asyncgen.reason")
	causeKey    = attribute.Key("asyncgen.flow.cause")
)

// Option configures [New].
type Option func(*settings)

type settings struct {
	traces     trace.TracerProvider
	metrics    metric.MeterProvider
	propagator propagation.TextMapPropagator
}

// WithTracerProvider replaces the global provider of traces.
func WithTracerProvider(p trace.TracerProvider) Option { return func(s *settings) { s.traces = p } }

// WithMeterProvider replaces the global provider of metrics.
func WithMeterProvider(p metric.MeterProvider) Option { return func(s *settings) { s.metrics = p } }

// WithPropagator sets how a trace travels in a message's metadata. The default
// is W3C trace context, together with the global propagator.
func WithPropagator(p propagation.TextMapPropagator) Option {
	return func(s *settings) { s.propagator = p }
}

// New returns the value for [async.Config.Telemetry]. Several buses may share it.
func New(opts ...Option) async.Telemetry {
	var s settings
	for _, opt := range opts {
		opt(&s)
	}
	if s.traces == nil {
		s.traces = otel.GetTracerProvider()
	}
	if s.metrics == nil {
		s.metrics = otel.GetMeterProvider()
	}
	if s.propagator == nil {
		s.propagator = propagation.NewCompositeTextMapPropagator(propagation.TraceContext{},
			otel.GetTextMapPropagator())
	}
	return &observer{
		tracer:      s.traces.Tracer(scope, trace.WithSchemaURL(semconv.SchemaURL)),
		propagator:  s.propagator,
		instruments: newInstruments(s.metrics.Meter(scope, metric.WithSchemaURL(semconv.SchemaURL))),
	}
}

type observer struct {
	tracer     trace.Tracer
	propagator propagation.TextMapPropagator
	*instruments
}

func (o *observer) AsyncObserver() observe.Observer { return o }

// operations has a producer's span only where its context travels in the message.
var operations = map[observe.Kind]struct {
	name string
	kind trace.SpanKind
	typ  attribute.KeyValue
}{
	observe.Send:  {"send", trace.SpanKindProducer, semconv.MessagingOperationTypeSend},
	observe.Call:  {"call", trace.SpanKindProducer, semconv.MessagingOperationTypeSend},
	observe.Relay: {"relay", trace.SpanKindClient, semconv.MessagingOperationTypeSend},
	observe.Try:   {"process", trace.SpanKindConsumer, semconv.MessagingOperationTypeProcess},
	observe.Reply: {"reply", trace.SpanKindClient, semconv.MessagingOperationTypeSend},
}

func (o *observer) Begin(ctx context.Context, step observe.Step) (context.Context, func(observe.End)) {
	op, msg := operations[step.Kind], step.Message
	labels := append(labelsOf(step.Subject), semconv.MessagingOperationName(op.name))
	id := wire.Cut(msg.UUID, wire.MaxID)
	opts := []trace.SpanStartOption{trace.WithSpanKind(op.kind), trace.WithAttributes(labels...), trace.WithAttributes(
		op.typ, semconv.MessagingClientID(step.Client.ID), semconv.MessagingMessageID(id),
		semconv.MessagingMessageBodySize(len(msg.Payload)),
	)}
	if step.Kind == observe.Call || msg.Metadata[wire.ReplyTo] != "" {
		opts = append(opts, trace.WithAttributes(semconv.MessagingMessageConversationID(id)))
	}
	sends := step.Kind == observe.Send || step.Kind == observe.Call
	if !sends {
		carrier := propagation.MapCarrier(msg.Metadata)
		ctx = o.propagator.Extract(ctx, carrier)
		// The conventions ask for a link to where the message was made, and allow a parent besides.
		if made := trace.SpanContextFromContext(o.propagator.Extract(context.Background(), carrier)); made.IsValid() {
			opts = append(opts, trace.WithLinks(trace.Link{SpanContext: made}))
		}
	}
	ctx, span := o.tracer.Start(ctx, op.name+" "+step.Topic, opts...)
	if sends {
		o.propagator.Inject(ctx, propagation.MapCarrier(msg.Metadata))
	} else if step.Kind == observe.Try {
		span.SetAttributes(attemptKey.Int(step.Attempt))
		if !step.Inline && !step.Resumed {
			o.consumed.Add(ctx, 1, metric.WithAttributes(labels...))
		}
	}
	began := time.Now()
	return ctx, func(end observe.End) {
		defer span.End()
		switch {
		case end.Void:
			span.AddEvent("another process sent this tick")
			return
		case end.Rejected:
			span.SetAttributes(rejectedKey.Bool(true))
		case end.Snoozed:
			span.AddEvent("the method snoozed")
		case end.PutAside:
			span.AddEvent("the workflow was put aside")
		case end.Err != nil:
			labels = append(labels, errorType(end.Err))
			span.SetAttributes(errorType(end.Err))
			span.SetStatus(codes.Error, wire.Cut(end.Err.Error(), wire.MaxError))
		}
		o.record(ctx, step, labels, time.Since(began), end.Err != nil && !end.Rejected)
	}
}

func systemOf(name string) string {
	if name == "postgres" {
		return "postgresql"
	}
	return name
}

func labelsOf(s observe.Subject) []attribute.KeyValue {
	labels := append(make([]attribute.KeyValue, 0, 10),
		semconv.MessagingSystemNameKey.String(systemOf(s.Client.System)), semconv.MessagingDestinationName(s.Topic))
	if host, port, err := net.SplitHostPort(s.Client.Address); err == nil {
		number, _ := strconv.Atoi(port)
		labels = append(labels, semconv.ServerAddress(host), semconv.ServerPort(number))
	} else if s.Client.Address != "" {
		labels = append(labels, semconv.ServerAddress(s.Client.Address))
	}
	if s.Command != "" {
		labels = append(labels, commandKey.String(s.Command))
	}
	if s.Inline {
		labels = append(labels, inlineKey.Bool(true))
	}
	return labels
}

func errorType(err error) attribute.KeyValue {
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return semconv.ErrorTypeKey.String("timeout")
	case errors.Is(err, context.Canceled):
		return semconv.ErrorTypeKey.String("canceled")
	}
	return semconv.ErrorTypeOther
}
