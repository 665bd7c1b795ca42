package sqlq

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

const (
	// A quick poll comes after a quarter of the time since this process last sent to itself in a
	// transaction, within these bounds.
	minQuickPoll, maxQuickPoll = 2 * time.Millisecond, 50 * time.Millisecond
	// longTx is how long after such a send a commit may be its transaction's.
	longTx = time.Minute
)

// quickPoller finds new rows on a database that has no notifications.
// A query that locks nothing asks which of this process's topics have a row that is due.
//
// It goes back no further than [NoticeHorizon], since an old snapshot keeps each deleted row in the index.
// The usual poll finds the rest.
type quickPoller struct {
	*Engine
	hurried signal
	// lastSend is the time of that send, or nil.
	lastSend atomic.Pointer[time.Time]
}

func (g *quickPoller) run() {
	for misses := 0; driver.Sleep(minQuickPoll, g.open.Done()); {
		began := time.Now()
		err := g.tellDue(brief, NoticeHorizon.Microseconds())
		g.report(listening, err)
		if err != nil {
			driver.Pause(g.open, misses)
			misses++
			continue
		}
		misses = 0
		select {
		case <-time.After(min(g.sinceSend()/4, maxQuickPoll) - time.Since(began) - minQuickPoll):
		case <-g.hurried:
		case <-g.open.Done():
		}
	}
}

// sentInTx notes rows whose commit this process may not see.
func (g *quickPoller) sentInTx(put []driver.Envelope) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if slices.ContainsFunc(put, func(e driver.Envelope) bool {
		n := NoticeOf(&e)
		return n.Wait <= 0 && g.watches[n.Topic] != nil
	}) {
		g.lastSend.Store(new(time.Now()))
		g.hurried.raise()
	}
}

// committed notes the end of a transaction that may have such rows.
func (g *quickPoller) committed() {
	if g.sinceSend() < longTx {
		g.hurried.raise()
	}
}

func (g *quickPoller) sinceSend() time.Duration {
	if at := g.lastSend.Load(); at != nil {
		return time.Since(*at)
	}
	return driver.Forever
}
