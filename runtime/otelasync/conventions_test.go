package otelasync_test

import (
	"context"
	"fmt"
	"maps"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/memory"
	"github.com/asyncgen/asyncgen/runtime/otelasync"
)

type texts = map[string]string

func expectAttributes(t *testing.T, name string, attributes []attribute.KeyValue, parts ...texts) {
	t.Helper()
	got, want := texts{}, texts{}
	for _, a := range attributes {
		got[string(a.Key)] = fmt.Sprint(a.Value.AsInterface())
	}
	for _, part := range parts {
		maps.Copy(want, part)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s: %s", name, diff)
	}
}

func TestAttributesFollowTheConventions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, queue := newRig(t)
		spans, reader, store := tracetest.NewSpanRecorder(), sdkmetric.NewManualReader(), memory.New()
		t.Cleanup(func() { _ = store.Close() })
		var id string
		bus := r.Sharing(async.FromWatermill(queue, queue, async.ConnectedTo("redis", "[::1]:6379"))).
			Worker(async.Config{Store: store, Telemetry: otelasync.New(
				otelasync.WithTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))),
				otelasync.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))),
			)}, func(ctx context.Context, _ int) error {
				info, _ := async.InfoFrom(ctx)
				id = info.ID
				return nil
			})
		_, err := testjobs.NewJobsProducer(bus).Ask(t.Context(), 2)
		r.Must(err)
		synctest.Wait()
		workers, err := bus.Workers(t.Context())
		r.Must(err)

		labels := texts{
			"messaging.system.name": "redis", "server.address": "::1", "server.port": "6379",
			"messaging.destination.name": "shop", "asyncgen.command": "ask",
		}
		message := texts{
			"messaging.client.id":               workers[0].ID,
			"messaging.message.id":              id,
			"messaging.message.conversation_id": id,
			"messaging.message.body.size":       "7",
		}
		call := texts{"messaging.operation.name": "call"}
		process := texts{"messaging.operation.name": "process"}
		sends := texts{"messaging.operation.type": "send"}
		want := map[string][]texts{
			"call shop": {labels, message, call, sends},
			"process shop": {
				labels, message, process, {"messaging.operation.type": "process", "asyncgen.attempt": "1"},
			},
			"reply shop": {labels, message, sends, {"messaging.operation.name": "reply"}},

			"messaging.client.sent.messages":      {labels, call},
			"messaging.client.operation.duration": {labels, call, sends},
			"messaging.client.consumed.messages":  {labels, process},
			"messaging.process.duration":          {labels, process},
		}
		for _, span := range spans.Ended() {
			expectAttributes(t, span.Name(), span.Attributes(), want[span.Name()]...)
			delete(want, span.Name())
			links := span.Links()
			if span.Parent().IsValid() && (len(links) != 1 || links[0].SpanContext.SpanID() != span.Parent().SpanID()) {
				t.Errorf("%s has the links %v", span.Name(), links)
			}
		}
		var data metricdata.ResourceMetrics
		r.Must(reader.Collect(t.Context(), &data))
		for _, m := range data.ScopeMetrics[0].Metrics {
			if want[m.Name] == nil {
				continue
			}
			switch data := m.Data.(type) {
			case metricdata.Sum[int64]:
				expectAttributes(t, m.Name, data.DataPoints[0].Attributes.ToSlice(), want[m.Name]...)
			case metricdata.Histogram[float64]:
				expectAttributes(t, m.Name, data.DataPoints[0].Attributes.ToSlice(), want[m.Name]...)
			}
			delete(want, m.Name)
		}
		for name := range want {
			t.Errorf("there is no %s", name)
		}
	})
}
