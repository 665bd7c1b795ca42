package async

import (
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
)

// Telemetry traces and measures a bus. The package otelasync makes one.
type Telemetry interface {
	// AsyncObserver is for the bus alone.
	AsyncObserver() observe.Observer
}
