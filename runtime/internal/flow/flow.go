package flow

import (
	"context"
	"sync"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/encryption"
	"github.com/asyncgen/asyncgen/runtime/internal/scheduler"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Config is what flow control needs.
type Config struct {
	// Service is the service's queue.
	Service string
	Store   driver.Store
	Routes  *command.Table
	Box     *encryption.Box
	// Values names the context values that duplicates have in common.
	Values   []string
	Controls Controls
	// Now and Stepper are the backend's, as [driver.Driver] describes them.
	Now     func() time.Time
	Stepper driver.Stepper
}

// Controls is what operators have set for the service.
type Controls interface {
	// Current returns the last record that is known. It is the same pointer until that changes.
	Current() *wire.Control
	// Changed returns a channel that closes when there is a newer one.
	Changed() <-chan struct{}
}

// Flow is the flow control of one service, in one process.
type Flow struct {
	cfg Config
	// durable says that the store outlives the process, so that its rows can be deleted by hand.
	durable bool
	// rules has the *rule of each *command.Route, and schedulers the *scheduler.Scheduler of
	// each topic that is consumed.
	rules, schedulers sync.Map
	overrides         overrides
	clock             clock
	calls             calls
	// roundTime is how long a round takes, and commitTime its last step.
	roundTime, commitTime estimate
}

// New returns a flow control, which needs no start.
func New(cfg Config) *Flow {
	return &Flow{
		cfg: cfg, durable: cfg.Store.Driver().Durable,
		clock: clock{base: cfg.Now()}, calls: calls{waiting: map[int64]*Call{}},
	}
}

// Attach has a topic's scheduler make the visits that come up outside its own turns.
func (f *Flow) Attach(topic string, s *scheduler.Scheduler) { f.schedulers.Store(topic, s) }

func (f *Flow) visit(topic, key string) {
	if s, ok := f.schedulers.Load(topic); ok {
		s.(*scheduler.Scheduler).Visit(key)
	}
}

// Decide implements [scheduler.Control].
func (f *Flow) Decide(ctx context.Context, request scheduler.Request) (scheduler.Outcome, error) {
	var r *round
	began := f.cfg.Now()
	err := f.cfg.Store.Round(ctx, func(tx driver.Round) error {
		r = newRound(f, request, tx)
		if err := r.load(); err != nil {
			return err
		}
		r.decide()
		return r.commit()
	})
	if err != nil {
		return scheduler.Outcome{}, err
	}
	if len(r.outcome.Started) > 0 {
		f.roundTime.see(f.cfg.Now().Sub(began))
	}
	r.outcome.MetKeys = len(r.keys)+len(r.misfits) > 0
	f.calls.offer(r.offered)
	if len(r.misfits) > 0 {
		// After an error, the next turn meets them again.
		f.rekey(ctx, r.misfits, &r.outcome)
	}
	return r.outcome, nil
}

// Settle ends a lease, outside any scheduler.
func (f *Flow) Settle(ctx context.Context, w driver.Write) error {
	if !w.Settle.Lease.Row.IsKeyed() {
		return f.cfg.Store.Commit(ctx, w)
	}
	outcome, err := scheduler.Settle(ctx, f, w)
	f.passOn(w.Settle.Lease.Row.Topic, outcome)
	return err
}

// passOn leaves the visits that an outcome asks for to the topic's scheduler. Without one, a sweep makes them.
func (f *Flow) passOn(topic string, outcome scheduler.Outcome) {
	for key := range outcome.Revisit {
		f.visit(topic, key)
	}
}
