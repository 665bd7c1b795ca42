package postgres

import (
	"context"
	"time"
)

func Vacuum(ctx context.Context, b *Backend) error { return b.db.Vacuum(ctx) }

// HurryFloors has the next look at a sequence check the snapshots and the open writers.
func HurryFloors(b *Backend) {
	watch := &b.db.snapshots
	watch.mu.Lock()
	defer watch.mu.Unlock()
	watch.looks = looksPerCheck
	watch.checked = time.Time{}
}

// UseFloors has the next looks at sequences be those for an old snapshot.
func UseFloors(b *Backend) {
	watch := &b.db.snapshots
	watch.mu.Lock()
	defer watch.mu.Unlock()
	watch.looks = 0
	watch.floors.Store(newFloors(""))
}
