package sqlq

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// A group is cut off after so many calls or bytes.
const (
	maxGroup      = 1000
	maxGroupBytes = 8 << 20
)

// committing is the activity of all committers, in the log.
const committing = "write"

// committer commits one group at a time. A group is whatever came while the last was
// committing, so callers share a commit under load and a lone one waits for nothing.
type committer struct {
	*Engine
	arrived signal
	// regulars belongs to its goroutine.
	regulars regulars

	mu      sync.Mutex
	waiting []*request
	// obstacle is why the committer has no writer.
	obstacle error
}

type request struct {
	work
	attempt
	done chan struct{}
}

func (e *Engine) startCommitter() *committer {
	l := &committer{Engine: e, arrived: newSignal()}
	e.goroutines.Go(l.run)
	return l
}

// do carries out w, and tries again until ctx ends while the fault may pass.
// Doing so after a lost commit may make a duplicate with the same ID, unless that commit has a receipt.
// With no committer, it has a transaction to itself.
func (e *Engine) do(ctx context.Context, l *committer, w work) (attempt, error) {
	maybe, alone := false, l == nil
	for misses := 0; ; misses++ {
		var a attempt
		if alone {
			a = e.alone(ctx, w)
		} else {
			a = l.submit(ctx, w)
		}
		if a.maybe && a.receipt != "" && len(w.Put) > 0 {
			committed, err := e.hasCommitted(ctx, a.receipt)
			switch {
			case err != nil:
				return attempt{}, fmt.Errorf("%w: %s", a.err, err.Error())
			case committed:
				a = attempt{}
			}
			a.maybe = false
		}
		maybe = maybe || a.maybe
		switch {
		case a.err == nil:
			e.report(committing, nil)
			e.announce(w.Put, a.changed, a.now)
			return a, nil
		case a.unmet() || ctx.Err() != nil || e.life.Err() != nil:
		case a.shared && a.fault != Lost:
			// The fault may be a neighbour's.
			alone = true
			continue
		case a.fault == Busy && w.Impatient:
			a.err = fmt.Errorf("%w: %w", driver.ErrLocked, a.err)
		case a.fault != Refused:
			if a.fault != Busy {
				e.report(committing, a.err)
			} else if len(w.Set) > 0 && !e.dialect.OneWriter {
				// Each further wait for its record would hold up the committer.
				alone = true
			}
			if driver.Pause(ctx, misses) {
				continue
			}
		}
		if ctx.Err() != nil && !a.unmet() && !errors.Is(a.err, ctx.Err()) {
			a.err = fmt.Errorf("%w: %w", a.err, ctx.Err())
		}
		if maybe {
			return attempt{}, a.err
		}
		return attempt{}, driver.NotSent(a.err)
	}
}

func (e *Engine) alone(ctx context.Context, w work) attempt {
	r, u := &request{work: w}, urgent
	if w.isLarge() {
		u = slow
	}
	err := e.connections.run(ctx, u, timeout(w.size()), func(ctx context.Context) error {
		writer, err := e.db.Writer(ctx)
		if err == nil {
			e.commitGroup(ctx, writer, []*request{r})
		}
		return err
	})
	if err != nil {
		return attempt{err: err, fault: Busy}
	}
	return r.attempt
}

func (l *committer) submit(ctx context.Context, w work) attempt {
	if err := errors.Join(ctx.Err(), context.Cause(l.life)); err != nil {
		return attempt{err: err}
	}
	r := &request{work: w, done: make(chan struct{})}
	l.mu.Lock()
	l.waiting = append(l.waiting, r)
	l.mu.Unlock()
	l.arrived.raise()

	var why error
	select {
	case <-r.done:
		return r.attempt
	case <-ctx.Done():
		why = ctx.Err()
	case <-l.life.Done():
		why = driver.ErrClosed
	}
	l.mu.Lock()
	at, obstacle := slices.Index(l.waiting, r), l.obstacle
	if at >= 0 {
		l.waiting = slices.Delete(l.waiting, at, at+1)
	}
	l.mu.Unlock()
	switch {
	case at >= 0 && obstacle != nil:
		return attempt{err: fmt.Errorf("%w: %w", obstacle, why)}
	case at >= 0:
		return attempt{err: fmt.Errorf("the database is busy or not answering: %w", why)}
	case len(w.claims) > 0:
		// Rows that were claimed for nobody would look like a crash.
		<-r.done
		return r.attempt
	}
	return attempt{err: fmt.Errorf("the database has not confirmed the commit: %w", why), maybe: true}
}

func (l *committer) run() {
	for misses := 0; ; {
		select {
		case <-l.arrived:
		case <-l.life.Done():
			return
		}
		for l.busy() && l.life.Err() == nil {
			if l.turn() {
				misses = 0
			} else {
				driver.Pause(l.life, misses)
				misses++
			}
		}
	}
}

func (l *committer) busy() bool {
	// Callers that the last commit woke get the chance to join the next.
	runtime.Gosched()
	l.regulars.await(l.count, l.arrived)
	return l.count() > 0
}

func (l *committer) count() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.waiting)
}

// turn gets the writer before it takes a group, so that whoever gives up meanwhile knows that nothing was written.
func (l *committer) turn() bool {
	ctx, cancel := bounded(l.life, statementTimeout)
	writer, err := l.db.Writer(ctx)
	cancel()
	l.mu.Lock()
	if l.obstacle = err; err != nil {
		l.mu.Unlock()
		l.report(committing, err)
		return false
	}
	group, size := l.take()
	l.mu.Unlock()

	ctx, cancel = bounded(l.life, timeout(size))
	defer cancel()
	began := time.Now()
	l.commitGroup(ctx, writer, group)
	l.regulars.expect(len(group), l.count(), time.Since(began))
	for _, r := range group {
		close(r.done)
	}
	return true
}

// take leaves a request for the next group if this one already sets one of its keys.
func (l *committer) take() (group []*request, size int) {
	group = make([]*request, 0, min(len(l.waiting), maxGroup))
	keys := map[string]bool{}
	l.waiting = slices.DeleteFunc(l.waiting, func(r *request) bool {
		if len(group) == maxGroup || size >= maxGroupBytes ||
			slices.ContainsFunc(r.Set, func(rec driver.Record) bool { return keys[rec.Key] }) {
			return false
		}
		for _, rec := range r.Set {
			keys[rec.Key] = true
		}
		group, size = append(group, r), size+r.size()
		return true
	})
	return group, size
}
