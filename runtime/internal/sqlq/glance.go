package sqlq

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const (
	// A glance comes after a quarter of the time since this process last sent to itself in a
	// transaction, within these bounds.
	minGlance, maxGlance = 2 * time.Millisecond, 50 * time.Millisecond
	// longTx is how long after such a send a commit may be its transaction's.
	longTx = time.Minute
)

// glancer takes the place of notices.
// A query that locks nothing asks which of this process's topics have a row that is due.
//
// It goes back no further than [NoticeHorizon], since an old snapshot keeps each deleted row in the index.
// The poll finds the rest.
type glancer struct {
	*Engine
	hurried signal
	// lastSend is the time of that send, or nil.
	lastSend atomic.Pointer[time.Time]
}

func (g *glancer) run() {
	for misses := 0; driver.Sleep(minGlance, g.open.Done()); {
		began := time.Now()
		err := g.glance()
		g.report(listening, err)
		if err != nil {
			driver.Pause(g.open, misses)
			misses++
			continue
		}
		misses = 0
		select {
		case <-time.After(min(g.sinceSend()/4, maxGlance) - time.Since(began) - minGlance):
		case <-g.hurried:
		case <-g.open.Done():
		}
	}
}

func (g *glancer) glance() error {
	ctx, cancel := bounded(g.open, statementTimeout)
	defer cancel()
	return g.tellDue(ctx, g.topics(), NoticeHorizon.Microseconds())
}

// topics returns those in which this process waits for a row.
func (g *glancer) topics() []string {
	topics := g.watched()
	g.mu.Lock()
	defer g.mu.Unlock()
	for w := range g.flowWatches {
		inbox := wire.InboxTopic(w.topic)
		topics = append(topics, inbox, wire.CancelledTopic(inbox), wire.SentTopic(w.topic), wire.WakeTopic(w.topic))
		for level := range wire.Levels {
			topics = append(topics, wire.ReadyTopic(w.topic, level))
		}
	}
	return topics
}

// sentInTx notes rows whose commit this process may not see.
func (g *glancer) sentInTx(rows []Row) {
	topics := setOf(g.topics())
	if slices.ContainsFunc(rows, func(r Row) bool { return r.Wait <= 0 && topics[r.Topic] }) {
		g.lastSend.Store(new(time.Now()))
		g.hurried.raise()
	}
}

// committed notes the end of a transaction that may have such rows.
func (g *glancer) committed() {
	if g.sinceSend() < longTx {
		g.hurried.raise()
	}
}

func (g *glancer) sinceSend() time.Duration {
	if at := g.lastSend.Load(); at != nil {
		return time.Since(*at)
	}
	return driver.Forever
}
