package recipes

import (
	"context"

	"github.com/asyncgen/asyncgen/runtime/async"
)

// Exports lets no tenant have more than two workers.
type Exports interface {
	//async:command limit=2/tenant
	Export(ctx context.Context, tenant string, year int) error
}

// StopExports cancels what one tenant has asked for.
func StopExports(ctx context.Context, bus *async.Bus, tenant string) (int, error) {
	return bus.Backlog().Cancel(ctx, async.BacklogQuery{Command: "recipes.Exports.Export", Key: tenant})
}
