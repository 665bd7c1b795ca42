// Package agencies serves travel agencies, which are the airline's tenants.
package agencies

import (
	"context"
	"time"
)

//go:generate go tool asyncgen

// Statements makes the agencies' statements.
type Statements interface {
	// Export makes the statement of the day that is so many days back.
	// The limit keeps one agency from taking all workers.
	//
	//async:command limit=2/agency
	Export(ctx context.Context, agency string, daysBack int) error
}

// Slow stands in for a slow report.
type Slow struct{}

// Export takes a second.
func (Slow) Export(ctx context.Context, _ string, _ int) error {
	select {
	case <-time.After(time.Second):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
