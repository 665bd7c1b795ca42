package sqlq

import (
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// NoticeHorizon is the longest wait that gets a notice, and a timer of its own.
const NoticeHorizon = 5 * time.Second

// Listener is a [Database] that can tell of other connections' messages. The engine polls any other more often.
type Listener interface {
	// Listen does so, as far as it can, until ctx ends or it fails.
	// A notice with no topic says that anything may be new.
	Listen(ctx context.Context, tell func(driver.Notice)) error
}

const listening = "listen for messages"

// watch is one call of Watch.
type watch struct {
	states []driver.State
	tell   func(driver.Notice)
}

// Watch implements [driver.Store].
func (e *Engine) Watch(
	topic string, states []driver.State, tell func(driver.Notice),
) (alive context.Context, done func(), err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := context.Cause(e.open); err != nil {
		return nil, nil, e.named(err)
	}
	e.listenOnce.Do(e.startListening)
	own := &watch{states, tell}
	e.watches[topic] = append(e.watches[topic], own)
	e.subscribers.Add(1)
	return e.open, func() {
		defer e.subscribers.Done()
		e.mu.Lock()
		defer e.mu.Unlock()
		e.watches[topic] = slices.DeleteFunc(e.watches[topic], func(w *watch) bool { return w == own })
		if len(e.watches[topic]) == 0 {
			delete(e.watches, topic)
		}
	}, nil
}

// startListening comes with the first watch. A process that only sends needs no connection for it.
func (e *Engine) startListening() {
	if db, ok := e.db.(Listener); ok {
		e.goroutines.Go(func() { e.keepListening(db) })
	} else {
		e.goroutines.Go(e.quickPoller.run)
	}
	e.goroutines.Go(e.keepPolling)
	e.goroutines.Go(e.watchFlags)
}

func (e *Engine) keepListening(db Listener) {
	for misses := 0; e.open.Err() == nil; misses++ {
		err := db.Listen(e.open, func(n driver.Notice) {
			misses = 0
			e.report(listening, nil)
			e.hearing.Store(n.Topic != "")
			if n.Topic != "" {
				e.tell(n)
			} else if e.tellDue(background, anyAge) != nil {
				e.tellAll()
			}
		})
		e.hearing.Store(false)
		if e.open.Err() == nil {
			e.report(listening, err)
			driver.Pause(e.open, misses)
		}
	}
}

// announce tells this process's watchers of its own new rows, unless the database does, and of those that it has
// changed at the time now. Other processes find a changed row at their next poll.
func (e *Engine) announce(put []driver.Envelope, changes []driver.Change, now int64) {
	var last driver.Notice
	tell := func(n driver.Notice) {
		if n != last && n.State != driver.Blocked {
			e.tell(n)
		}
		last = n
	}
	for _, c := range changes {
		if c.To.Token != 0 && c.To.Token == c.From.Token {
			// It keeps its lease.
			continue
		}
		wait := time.Duration(c.To.Due-now) * time.Microsecond
		tell(driver.Notice{Topic: c.To.Topic, State: c.To.State, Due: c.To.Due, Wait: wait})
	}
	for i := 0; i < len(put) && !e.hearing.Load(); i++ {
		tell(NoticeOf(&put[i]))
	}
}

// NoticeOf returns that of a message which has just been inserted.
func NoticeOf(e *driver.Envelope) driver.Notice {
	row := rowAtZero(e)
	wait := time.Duration(row.Due) * time.Microsecond
	return driver.Notice{Topic: row.Topic, State: row.State, Due: math.MaxInt64, Wait: wait}
}

func (e *Engine) tell(n driver.Notice) {
	switch {
	case n.Wait > NoticeHorizon:
	case n.Wait > 0:
		time.AfterFunc(n.Wait, func() { e.tell(driver.Notice{Topic: n.Topic, State: n.State, Due: n.Due}) })
	default:
		e.mu.Lock()
		defer e.mu.Unlock()
		for _, w := range e.watches[n.Topic] {
			if slices.Contains(w.states, n.State) {
				w.tell(n)
			}
		}
	}
}

// watched returns each topic and state that this process waits for, in order, as a notice of a row after the last.
func (e *Engine) watched() (all []driver.Notice) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, topic := range slices.Sorted(maps.Keys(e.watches)) {
		for state := range driver.Dead + 1 {
			if slices.ContainsFunc(e.watches[topic], func(w *watch) bool { return slices.Contains(w.states, state) }) {
				all = append(all, driver.Notice{Topic: topic, State: state, Due: math.MaxInt64})
			}
		}
	}
	return all
}

// tellAll has each watcher look for itself.
func (e *Engine) tellAll() {
	for _, n := range e.watched() {
		e.tell(n)
	}
}
