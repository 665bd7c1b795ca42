package backendtest

import (
	"sync"
	"time"
)

const loadCallers = 16

// load is callers that send numbered jobs, up to a limit that the test raises.
type load struct {
	callers sync.WaitGroup

	mu sync.Mutex
	// changed tells the callers of a new limit, or of the stop.
	changed               sync.Cond
	stopped               bool
	limit, last, accepted int
	// outcomes has each call's error.
	outcomes map[int]error
}

func (f *Fleet) startLoad() *load {
	l := &load{outcomes: map[int]error{}}
	l.changed.L = &l.mu
	jobs := f.Producer()
	for range loadCallers {
		l.callers.Go(func() {
			for n, ok := l.next(); ok; n, ok = l.next() {
				err := jobs.Do(f.Context(), n)
				l.mu.Lock()
				if l.outcomes[n] = err; err == nil {
					l.accepted++
				}
				l.mu.Unlock()
				if err != nil {
					time.Sleep(50 * time.Millisecond)
				}
			}
		})
	}
	f.Cleanup(l.stop)
	return l
}

// next waits until another job may be sent, and returns its number. It reports false after the stop.
func (l *load) next() (n int, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.accepted >= l.limit && !l.stopped {
		l.changed.Wait()
	}
	l.last++
	return l.last, !l.stopped
}

// raise returns the new limit.
func (l *load) raise(by int) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.limit += by
	l.changed.Broadcast()
	return l.limit
}

func (l *load) count() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.accepted
}

func (l *load) stop() {
	l.mu.Lock()
	l.stopped = true
	l.changed.Broadcast()
	l.mu.Unlock()
	l.callers.Wait()
}
