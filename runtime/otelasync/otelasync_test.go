package otelasync_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/memory"
	"github.com/asyncgen/asyncgen/runtime/otelasync"
)

func newRig(t *testing.T) (*backendtest.Rig, *memory.Backend) {
	backend := memory.New()
	t.Cleanup(func() { _ = backend.Close() })
	r := backendtest.NewRig(t, func(testing.TB) async.Backend { return backend })
	r.Queue = "shop"
	return r, backend
}

func TestOneTraceLeadsFromTheCallToTheMethod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := newRig(t)
		spans, store := tracetest.NewSpanRecorder(), memory.New()
		t.Cleanup(func() { _ = store.Close() })
		provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
		cfg := async.Config{Store: store, Telemetry: otelasync.New(otelasync.WithTracerProvider(provider))}
		ctx, request := provider.Tracer("test").Start(t.Context(), "request")
		worker := r.Worker(cfg, func(ctx context.Context, n int) error {
			if trace.SpanContextFromContext(ctx).TraceID() != request.SpanContext().TraceID() {
				t.Errorf("job %d is outside the trace", n)
			}
			if info, _ := async.InfoFrom(ctx); n == 1 && info.Attempt == 1 {
				return errors.New("postgres://user:secret@db is down")
			}
			return nil
		})
		jobs := testjobs.NewJobsProducer(r.Bus(cfg))
		r.Must(jobs.Do(async.With(ctx, async.Dedupe("through the outbox")), 1))
		time.Sleep(time.Second)
		_, err := jobs.Ask(ctx, 2)
		r.Must(errors.Join(err, worker.SetMode(ctx, "do", async.Inline), testjobs.NewJobsProducer(worker).Do(ctx, 3)))
		request.End()
		synctest.Wait()

		names := map[trace.SpanID]string{}
		for _, span := range spans.Ended() {
			names[span.SpanContext().SpanID()] = span.Name()
		}
		var got []string
		for _, span := range spans.Ended() {
			if span.SpanContext().TraceID() != request.SpanContext().TraceID() {
				t.Errorf("%s is outside the trace", span.Name())
			}
			line := fmt.Sprintf("%s > %s (%s)", names[span.Parent().SpanID()], span.Name(), span.SpanKind())
			if span.Status().Code == codes.Error {
				line += ": " + span.Status().Description
			}
			got = append(got, line)
		}
		slices.Sort(got)
		if diff := cmp.Diff([]string{
			" > request (internal)",
			"call shop > process shop (consumer)",
			"call shop > reply shop (client)",
			"request > call shop (producer)",
			"request > send shop (producer)",
			"request > send shop (producer)",
			"send shop > process shop (consumer)",
			"send shop > process shop (consumer)",
			"send shop > process shop (consumer): postgres://user:xxxxx@db is down",
			"send shop > relay shop (client)",
			// The retry has waited in the outbox.
			"send shop > relay shop (client)",
		}, got); diff != "" {
			t.Error(diff)
		}
	})
}

func TestMetrics(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, backend := newRig(t)
		reader := sdkmetric.NewManualReader()
		telemetry := otelasync.New(
			otelasync.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))))
		bus := r.Bus(async.Config{Telemetry: telemetry, HoldTimeout: time.Second})
		r.Must(testjobs.RegisterJobs(bus, testjobs.Func(func(_ context.Context, n int) error {
			time.Sleep(time.Second)
			return []error{nil, testjobs.ErrDeclined, errors.New("broken")}[n]
		})))
		jobs := testjobs.NewJobsProducer(bus)
		r.Must(errors.Join(jobs.Thrice(t.Context(), 0), jobs.Thrice(t.Context(), 1), jobs.Thrice(t.Context(), 2)))
		r.Must(jobs.Thrice(async.With(t.Context(), async.After(time.Hour)), 0))
		r.Publish(backend, "1", "{}", "async-command", "chosen by a stranger")
		time.Sleep(5 * time.Second)
		r.Must(bus.Start(t.Context()))
		time.Sleep(time.Minute)

		got := collect(r, reader)
		maps.DeleteFunc(got, func(key string, value float64) bool {
			return value == 0 && !strings.Contains(key, "duration")
		})
		if diff := cmp.Diff(map[string]float64{
			"messaging.client.sent.messages thrice":       4,
			"messaging.client.operation.duration thrice":  0,
			"messaging.client.consumed.messages thrice":   5,
			"asyncgen.commands.finished thrice succeeded": 1,
			"asyncgen.commands.finished thrice rejected":  1,
			"asyncgen.commands.finished thrice dead":      1,
			"asyncgen.commands.finished dead":             1,
			"asyncgen.commands.dead thrice exhausted":     1,
			"asyncgen.commands.dead unknown":              1,
			"asyncgen.tries.failed thrice _OTHER":         3,
			"asyncgen.queue.wait.duration thrice":         15,
			"messaging.process.duration thrice":           2,
			"messaging.process.duration thrice _OTHER":    3,
			"asyncgen.queue.depth delayed":                1,
			"asyncgen.queue.depth dead":                   2,
		}, got); diff != "" {
			t.Error(diff)
		}
		r.Must(bus.Close())
		if _, ok := collect(r, reader)["asyncgen.queue.depth dead"]; ok {
			t.Error("a closed bus is still counted")
		}
	})
}

// collect sums each metric by the values of its labels, apart from those that name the queue and the operation.
func collect(r *backendtest.Rig, reader sdkmetric.Reader) map[string]float64 {
	var data metricdata.ResourceMetrics
	r.Must(reader.Collect(r.Context(), &data))
	sums := map[string]float64{}
	for _, m := range data.ScopeMetrics[0].Metrics {
		add := func(labels attribute.Set, value float64) {
			key := m.Name
			for _, label := range labels.ToSlice() {
				if !strings.HasPrefix(string(label.Key), "messaging.") {
					key += " " + label.Value.AsString()
				}
			}
			sums[key] += value
		}
		var points []metricdata.DataPoint[int64]
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			points = data.DataPoints
		case metricdata.Gauge[int64]:
			points = data.DataPoints
		case metricdata.Histogram[float64]:
			for _, p := range data.DataPoints {
				add(p.Attributes, p.Sum)
			}
		}
		for _, p := range points {
			add(p.Attributes, float64(p.Value))
		}
	}
	return sums
}

func TestWaitingIsCountedByCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := newRig(t)
		reader, starts := sdkmetric.NewManualReader(), r.NewStarts("held0", "busy0", "busy1")
		bus := r.FlowWorker(async.Config{
			Telemetry: otelasync.New(
				otelasync.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)))),
		}, starts.Run)
		jobs := testjobs.NewFlowProducer(bus)
		for n := range 5 {
			r.Must(errors.Join(jobs.Ordered(t.Context(), "held", n), jobs.Limited(t.Context(), "busy", n)))
		}
		starts.End("held0", async.Permanent(errors.New("broken")))
		time.Sleep(time.Second)
		flow := func() map[string]float64 {
			got := collect(r, reader)
			maps.DeleteFunc(got, func(key string, _ float64) bool {
				return !strings.Contains(key, ".flow.") && !strings.Contains(key, ".sequences.")
			})
			return got
		}
		want := map[string]float64{
			"asyncgen.flow.waiting order":          4,
			"asyncgen.flow.waiting limit":          3,
			"asyncgen.flow.waiting rate":           0,
			"asyncgen.flow.waiting limit_and_rate": 0,
			"asyncgen.sequences.held":              1,
		}
		if diff := cmp.Diff(want, flow()); diff != "" {
			t.Error(diff)
		}

		starts.End("busy0", nil)
		starts.End("busy1", nil)
		_, err := bus.DeadLetters().DeleteCommand(t.Context(), "ordered")
		r.Must(err)
		time.Sleep(time.Minute)
		for key := range want {
			want[key] = 0
		}
		if diff := cmp.Diff(want, flow()); diff != "" {
			t.Error(diff)
		}
	})
}
