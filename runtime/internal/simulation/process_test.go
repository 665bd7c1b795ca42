package simulation

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const queue = "q"

var errKilled = errors.New("killed")

// process is one bus, from its start until it is closed or killed.
type process struct {
	world *world
	name  string
	// slot is its place among the world's live processes, until another takes that.
	slot          int
	bus           *async.Bus
	closing, dead bool
	// isOld says that it has the old build of the workflow.
	isOld bool
	// busy counts its methods that have not returned.
	busy int
	// cutOff ends the transactions and the watches that it has begun.
	cutOff []func()
	// sweepOwed has a token while its sweep may begin a walk.
	sweepOwed chan struct{}
}

func (w *world) anyBus() *async.Bus { return pick(w, w.live[:]).bus }

func (w *world) start(slot int) {
	p := &process{world: w, name: fmt.Sprint("p", len(w.all)+1), slot: slot, sweepOwed: make(chan struct{}, 1)}
	p.isOld = len(w.all)%2 == 0
	p.oweSweep()
	w.live[slot] = p
	w.all = append(w.all, p)
	// How often a start reads the clock depends on races, so each is given the same time.
	ready := time.Now().Add(time.Microsecond)
	var err error
	w.unlocked(func() { err = p.startBus() })
	if err != nil {
		w.t.Fatal(err)
	}
	w.pass(time.Until(ready))
	w.rewind(p)
}

func (p *process) startBus() (err error) {
	w := p.world
	cfg := async.Config{
		Queue: queue, Consume: []string{wire.MainQueue}, Workers: workers, DrainTimeout: 24 * time.Hour,
		Logger: slog.New(yieldingLog{slog.DiscardHandler}),
		// The second attempt's backoff panics.
		Backoff: func(attempt int) time.Duration { return []time.Duration{1: time.Second}[attempt] },
	}
	if w.encrypts {
		cfg.Cipher = &w.cipher
	}
	var backend async.Backend = brokerLink{p}
	switch w.wiring {
	case storeOnly:
		backend = &storeLink{process: p}
	case brokerAndStore:
		cfg.Store = &storeLink{process: p}
	}
	p.bus, err = async.New(backend, cfg)
	if err != nil {
		return err
	}
	err = errors.Join(testjobs.RegisterJobs(p.bus, testjobs.Func(p.method)),
		onOutcome(p, func(c testjobs.JobsThriceCommand) int { return c.N }),
		onOutcome(p, func(c testjobs.JobsAskCommand) int { return c.N }))
	if w.wiring != brokerOnly {
		err = errors.Join(err, testjobs.RegisterAtomic(p.bus, testjobs.Func(p.method)),
			onOutcome(p, func(c testjobs.AtomicDoCommand) int { return c.N }),
			onOutcome(p, func(c testjobs.AtomicAskCommand) int { return c.N }))
	}
	// Without these, the queue's scheduler makes exchanges and no rounds.
	if w.controlled || w.many {
		err = errors.Join(err, registerFlow(p))
	}
	if w.hasWorkflows {
		err = errors.Join(err, registerWorkflows(p))
	}
	if w.gathers {
		err = errors.Join(err, testjobs.RegisterBulk(p.bus, testjobs.Gathered(p.runBulk)))
	}
	if w.erases {
		err = errors.Join(err, registerAllPersonal(p))
	}
	return errors.Join(err, p.bus.Start(w.t.Context()))
}

func registerFlow(p *process) error {
	return errors.Join(testjobs.RegisterFlow(p.bus, testjobs.Keyed(func(ctx context.Context, key string, n int) error {
		if key == tickKey {
			return p.tick(ctx)
		}
		return p.method(ctx, n)
	})),
		onOutcome(p, func(c testjobs.FlowOrderedCommand) int { return c.N }),
		onOutcome(p, func(c testjobs.FlowSkippingCommand) int { return c.N }),
		onOutcome(p, func(c testjobs.FlowOrderedTxCommand) int { return c.N }),
		onOutcome(p, func(c testjobs.FlowOrderedAskCommand) int { return c.N }),
		onOutcome(p, func(c testjobs.FlowLimitedCommand) int { return c.N }),
		onOutcome(p, func(c testjobs.FlowOrderedLimitedCommand) int { return c.N }),
		onOutcome(p, func(c testjobs.FlowBothCommand) int { return c.N }),
		onOutcome(p, func(c testjobs.FlowNewestCommand) int { return c.N }))
}

func (w *world) crash(slot int) {
	w.log("%s crashes", w.live[slot].name)
	w.kill(w.live[slot])
	w.step()
	w.start(slot)
}

// restart closes a process, which drains beside its successor.
func (w *world) restart(slot int) {
	p := w.live[slot]
	w.log("%s closes", p.name)
	w.beginClose(p)
	w.step()
	w.start(slot)
}

// kill cuts a process off. What is left of it runs out with no effect.
// The broker takes its messages back at once, and its leases in the store run out.
func (w *world) kill(p *process) {
	if p.dead {
		return
	}
	p.dead = true
	for _, held := range slices.Clone(w.leases) {
		switch {
		case held.process != p:
		case held.given == nil:
			w.takeBack(held)
		default:
			held.abandon()
		}
	}
	for _, end := range p.cutOff {
		end()
	}
	w.gates = slices.DeleteFunc(w.gates, func(g *gate) bool {
		if g.process == p {
			g.opened <- refused
		}
		return g.process == p
	})
	w.beginClose(p)
}

// beginClose calls Close only once, since a second call would wait for a mutex, which stops the fake clock.
func (w *world) beginClose(p *process) {
	if !p.closing {
		p.closing = true
		w.goroutines.Go(func() { _ = p.bus.Close() })
	}
}
