package otelasync_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/otelasync"
)

// The workflow runs from the top four times.
func TestAWorkflowHasOneTraceAndRepeatsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := newRig(t)
		spans, reader := tracetest.NewSpanRecorder(), sdkmetric.NewManualReader()
		provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
		telemetry := otelasync.New(otelasync.WithTracerProvider(provider),
			otelasync.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))))
		shop := r.ShopWorker(async.Config{Telemetry: telemetry},
			func(ctx context.Context, s *backendtest.Shop, key string, n int) error {
				_, err := s.Charge(ctx, key, n)
				return errors.Join(
					err, async.Sleep(ctx, "nap", time.Hour), s.Notify(ctx, key, n), s.Refund(ctx, key, n),
				)
			}, func(context.Context, string, int) error {
				time.Sleep(time.Second)
				return nil
			})
		ctx, request := provider.Tracer("test").Start(t.Context(), "request")
		r.Must(async.Send(ctx, shop.Bus, testjobs.PlansOrderedCommand{Key: "a"}))
		time.Sleep(2 * time.Hour)

		got := map[string]int{}
		for _, span := range spans.Ended() {
			if span.SpanContext().TraceID() != request.SpanContext().TraceID() || span.Status().Code == codes.Error {
				t.Errorf("%s is outside the trace, or has failed", span.Name())
			}
			attributes := attribute.NewSet(span.Attributes()...)
			command, _ := attributes.Value("asyncgen.command")
			got[span.Name()+" "+command.AsString()]++
		}
		if diff := cmp.Diff(map[string]int{
			"send shop plan.ordered": 1, "send shop charge": 1, "send shop notify": 1,
			"send shop refund": 1, "process shop plan.ordered": 4, "process shop charge": 1,
			"process shop notify": 1, "process shop refund": 1,
		}, got); diff != "" {
			t.Error(diff)
		}
		counts := collect(r, reader)
		for _, name := range []string{"plan.ordered", "charge", "notify", "refund"} {
			for _, metric := range []string{
				"messaging.client.sent.messages %s", "messaging.client.consumed.messages %s",
				"asyncgen.commands.finished %s succeeded",
			} {
				if key := fmt.Sprintf(metric, name); counts[key] != 1 {
					t.Errorf("%s is %v", key, counts[key])
				}
			}
		}
		for key := range counts {
			if strings.Contains(key, "failed") {
				t.Errorf("it has counted %s", key)
			}
		}
	})
}
