// Package meter counts the sends and tries of each command in this process, and reports them to the bus's telemetry.
package meter

import (
	"context"
	"sync"
	"time"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/guard"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Meter is one bus's.
type Meter struct {
	queue  string
	client observe.Client
	// observer is nil without telemetry.
	observer observe.Observer
	since    time.Time
	byName   sync.Map // to *series
}

// New returns the meter of the service whose queue that is. observer may be nil.
func New(queue string, client observe.Client, observer observe.Observer) *Meter {
	return &Meter{queue: queue, client: client, observer: observer, since: time.Now()}
}

// Count adds to the figures of a command, which is one of the service whose queue that is.
func (m *Meter) Count(s *command.Spec, queue string, a report.Activity) {
	found, ok := m.byName.Load(s.Name)
	if !ok {
		fresh := &series{listing: s.Listing(), own: queue == m.queue && !s.IsCallback()}
		// Only a worker knows a timer's settings, which its configuration may change.
		fresh.listing.Timer = wire.Plan{}
		if queue != m.queue {
			fresh.listing.Queue = wire.Topic(queue, s.Queue)
		}
		found, _ = m.byName.LoadOrStore(s.Name, fresh)
	}
	found.(*series).add(m.sample(), a)
}

// Seen lists the service's own commands that this process has sent or run.
func (m *Meter) Seen() map[string]wire.Listing {
	seen := map[string]wire.Listing{}
	for name, s := range m.all() {
		if s.own {
			seen[name] = s.listing
		}
	}
	return seen
}

func unobserved(observe.End) {}

// Begin tells the telemetry of a step, whose Command must come from a spec and never from a message.
func (m *Meter) Begin(ctx context.Context, step observe.Step) (context.Context, func(observe.End)) {
	if m.observer == nil {
		return ctx, unobserved
	}
	return m.begin(ctx, step)
}

func (m *Meter) begin(ctx context.Context, step observe.Step) (context.Context, func(observe.End)) {
	step.Client = &m.client
	end := unobserved
	safely(func() { ctx, end = m.observer.Begin(ctx, step) })
	return ctx, func(e observe.End) { safely(func() { end(e) }) }
}

// Ended tells of a command's final state. reason is set for a dead letter, and s is nil for an unknown command.
func (m *Meter) Ended(s *command.Spec, about observe.Subject, state, reason string) {
	if reason != "" && s != nil {
		m.Count(s, m.queue, report.Activity{Dead: 1})
	}
	if about.Client = &m.client; m.observer != nil {
		safely(func() { m.observer.Finished(context.Background(), about, state, reason) })
	}
}

// safely calls the observer, and through it the user's exporters. A command goes on without its telemetry.
func safely(fn func()) {
	_ = guard.Call(func() error {
		fn()
		return nil
	})
}
