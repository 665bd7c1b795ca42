package sqlq

import (
	"context"
	"math"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Listener is a [Database] that can tell of other connections' messages. The engine glances at any other.
type Listener interface {
	// Listen does so, as far as it can, until ctx ends or it fails.
	Listen(ctx context.Context, tell func(Notice)) error
}

const listening = "listen for messages"

// startListening is called with the mutex, while the engine is open.
func (e *Engine) startListening() {
	e.listenOnce.Do(func() {
		if db, ok := e.db.(Listener); ok {
			e.goroutines.Go(func() { e.keepListening(db) })
		} else {
			e.goroutines.Go(e.glancer.run)
		}
		e.goroutines.Go(e.keepPolling)
		e.goroutines.Go(e.watchFlags)
	})
}

// keepListening runs from the first subscription on. A process that only sends needs no connection for it.
func (e *Engine) keepListening(db Listener) {
	for misses := 0; e.open.Err() == nil; misses++ {
		err := db.Listen(e.open, func(n Notice) {
			misses = 0
			e.report(listening, nil)
			e.hearing.Store(n.Topic != "")
			if n.Topic == "" {
				n.Due = anyDue
			}
			e.tell(n)
		})
		e.hearing.Store(false)
		if e.open.Err() == nil {
			e.report(listening, err)
			driver.Pause(e.open, misses)
		}
	}
}

// announce tells this process's subscriptions of its own messages, unless the database does.
// It never does for a row that is updated, which other processes find at their next poll.
func (e *Engine) announce(w work) {
	if row := w.successor; row != nil {
		e.tell(Notice{Topic: row.Topic, Due: w.ack.due, Wait: time.Duration(Micros(row.Wait)) * time.Microsecond})
	}
	if e.hearing.Load() {
		return
	}
	var last Notice
	for _, row := range w.insert {
		n := Notice{Topic: row.Topic, Due: math.MaxInt64, Wait: time.Duration(Micros(row.Wait)) * time.Microsecond}
		if n != last {
			e.tell(n)
			last = n
		}
	}
}

func (e *Engine) tell(n Notice) {
	switch {
	case n.Wait > NoticeHorizon:
	case n.Wait > 0:
		time.AfterFunc(n.Wait, func() { e.tell(Notice{Topic: n.Topic, Due: n.Due}) })
	default:
		e.mu.Lock()
		defer e.mu.Unlock()
		for w := range e.watches {
			if n.Topic == "" || n.Topic == w.topic {
				w.want(n.Due)
			}
		}
		for w := range e.flowWatches {
			if n.Topic == "" || wire.IsFlow(n.Topic) && wire.WorkTopic(n.Topic) == w.topic {
				w.changed()
			}
		}
	}
}
