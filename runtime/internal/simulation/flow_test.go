package simulation

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// The rules of flow control. A method counts as running while it has its lease.
//
//  9. A sequence runs one command at a time. None starts while one is unfinished, or holds it as a
//     dead letter, whose send had returned before its own began.
//  10. No more run at once than a limit says, and no more start in any time than a rate and its burst.
//  11. A twin is superseded only by one that starts after its send has committed, or that ends without a try.
//  12.
//  A command waits in a line only for its own key: another has that gate, or a worker is yet to hear that it is free.
//  13. When all have ended, no gate has a record.
//  Rule 1 says that no lock outlives its worker or its command, and that no wake is lost.

// flowTraits are those of a command under flow control.
type flowTraits struct {
	// sequence, limited and twins are its keys, or empty.
	// both has a limit of 3 for all, and a rate of 1 a second, with a burst of 2, for its key.
	sequence, limited, both, twins string
	skips, delayed                 bool
}

// flowFacts is what has become of one.
type flowFacts struct {
	began, returned, storedAt, lastStart time.Time
	replays                              int
	deletedByHand                        bool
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
		onOutcome(p, func(c testjobs.FlowBothCommand) int { return c.N }),
		onOutcome(p, func(c testjobs.FlowNewestCommand) int { return c.N }))
}

// flowKinds returns the calls under flow control that a command may be.
func (w *world) flowKinds(ctx context.Context, bus *async.Bus, c *command, delayed bool) []kind {
	key := fmt.Sprint(w.random.IntN(2))
	ctx = async.With(ctx, async.Priority(async.PriorityLevel(min(w.random.IntN(6), 2)-1)))
	if w.random.IntN(2) == 0 {
		ctx = async.With(ctx, async.Priority(async.PriorityNormal))
	}
	send := func(t traits, f flowTraits, cmd async.Command[struct{}]) kind {
		t.attempts, t.flowTraits = 3, f
		t.delayed = delayed
		if t.tracked {
			return kind{t, w.submit(ctx, bus, c, cmd)}
		}
		return kind{t, func() error { return async.Send(ctx, bus, cmd) }}
	}
	ordered := flowTraits{sequence: key}
	return []kind{
		send(traits{}, ordered, testjobs.FlowOrderedCommand{Key: key, N: c.n}),
		send(traits{tracked: true}, ordered, testjobs.FlowOrderedCommand{Key: key, N: c.n}),
		send(traits{tx: true}, ordered, testjobs.FlowOrderedTxCommand{Key: key, N: c.n}),
		send(traits{}, flowTraits{sequence: key, skips: true}, testjobs.FlowSkippingCommand{Key: key, N: c.n}),
		{
			traits{attempts: 1, waits: true, flowTraits: ordered},
			call(bus, testjobs.FlowOrderedAskCommand{Key: key, N: c.n}),
		},
		send(traits{}, flowTraits{limited: "0"}, testjobs.FlowLimitedCommand{Key: "0", N: c.n}),
		send(traits{}, flowTraits{limited: key}, testjobs.FlowLimitedCommand{Key: key, N: c.n}),
		send(traits{}, flowTraits{both: "0"}, testjobs.FlowBothCommand{Key: "0", N: c.n}),
		send(traits{}, flowTraits{both: key}, testjobs.FlowBothCommand{Key: key, N: c.n}),
		send(traits{}, flowTraits{twins: "0"}, testjobs.FlowNewestCommand{Key: "0", N: c.n}),
		send(traits{}, flowTraits{twins: key}, testjobs.FlowNewestCommand{Key: key, N: c.n}),
	}
}

// checkStart holds a start against rules 9 and 10.
func (w *world) checkStart(ctx context.Context, c *command) {
	m := &w.model
	if c.lastStart = time.Now(); c.both != "" {
		m.rated[c.both] = append(m.rated[c.both], time.Now())
		for i, at := range m.rated[c.both] {
			if starts := len(m.rated[c.both]) - i; time.Since(at) < time.Duration(starts-2)*time.Second {
				m.violate("#%d is start %d within %v, which is over its rate", c.n, starts, time.Since(at))
			}
		}
	}
	if ctx.Err() != nil {
		return
	}
	m.live = append(slices.DeleteFunc(m.live, func(t liveTry) bool {
		return t.ctx.Err() != nil && !errors.Is(context.Cause(t.ctx), async.ErrCancelled) ||
			t.lease.row.lease != t.lease
	}),
		liveTry{c, ctx, w.leaseOf(c)})
	beside := func(shares func(*command) bool) int {
		return len(slices.DeleteFunc(slices.Clone(m.live), func(t liveTry) bool { return !shares(t.command) }))
	}
	if c.sequence != "" && beside(func(o *command) bool { return o.sequence == c.sequence }) > 1 {
		m.violate("#%d runs beside another of its sequence", c.n)
	}
	if c.limited != "" && beside(func(o *command) bool { return o.limited == c.limited }) > 2 ||
		beside(func(o *command) bool { return o.both != "" }) > 3 {
		m.violate("#%d runs over its limit", c.n)
	}
	for _, r := range w.rows {
		if c.sequence == "" || c.delayed || !wire.IsUnderFlow(r.topic) && !wire.IsDead(r.topic) || r.flagged {
			continue
		}
		b := m.own(r.msg)
		earlier := b != nil && b != c && b.sequence == c.sequence && !b.delayed && !b.returned.IsZero() &&
			b.returned.Before(c.began)
		if earlier && (!b.skips || b.replays == 0 && !wire.IsDead(r.topic)) {
			m.violate("#%d has passed #%d of its sequence, which is in %s", c.n, b.n, r.topic)
		}
	}
}

// liveTry is a method that has not returned.
type liveTry struct {
	*command
	ctx   context.Context
	lease *lease
}

// leaseOf returns the newest lease on a command, or one that has ended.
func (w *world) leaseOf(c *command) *lease {
	for _, l := range slices.Backward(w.leases) {
		if l.row.lease == l && w.model.own(l.row.msg) == c {
			return l
		}
	}
	return &lease{row: new(row)}
}

// checkLines is rule 12. It holds after each round.
func (w *world) checkLines() {
	for _, r := range w.rows {
		_, gate, inLine := wire.LineOf(r.topic)
		if !inLine || w.gateRecords[wire.GatePrefix(queue)+string(gate)].swept {
			continue
		}
		if !slices.ContainsFunc(w.rows, func(other *row) bool {
			_, its, _ := wire.LineOf(other.topic)
			return its != gate && slices.Contains(wire.GatesIn(other.msg.Metadata).All(), gate)
		}) {
			w.model.violate("%s waits for %s, which nobody has", describe(r.msg), gate.Kind())
		}
	}
}

// checkFlow has rules 11 and 13.
func (w *world) checkFlow() {
	m := &w.model
	for _, c := range m.commands {
		if c.twins == "" || c.cancelAsked ||
			!slices.Contains(slices.Collect(maps.Values(c.ends)), wire.CancelledState) {
			continue
		}
		if !slices.ContainsFunc(m.commands, func(d *command) bool {
			return d != c && d.twins == c.twins && (d.lastStart.After(c.storedAt) || d.cancelAsked || d.deletedByHand ||
				d.deadLetters > 0 && d.duplicates >= 10)
		}) {
			m.violate("#%d was lost to a twin that had started", c.n)
		}
	}
	for key, g := range w.gateRecords {
		if time.Until(g.expires) > time.Minute {
			m.violate("the record %s is left: %s", key, g.value)
		}
	}
}

// operate replays or deletes a dead letter of flow control, and reports whether there is one.
func (w *world) operate() bool {
	dead := slices.DeleteFunc(slices.Clone(w.rows), func(r *row) bool {
		return !wire.IsDead(r.topic) || r.lease != nil
	})
	if len(dead) == 0 || time.Now().Before(w.downUntil) {
		return false
	}
	r, letters := dead[w.random.IntN(len(dead))], w.processes[w.random.IntN(processes)].bus.DeadLetters()
	how := letters.Delete
	if c := w.model.own(r.msg); c != nil && c.replays == 0 && w.random.IntN(2) == 0 {
		how = letters.Replay
	}
	w.log("an operator takes %s", describe(r.msg))
	w.model.calling++
	w.goroutines.Go(func() {
		_ = how(context.Background(), r.msg.UUID)
		w.mu.Lock()
		defer w.mu.Unlock()
		w.model.calling--
	})
	return true
}
