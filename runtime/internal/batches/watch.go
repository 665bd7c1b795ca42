package batches

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// A batch is looked at within these bounds after a member has ended.
const minPause, maxPause = 4 * time.Millisecond, 300 * time.Millisecond

// Watcher finishes a batch soon after its last member has ended in this process.
// It only saves time: what it misses, a sweep finds.
type Watcher struct {
	batches *Batches
	wake    chan struct{}

	mu sync.Mutex
	// ends counts, by batch, the members that have ended since the last look.
	// fresh has the batches that nobody follows yet.
	ends  map[string]int
	fresh []string
}

// NewWatcher returns one that does nothing until Run.
func (bs *Batches) NewWatcher() *Watcher {
	return &Watcher{batches: bs, wake: make(chan struct{}, 1), ends: map[string]int{}}
}

// MemberEnded tells of one whose end has committed.
func (w *Watcher) MemberEnded(id string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, known := w.ends[id]; !known {
		w.fresh = append(w.fresh, id)
		select {
		case w.wake <- struct{}{}:
		default:
		}
	}
	w.ends[id]++
}

// Run follows each batch that has members ending, until ctx ends. It calls begun at once.
func (w *Watcher) Run(ctx context.Context, begun func()) {
	begun()
	var following sync.WaitGroup
	defer following.Wait()
	following.Go(func() { w.batches.keepSweeping(ctx) })
	for {
		select {
		case <-w.wake:
		case <-ctx.Done():
			return
		}
		w.mu.Lock()
		for _, id := range w.fresh {
			following.Go(func() { w.follow(ctx, id) })
		}
		w.fresh = nil
		w.mu.Unlock()
	}
}

// follow looks again when half of the members that are left should have ended, and less and less often once none do.
func (w *Watcher) follow(ctx context.Context, id string) {
	var s state
	for pause := minPause; driver.Sleep(pause, ctx.Done()); {
		ends := w.take(id)
		left, err := w.batches.look(ctx, id, &s)
		switch {
		case ends > 0 && left > 0:
			pause = min(max(pause*time.Duration(left)/time.Duration(2*ends), minPause), maxPause)
		case pause < maxPause && (left > 0 || err != nil):
			pause = min(8*pause, maxPause)
		case w.forget(id):
			return
		}
	}
}

func (w *Watcher) take(id string) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	ends := w.ends[id]
	w.ends[id] = 0
	return ends
}

// forget reports false if another member has ended.
func (w *Watcher) forget(id string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ends[id] > 0 {
		return false
	}
	delete(w.ends, id)
	return true
}

// Chore is in place of Run, for a test in which every count has committed.
func (w *Watcher) Chore() driver.Chore { return driver.Chore{Do: w.lookAtAll} }

func (w *Watcher) lookAtAll(ctx context.Context) (_ time.Time, err error) {
	w.mu.Lock()
	ids := slices.Sorted(maps.Keys(w.ends))
	clear(w.ends)
	w.fresh = nil
	w.mu.Unlock()
	for _, id := range ids {
		_, failure := w.batches.look(ctx, id, new(state))
		err = errors.Join(err, failure)
	}
	return time.Time{}, err
}

// look finishes a batch if its tally is complete, and returns how many members are left.
// It keeps the record in s for the next look.
func (bs *Batches) look(ctx context.Context, id string, s *state) (left int, err error) {
	if s.Version == 0 {
		*s, err = bs.load(ctx, id)
	}
	if err != nil || s.Version == 0 || !s.Value.Finished.IsZero() {
		return 0, err
	}
	t, err := bs.tally(ctx, bs.Queue, id)
	if left = s.Value.Total - t.ended(); err != nil || left > 0 {
		return left, err
	}
	err = bs.commitFinish(ctx, id, s)
	*s = state{}
	return 0, err
}
