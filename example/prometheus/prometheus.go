// Package prometheus shows how to serve a bus's metrics to Prometheus. Copy it.
package prometheus

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/otelasync"
)

// New returns the value for async.Config.Telemetry, and the handler for /metrics.
func New() (async.Telemetry, http.Handler, error) {
	registry := prometheus.NewRegistry()
	reader, err := exporter.New(exporter.WithRegisterer(registry), exporter.WithoutScopeInfo())
	if err != nil {
		return nil, nil, err
	}
	provider := metric.NewMeterProvider(metric.WithReader(reader))
	return otelasync.New(otelasync.WithMeterProvider(provider)), promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
		nil
}
