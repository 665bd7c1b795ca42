package otelasync_test

import (
	"context"
	"errors"
	"fmt"

	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/asyncgen/asyncgen/example/shop"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/memory"
	"github.com/asyncgen/asyncgen/runtime/otelasync"
)

func ExampleNew() {
	ctx, spans := context.Background(), tracetest.NewSpanRecorder()
	telemetry := otelasync.New(otelasync.WithTracerProvider(trace.NewTracerProvider(trace.WithSpanProcessor(spans))))
	bus, err := async.New(memory.New(), async.Config{Queue: "shop", Telemetry: telemetry})
	shop.Check(errors.Join(err, shop.RegisterStock(bus, shop.Stock{}), bus.Start(ctx)))
	_, err = shop.NewStockCommands(bus).Take(ctx, 1)
	shop.Check(errors.Join(err, bus.Close()))

	for _, span := range spans.Started() {
		fmt.Println(span.Name())
	}
	// Output:
	// call shop
	// process shop
	// reply shop
}
