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
)

const queue = "q"

var errKilled = errors.New("killed")

// process is one bus, from its start until it is closed or killed.
type process struct {
	world *world
	name  string
	bus   *async.Bus
	dead  bool
	// rollbacks ends the transactions and the watches that it has begun.
	rollbacks []func()
}

// start is called without the lock, since it waits for the bus.
func (w *world) start(slot int) {
	w.started++
	p := &process{world: w, name: fmt.Sprint("p", w.started)}
	cfg := async.Config{
		Queue: queue, Workers: workers, Logger: slog.New(slog.DiscardHandler), DrainTimeout: 24 * time.Hour,
		// The second attempt's backoff panics.
		Backoff: func(attempt int) time.Duration { return []time.Duration{1: time.Second}[attempt] },
	}
	if w.wiring == brokerAndStore {
		cfg.Store = &link{p, true}
	}
	bus, err := async.New(&link{p, w.wiring == store}, cfg)
	p.bus = bus
	err = errors.Join(err, testjobs.RegisterJobs(bus, testjobs.Func(p.method)),
		onOutcome[testjobs.JobsThriceCommand](p, func(c testjobs.JobsThriceCommand) int { return c.N }),
		onOutcome[testjobs.JobsAskCommand](p, func(c testjobs.JobsAskCommand) int { return c.N }))
	if w.wiring != broker {
		err = errors.Join(err, testjobs.RegisterAtomic(bus, testjobs.Func(p.method)), registerFlow(p),
			onOutcome[testjobs.AtomicDoCommand](p, func(c testjobs.AtomicDoCommand) int { return c.N }),
			onOutcome[testjobs.AtomicAskCommand](p, func(c testjobs.AtomicAskCommand) int { return c.N }))
	}
	if err = errors.Join(err, bus.Start(w.t.Context())); err != nil {
		w.t.Fatal(err)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.processes[slot], w.model.processes = p, append(w.model.processes, p)
}

func onOutcome[C async.Command[R], R any](p *process, number func(C) int) error {
	return async.OnOutcome(p.bus, func(ctx context.Context, cmd C, _ async.Status[R]) error {
		p.wait(context.Background(), false, "callback %s", tryIn(ctx))
		p.world.mu.Lock()
		defer p.world.mu.Unlock()
		if !p.dead {
			p.world.model.commands[number(cmd)].told = true
		}
		return nil
	})
}

// tryIn names the try that ctx belongs to.
func tryIn(ctx context.Context) string {
	info, _ := async.InfoFrom(ctx)
	return fmt.Sprintf("%s %.8s try %d", info.Command, info.ID, info.Attempt)
}

// method does what the command's script says. A tx method also sends a note, which stands for its writes.
func (p *process) method(ctx context.Context, n int) error {
	w := p.world
	info, _ := async.InfoFrom(ctx)
	if info.Command == note {
		return nil
	}
	w.mu.Lock()
	c, dead := w.model.commands[n], p.dead
	if !dead {
		w.model.started(c, p, info)
		w.checkStart(ctx, c)
		if !c.cancelledAt.IsZero() && (w.wiring == store || c.ticket != nil || c.duplicates == 0) &&
			w.deliveredAfter(p, info.ID, c.cancelledAt) {
			w.model.violate("#%d started after it was cancelled", n)
		}
	}
	w.mu.Unlock()
	if dead {
		return errKilled
	}
	if p.wait(context.Background(), false, "method #%d %s", n, tryIn(ctx)) == refused {
		return errKilled
	}
	var err error
	if c.tx {
		err = async.Send(ctx, p.bus, testjobs.JobsTextCommand{N: n})
	}
	does := c.script[min(info.Attempt, len(c.script))-1]
	if err != nil {
		does = fails
	}
	w.mu.Lock()
	if does == snoozes {
		c.snoozes++
		if c.snoozes > 2 {
			does = succeeds
		}
	}
	w.model.returned(ctx, c, p, info, does)
	w.mu.Unlock()
	switch does {
	case fails:
		return errors.New("failed")
	case panics:
		panic("panicked")
	case givesUp:
		return async.Permanent(errors.New("gave up"))
	case snoozes:
		return async.Snooze(2 * time.Second)
	case rejects:
		return testjobs.ErrDeclined
	}
	return nil
}

// kind is a way to send a command.
type kind struct {
	traits traits
	send   func() error
}

func (w *world) submit(ctx context.Context, bus *async.Bus, c *command, cmd async.Command[struct{}]) func() error {
	return func() error {
		ticket, err := async.Submit(ctx, bus, cmd)
		w.mu.Lock()
		defer w.mu.Unlock()
		c.ticket = ticket
		return err
	}
}

func call(bus *async.Bus, cmd async.Command[int]) func() error {
	return func() error {
		_, err := async.Call(context.Background(), bus, cmd)
		return err
	}
}

// scripted returns a new command, with a random script.
func (w *world) scripted() *command {
	c := w.model.add()
	for range 3 {
		c.script = append(c.script, behaviour(w.random.IntN(int(behaviours))))
	}
	return c
}

// send makes a call of a random kind.
func (w *world) send() {
	bus, c := w.processes[w.random.IntN(processes)].bus, w.scripted()
	ctx, delayed := context.Background(), w.random.IntN(4) == 0
	if delayed {
		ctx = async.With(ctx, async.After(time.Duration(w.random.Int64N(int64(time.Minute)))))
	}
	kinds := []kind{
		{traits{attempts: 3}, func() error { return async.Send(ctx, bus, testjobs.JobsThriceCommand{N: c.n}) }},
		{traits{attempts: 1, waits: true}, call(bus, testjobs.JobsAskCommand{N: c.n})},
		{traits{attempts: 3, tracked: true}, w.submit(ctx, bus, c, testjobs.JobsThriceCommand{N: c.n})},
		{traits{attempts: 3, tx: true}, func() error { return async.Send(ctx, bus, testjobs.AtomicDoCommand{N: c.n}) }},
		{traits{attempts: 3, tx: true, tracked: true}, w.submit(ctx, bus, c, testjobs.AtomicDoCommand{N: c.n})},
		{traits{attempts: 1, tx: true, waits: true}, call(bus, testjobs.AtomicAskCommand{N: c.n})},
	}
	if w.wiring == broker {
		kinds = kinds[:2]
	} else if w.controlled && w.random.IntN(6) > 0 {
		kinds = w.flowKinds(ctx, bus, c, delayed)
	}
	kind := kinds[w.random.IntN(len(kinds))]
	c.traits, c.began = kind.traits, time.Now()
	w.log("send #%d %+v, script %v", c.n, c.traits, c.script)
	w.model.calling++
	w.goroutines.Go(func() {
		err := kind.send()
		w.mu.Lock()
		defer w.mu.Unlock()
		w.model.calling--
		if c.callErr = err; err == nil {
			c.returned = time.Now()
		}
	})
}

// cancel picks one of the last commands, and goes through its ticket if it has one. It prefers one that is running.
func (w *world) cancel() {
	recent := w.model.commands[max(0, len(w.model.commands)-6):]
	if len(recent) == 0 {
		return
	}
	c, bus := recent[w.random.IntN(len(recent))], w.processes[w.random.IntN(processes)].bus
	if len(w.leases) > 0 && w.random.IntN(2) == 0 {
		if msg := w.leases[w.random.IntN(len(w.leases))].row.msg; !isWake(msg) && !isTick(msg) {
			c = w.model.commands[numberOf(msg)]
		}
	}
	id, ticket := c.id, c.ticket
	if id == "" {
		return
	}
	w.log("cancel #%d", c.n)
	c.cancelAsked = true
	w.model.calling++
	w.goroutines.Go(func() {
		var n int
		var err error
		if ticket == nil {
			n, err = bus.Backlog().Cancel(context.Background(), async.BacklogQuery{ID: id})
		} else if err = ticket.Cancel(context.Background()); err == nil {
			n = 1
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		w.model.calling--
		if n > 0 && err == nil && c.cancelledAt.IsZero() {
			c.cancelledAt = time.Now()
		}
	})
}

func (w *world) crash(slot int) {
	w.log("%s crashes", w.processes[slot].name)
	w.kill(w.processes[slot])
	w.replace(slot)
}

// restart closes a process, which drains beside its successor.
func (w *world) restart(slot int) {
	p := w.processes[slot]
	w.log("%s closes", p.name)
	w.goroutines.Go(func() { _ = p.bus.Close() })
	w.replace(slot)
}

func (w *world) replace(slot int) {
	w.pass(time.Microsecond)
	w.mu.Unlock()
	defer w.mu.Lock()
	w.start(slot)
}

// kill cuts a process off. What is left of it runs out with no effect.
func (w *world) kill(p *process) {
	if p.dead {
		return
	}
	p.dead = true
	for _, held := range slices.Clone(w.leases) {
		if held.feed.link.process == p {
			w.takeBack(held, "")
		}
	}
	for _, rollback := range p.rollbacks {
		rollback()
	}
	w.gates = slices.DeleteFunc(w.gates, func(g *gate) bool {
		if g.process == p {
			g.opened <- refused
		}
		return g.process == p
	})
	w.goroutines.Go(func() { _ = p.bus.Close() })
}
