package sqlq

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// maxLitter is how many bytes of rows a process takes between two vacuums.
const maxLitter = 40 << 20

// Vacuumer is a [Database] that uses the room of a deleted row again only after a vacuum, and by itself runs
// those too seldom for a busy queue.
type Vacuumer interface {
	// Vacuum frees what it can in the table of messages.
	// It keeps nobody waiting, and does nothing if it has no right to or another is at it.
	Vacuum(ctx context.Context) error
}

// litter counts the bytes of the rows that this process has taken since its last vacuum.
// Each leaves its old versions behind.
type litter struct {
	bytes atomic.Int64
	full  signal
}

func (l *litter) add(msg *message.Message) {
	if l.bytes.Add(int64(sizeOf(msg))) >= maxLitter {
		l.bytes.Store(0)
		l.full.raise()
	}
}

func (e *Engine) keepVacuumed(db Vacuumer) {
	for {
		select {
		case <-e.litter.full:
		case <-e.open.Done():
			return
		}
		began := time.Now()
		// The next try may be too far off to tell when an outage ends.
		err := e.connections.run(e.open, slow, driver.Forever, db.Vacuum)
		if err == nil || e.db.Classify(err) == Refused {
			e.report("vacuum", err)
		}
		rest(began, e.open.Done())
	}
}
