package worker

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// running is the deliveries whose methods have started, or are about to.
type running struct {
	mu  sync.Mutex
	set map[*delivery]wire.Try
}

// add reports false, and adds nothing, once closing has ended.
func (r *running) add(closing context.Context, d *delivery) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if closing.Err() != nil {
		return false
	}
	r.set[d] = wire.Try{
		ID:      d.msg.UUID,
		Command: d.route.Name,
		Queue:   d.queue.name,
		Attempt: d.head.Attempt,
		Started: d.started,
	}
	return true
}

func (r *running) remove(d *delivery) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.set, d)
}

func (r *running) list() []wire.Try {
	r.mu.Lock()
	tries := slices.Collect(maps.Values(r.set))
	r.mu.Unlock()
	slices.SortFunc(tries, func(a, b wire.Try) int {
		return cmp.Or(a.Started.Compare(b.Started), cmp.Compare(a.ID, b.ID))
	})
	return tries
}

func (r *running) names() (names []string) {
	for _, try := range r.list() {
		names = append(names, fmt.Sprintf("%s (%q)", try.Command, try.ID))
	}
	slices.Sort(names)
	return names
}
