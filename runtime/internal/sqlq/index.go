package sqlq

import (
	"context"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

const indexEvery = time.Second

// Indexer is a [Database] whose index of tracking numbers does not keep itself.
type Indexer interface {
	// KeepIndex catches up with the table. A search is right without it, and only slower.
	KeepIndex(ctx context.Context) error
}

func (e *Engine) keepIndexed(db Indexer) {
	for driver.Sleep(indexEvery, e.open.Done()) {
		if err := db.KeepIndex(e.open); err == nil || e.db.Classify(err) == Refused {
			e.report("index tracking numbers", err)
		}
	}
}
