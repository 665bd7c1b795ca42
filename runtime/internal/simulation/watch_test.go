package simulation

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// This file has the two ways in which a process learns of work: notices, and the sweep.

// watch is one call of Watch. The simulation chooses when each of the store's notices arrives.
type watch struct {
	process *process
	topic   string
	states  []driver.State
	tell    func(driver.Notice)

	// mu is the watch's own, since the store tells under its lock.
	mu sync.Mutex
	// pending has, for each state, the earliest due time of the notices that are on their way.
	pending map[driver.State]int64
}

func (l *storeLink) Watch(
	topic string, states []driver.State, tell func(driver.Notice),
) (alive context.Context, done func(), err error) {
	w := l.world
	own := &watch{process: l.process, topic: topic, states: states, tell: tell, pending: map[driver.State]int64{}}
	_, unwatch, err := w.memory.Watch(topic, states, own.keep)
	if err != nil {
		return nil, nil, err
	}
	alive, end := context.WithCancel(context.Background())
	w.mu.Lock()
	defer w.mu.Unlock()
	w.watches = append(w.watches, own)
	l.cutOff = append(l.cutOff, end)
	return alive, func() {
		unwatch()
		w.mu.Lock()
		defer w.mu.Unlock()
		w.watches = slices.DeleteFunc(w.watches, func(other *watch) bool { return other == own })
	}, nil
}

func (watch *watch) keep(n driver.Notice) {
	if watch.process.world.sabotage == dropsNotices && watch.process.slot == 1 {
		return
	}
	watch.mu.Lock()
	defer watch.mu.Unlock()
	due, ok := watch.pending[n.State]
	if !ok || n.Due < due {
		watch.pending[n.State] = n.Due
	}
}

// noticeMoves returns a move for each notice that is on its way.
func (w *world) noticeMoves() (moves []func()) {
	for _, watch := range w.watches {
		if watch.process.dead {
			continue
		}
		watch.mu.Lock()
		for _, state := range slices.Sorted(maps.Keys(watch.pending)) {
			moves = append(moves, func() { watch.arrive(state) })
		}
		watch.mu.Unlock()
	}
	return moves
}

func (watch *watch) arrive(state driver.State) {
	watch.mu.Lock()
	n := driver.Notice{Topic: watch.topic, State: state, Due: watch.pending[state]}
	delete(watch.pending, state)
	watch.mu.Unlock()
	watch.process.world.log("%s hears of %s:%s", watch.process.name, n.Topic, stateName(state))
	watch.tell(n)
}

// oweSweep lets one process walk through the lines once more. It follows what no commit tells of.
func (w *world) oweSweep() { w.live[0].oweSweep() }

func (p *process) oweSweep() {
	select {
	case p.sweepOwed <- struct{}{}:
	default:
	}
}

// Lines begins a walk only when one is owed, so that the sweep hides no waiter which a round has forgotten.
// It gives one line at a time, since the visits of several would race with the scheduler.
func (l *storeLink) Lines(ctx context.Context, after driver.Line) ([]driver.Line, error) {
	next := func() ([]driver.Line, error) {
		lines, err := l.world.memory.Lines(ctx, after)
		return lines[:min(1, len(lines))], err
	}
	isFirst := after == driver.Line{}
	if isFirst {
		select {
		case <-l.sweepOwed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	if !l.world.controlled {
		return nil, nil
	}
	lines, err := ask(ctx, l.process, fmt.Sprintf("line after %.12s", after.Name), next)
	if err != nil {
		l.oweSweep()
	}
	return lines, err
}
