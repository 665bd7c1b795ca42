package simulation

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// fault is what the simulation does to a call.
type fault int

const (
	none fault = iota
	// refused has no effect and fails, and unanswered has its effect and fails.
	refused
	unanswered
)

var (
	errRefused    = driver.NotSent(errors.New("refused"))
	errUnanswered = errors.New("no answer")
)

// gateKind is what waits at a gate.
type gateKind int

const (
	// serverCall may be given a fault.
	serverCall gateKind = iota
	// methodBody has one of its process's workers, and busCode is a goroutine of the bus between two steps.
	methodBody
	busCode
)

// gate is a goroutine that waits for the simulation.
type gate struct {
	label   string
	kind    gateKind
	process *process
	opened  chan fault
}

// wait blocks until the simulation opens the gate. A call that times out, or whose process dies, is refused.
func (p *process) wait(ctx context.Context, kind gateKind, label string) fault {
	w := p.world
	erasure, _ := ctx.Value(erasureKey{}).(string)
	g := &gate{label: p.name + " " + label + erasure, kind: kind, process: p, opened: make(chan fault, 1)}
	w.mu.Lock()
	switch {
	case p.dead:
		g.opened <- refused
	case w.open:
		g.opened <- none
	default:
		w.gates = append(w.gates, g)
	}
	w.mu.Unlock()
	select {
	case f := <-g.opened:
		return f
	case <-ctx.Done():
	}
	w.mu.Lock()
	w.gates = slices.DeleteFunc(w.gates, func(other *gate) bool { return other == g })
	w.mu.Unlock()
	letContextsEnd()
	return refused
}

// call runs effect under the world's lock, as its gate says. The effect must not block.
func (p *process) call(ctx context.Context, label string, effect func() error) error {
	return p.callWithFault(ctx, label, func(fault) error { return effect() })
}

// callWithFault is call for an effect that has to know whether its answer will be lost.
func (p *process) callWithFault(ctx context.Context, label string, effect func(fault) error) error {
	f := p.wait(ctx, serverCall, label)
	w := p.world
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case p.dead:
		return driver.NotSent(driver.ErrClosed)
	case f == refused:
		return errRefused
	}
	w.inStore.Store(true)
	defer w.inStore.Store(false)
	err := effect(f)
	if f == unanswered {
		return errUnanswered
	}
	return err
}

// ask is call for a read. It gives no answer with an error.
func ask[T any](ctx context.Context, p *process, label string, read func() (T, error)) (T, error) {
	var answer, nothing T
	if err := p.call(ctx, label, func() (err error) {
		answer, err = read()
		return err
	}); err != nil {
		return nothing, err
	}
	return answer, nil
}

// sortGates undoes the order in which the goroutines of one instant have arrived.
func (w *world) sortGates() {
	slices.SortStableFunc(w.gates, func(a, b *gate) int { return cmp.Compare(a.label, b.label) })
}

// work opens a gate or does something that a server does by itself, and reports false if there is neither.
func (w *world) work() bool { return w.workAmong(w.gates) }

func (w *world) workAmong(gates []*gate) bool {
	moves := slices.Concat(w.deliveryMoves(), w.leaseMoves(), w.noticeMoves(), w.unlockMoves())
	if len(gates)+len(moves) == 0 {
		return false
	}
	at := w.random.IntN(len(gates) + len(moves))
	if at < len(gates) {
		w.openGate(gates[at])
	} else {
		moves[at-len(gates)]()
	}
	return true
}

func (w *world) openGate(g *gate) {
	w.gates = slices.DeleteFunc(w.gates, func(other *gate) bool { return other == g })
	f := none
	switch n := w.random.IntN(25); {
	case g.kind != serverCall:
	case w.isDown() || w.faulty && n < 2:
		f = refused
	case w.faulty && n < 3:
		f = unanswered
	}
	w.log("%s%s", g.label, [...]string{"", ": refused", ": unanswered"}[f])
	g.opened <- f
}
