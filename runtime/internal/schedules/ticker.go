package schedules

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// A command that has not started counts as lost, as when it was purged, once its queue is empty and it is older than
// inTransit. Otherwise it does after a patience that doubles with each such loss.
const (
	inTransit   = 2 * time.Second
	minPatience = 30 * time.Second
	maxPatience = time.Hour
)

// Ticker sends the ticks of a process that has no store, and so is the only one that runs them.
// Its commands have no rows, so it keeps in memory which of them are unfinished.
type Ticker struct {
	// Publish sends commands. Timeout bounds one try at that, and Closing all of them.
	Publish func(context.Context, driver.Write) error
	Timeout time.Duration
	Closing context.Context
	// Depth is nil where the backend cannot count.
	Depth  func(ctx context.Context, topic string, limit int) (driver.Depth, error)
	Paused func(queue string) bool
	Now    func() time.Time

	mu     sync.Mutex
	byName map[string]*ticks
}

// ticks is how far the commands of one timer have come.
type ticks struct {
	// unfinished has the instances of the tick last, which were last heard of at heard.
	last, heard time.Time
	unfinished  map[int]bool
	// running has the instances that run, of any tick.
	running map[int]bool
	// lost counts the ticks in a row that were given up, and skipped the commands that met one which was running.
	lost, skipped int
}

func (k *Ticker) with(name string, fn func(*ticks)) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.byName == nil {
		k.byName = map[string]*ticks{}
	}
	if k.byName[name] == nil {
		k.byName[name] = &ticks{unfinished: map[int]bool{}, running: map[int]bool{}}
	}
	fn(k.byName[name])
}

// skipsOf is 0 for a nil ticker.
func (k *Ticker) skipsOf(name string) (n int) {
	if k != nil {
		k.with(name, func(t *ticks) { n = t.skipped })
	}
	return n
}

func isExclusive(route *command.Route, head *wire.Header) bool {
	return route.Timer != wire.Plan{} && !route.Timer.Overlap && head.Replays == 0
}

// Starts reports false for a command that must be skipped, since that of another tick is running.
// One of the two was then taken for lost, or sent by an earlier process.
func (k *Ticker) Starts(route *command.Route, head *wire.Header) (starts bool) {
	if !isExclusive(route, head) {
		return true
	}
	k.with(route.Name, func(t *ticks) {
		starts = !t.running[head.TickIndex]
		t.running[head.TickIndex] = true
		if !starts {
			t.skipped++
			t.end(head)
		}
	})
	return starts
}

// Settled is told of each delivery, whether it has started, and whether the command has ended.
// due is that of any retry.
func (k *Ticker) Settled(route *command.Route, head *wire.Header, started, ended bool, due time.Time) {
	if !isExclusive(route, head) {
		return
	}
	k.with(route.Name, func(t *ticks) {
		if started {
			delete(t.running, head.TickIndex)
			t.lost = 0
			t.heard = later(t.heard, later(due, k.Now()))
		}
		if ended {
			t.end(head)
		}
	})
}

func (t *ticks) end(head *wire.Header) {
	if head.Tick.Equal(t.last) {
		delete(t.unfinished, head.TickIndex)
	}
}

// isBusy reports whether a timer's last tick is unfinished.
func (k *Ticker) isBusy(ctx context.Context, timer Timer) bool {
	var running, unfinished, lost int
	var age time.Duration
	k.with(timer.name, func(t *ticks) {
		running, unfinished = len(t.running), len(t.unfinished)
		lost = t.lost
		age = k.Now().Sub(t.heard)
	})
	switch {
	case running+unfinished == 0:
		return false
	case running > 0 || age < inTransit || k.Paused(timer.mark.Queue):
		return true
	case age < k.patienceFor(ctx, wire.Topic(timer.all.Queue, timer.mark.Queue), lost):
		return true
	}
	k.with(timer.name, func(t *ticks) { t.lost++ })
	return false
}

func (k *Ticker) patienceFor(ctx context.Context, topic string, lost int) time.Duration {
	ctx, cancel := context.WithTimeout(ctx, k.Timeout/2)
	defer cancel()
	if k.Depth != nil {
		if depth, err := k.Depth(ctx, topic, 1); err != nil {
			return maxPatience
		} else if depth.Waiting == 0 {
			return 0
		}
	}
	return min(minPatience<<min(lost, 10), maxPatience)
}

// send publishes the commands of a tick. It waits for a backend that is down, but does not
// repeat a publish that timed out and so may have arrived.
func (k *Ticker) send(ctx context.Context, timer Timer, tick time.Time, put []driver.Envelope) (err error) {
	k.with(timer.name, func(t *ticks) {
		t.last = tick
		t.heard = k.Now()
		clear(t.unfinished)
		for i := range put {
			t.unfinished[i] = true
		}
	})
	ctx, cancel := driver.Either(driver.Unbounded(ctx), k.Closing)
	defer cancel()
	for i := 0; err == nil && i < len(put); i++ {
		if !timer.all.Outage.Retry(ctx, "send a tick of "+timer.name, func() error {
			err = k.publish(ctx, put[i])
			if errors.As(err, new(*command.MayRunError)) {
				return nil
			}
			return err
		}) {
			err = cmp.Or(err, context.Cause(ctx))
		}
	}
	return err
}

func (k *Ticker) publish(ctx context.Context, e driver.Envelope) error {
	ctx, cancel := context.WithTimeout(ctx, k.Timeout)
	defer cancel()
	e.Message = e.Message.Copy()
	err := k.Publish(ctx, driver.Write{Put: []driver.Envelope{e}})
	if err != nil && ctx.Err() != nil && !driver.IsNotSent(err) {
		return &command.MayRunError{ID: e.Message.UUID, Err: err}
	}
	return err
}
