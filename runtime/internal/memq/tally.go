package memq

import (
	"context"
	"maps"
)

// tallies keeps each count until its tally is dropped.
type tallies struct{ *Queue }

func (t tallies) Read(_ context.Context, name string) (map[string]int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.tallies[name]), context.Cause(t.life)
}

func (t tallies) Drop(_ context.Context, name string) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.tallies, name)
	return nil
}

// tally adds the lease's count, if it has one.
func (l *lease) tally() {
	q, c := l.queue, l.Count()
	if c == nil {
		return
	}
	if q.tallies[c.Name] == nil {
		q.tallies[c.Name] = map[string]int{}
	}
	q.tallies[c.Name][c.Kind]++
}
