// Package outage logs trouble that a process waits out. It writes one line at the start, one now and then, and one at
// the end, however many operations fail meanwhile.
package outage

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/guard"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
)

const (
	// remindEvery is the time between two lines about one outage.
	remindEvery = time.Minute
	// forgetAfter drops an activity that failed and has not been tried since, such as a send that was given up.
	forgetAfter = 30 * time.Second
)

// Log follows the activities that depend on one server. An outage lasts from
// the first failure until each activity that failed has worked again.
type Log struct {
	logger *slog.Logger
	prefix string
	// down spares the activities that work from taking the lock.
	down atomic.Bool

	mu sync.Mutex
	// failing has the time of each activity's last failure.
	failing     map[string]time.Time
	began, told time.Time
}

// New returns a log whose lines start with prefix, such as "postgres".
func New(logger *slog.Logger, prefix string) *Log {
	return &Log{logger: guard.Logger(logger), prefix: prefix, failing: map[string]time.Time{}}
}

// Failed notes that an activity, worded to follow "cannot", will be tried again.
func (l *Log) Failed(activity string, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	l.failing[activity] = now
	switch {
	case !l.down.Swap(true):
		l.began, l.told = now, now
		l.logger.Warn(l.prefix+": cannot "+activity+"; trying again", "error", err.Error())
	case now.Sub(l.told) >= remindEvery:
		l.told = now
		l.logger.Warn(l.prefix+": still cannot "+strings.Join(slices.Sorted(maps.Keys(l.failing)),
			", ")+"; trying again",
			"error", err.Error(), "for", now.Sub(l.began).Round(time.Second))
	}
}

// Worked notes that an activity has succeeded. It is cheap while there is no outage.
func (l *Log) Worked(activity string) {
	if !l.down.Load() {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.failing, func(name string, last time.Time) bool {
		return name == activity || time.Since(last) >= forgetAfter
	})
	if len(l.failing) == 0 && l.down.Swap(false) {
		l.logger.Info(l.prefix+": working again", "after", time.Since(l.began).Round(time.Millisecond))
	}
}

// Retry calls fn until it works. It reports false if ctx ends or the backend is closed first.
func (l *Log) Retry(ctx context.Context, activity string, fn func() error) bool {
	for misses := 0; ctx.Err() == nil; misses++ {
		err := fn()
		switch {
		case err == nil:
			l.Worked(activity)
			return true
		case ctx.Err() != nil || errors.Is(err, driver.ErrClosed):
			return false
		}
		l.Failed(activity, redact.Error(err))
		driver.Pause(ctx, misses)
	}
	return false
}
