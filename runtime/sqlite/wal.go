package sqlite

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/outage"
)

const (
	// maxWAL is well over the 4 MiB at which SQLite starts the log again by itself. It never makes the file smaller.
	maxWAL      = 16 << 20
	walInterval = time.Second
	// walPatience is how many tries in a row may meet a reader before that is logged.
	walPatience = 5
)

// keepWALShort truncates a write-ahead log that has grown, until stop is called. It
// cannot while a reader has an older state of the file open, and then says so.
func (db *database) keepWALShort(path string, logger *slog.Logger) (stop func()) {
	const activity = "shrink the write-ahead log"
	ctx, cancel := context.WithCancel(context.Background())
	done, log := make(chan struct{}), outage.New(logger, "sqlite")
	go func() {
		defer close(done)
		for misses := 0; driver.Sleep(walInterval, ctx.Done()); {
			info, err := os.Stat(path + "-wal")
			if err != nil || info.Size() <= maxWAL || db.truncateWAL(ctx) {
				misses = 0
				log.Worked(activity)
				continue
			}
			misses++
			if misses >= walPatience && ctx.Err() == nil {
				log.Failed(activity, fmt.Errorf("%s-wal has %d MiB, "+
					"and grows for as long as a transaction or the rows of a query stay open", path, info.Size()>>20))
			}
		}
	}()
	return func() {
		cancel()
		<-done
	}
}

func (db *database) truncateWAL(ctx context.Context) bool {
	checkpoint := func(mode string) (busy bool, left int) {
		var frames, copied int
		err := db.eager.QueryRowContext(ctx, "PRAGMA wal_checkpoint("+mode+")").Scan(&busy, &frames, &copied)
		return busy || err != nil, frames - copied
	}
	// The bulk is copied while others go on writing.
	checkpoint("PASSIVE")
	wait, cancel := context.WithTimeout(ctx, walInterval)
	defer cancel()
	if db.gate.enter(wait, func() error { return nil }) != nil {
		return false
	}
	defer db.gate.leave()
	// Another process's write, or a short read, is soon over.
	// A reader that keeps frames from being copied is not waited for.
	for range 10 {
		if busy, left := checkpoint("TRUNCATE"); !busy || left > 0 {
			return !busy
		}
		time.Sleep(knock)
	}
	return false
}
