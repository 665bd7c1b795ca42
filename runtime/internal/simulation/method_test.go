package simulation

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// This file has the methods that the processes run.

const snoozeTime = 2 * time.Second

// behaviour is what one try does.
type behaviour int

const (
	succeeds behaviour = iota
	fails
	panics
	givesUp
	rejects
	snoozes
	behaviours
)

func (b behaviour) String() string {
	return [...]string{"succeeds", "fails", "panics", "gives up", "rejects", "snoozes"}[b]
}

// tryIn names the try that ctx belongs to.
func tryIn(ctx context.Context) string {
	info, _ := async.InfoFrom(ctx)
	return fmt.Sprintf("%s %s try %d", info.Command, short(info.ID), info.Attempt)
}

// occupy counts a method as running, for rule 6, until the function that it returns is called.
func (p *process) occupy(ctx context.Context) (leave func()) {
	w := p.world
	p.markStarted(ctx)
	w.mu.Lock()
	defer w.mu.Unlock()
	p.busy++
	if p.busy > workers && !p.dead {
		w.model.violate("%s runs %d methods at once", p.name, p.busy)
	}
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		p.busy--
	}
}

func (p *process) markStarted(ctx context.Context) {
	w := p.world
	info, _ := async.InfoFrom(ctx)
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, l := range w.leasesOf(p, info.ID) {
		l.started = true
	}
}

func onOutcome[C async.Command[R], R any](p *process, number func(C) int) error {
	return async.OnOutcome(p.bus, func(ctx context.Context, cmd C, _ async.Status[R]) error {
		defer p.occupy(ctx)()
		p.beginCallback(ctx, number(cmd))
		p.wait(context.Background(), methodBody, "callback "+tryIn(ctx))
		p.world.mu.Lock()
		defer p.world.mu.Unlock()
		if !p.dead {
			p.world.model.commands[number(cmd)].told = true
		}
		return nil
	})
}

func (p *process) beginCallback(ctx context.Context, n int) {
	w := p.world
	info, _ := async.InfoFrom(ctx)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.checkNotErased(p, w.model.commands[n], info.ID)
}

// tick is the method of a schedule's command.
func (p *process) tick(ctx context.Context) error {
	defer p.occupy(ctx)()
	f := p.wait(context.Background(), methodBody, "tick "+tryIn(ctx))
	if f == refused {
		return errKilled
	}
	return nil
}

// method does what the command's script says. A tx method also sends a note, which stands for its writes.
func (p *process) method(ctx context.Context, n int) error {
	info, _ := async.InfoFrom(ctx)
	if info.Command == note {
		return nil
	}
	defer p.occupy(ctx)()
	c := p.begin(ctx, n, info)
	f := p.wait(context.Background(), methodBody, fmt.Sprintf("method #%d %s", n, tryIn(ctx)))
	if f == refused {
		return errKilled
	}
	does := c.script[min(info.Attempt, len(c.script))-1]
	if c.tx {
		if err := async.Send(ctx, p.bus, testjobs.JobsTextCommand{N: n}); err != nil {
			does = fails
		}
	}
	switch p.finish(ctx, c, info, does) {
	case fails:
		return errors.New(marker("failure", n))
	case panics:
		panic("panicked")
	case givesUp:
		return async.Permanent(errors.New(marker("despair", n)))
	case snoozes:
		if (c.limited != "" || c.both != "") && n%2 == 0 {
			return async.SnoozeAll(snoozeTime)
		}
		return async.Snooze(snoozeTime)
	case rejects:
		return testjobs.ErrDeclined
	}
	return nil
}

// begin holds the start of a try against the rules.
func (p *process) begin(ctx context.Context, n int, info async.Info) *command {
	w := p.world
	w.mu.Lock()
	defer w.mu.Unlock()
	c := w.model.commands[n]
	if p.dead {
		return c
	}
	w.model.started(c, info)
	w.checkStart(ctx, p, c)
	w.checkNotErased(p, c, info.ID)
	// A cancellation does not reach a copy that the broker has.
	isReached := w.wiring == storeOnly || c.ticket != nil || c.copies == 0
	if !c.cancelledAt.IsZero() && isReached && w.deliveredAfter(p, info.ID, c.cancelledAt) {
		w.model.violate("#%d started after it was cancelled", n)
	}
	return c
}

// finish tells the model what a try does, and returns that. A command snoozes only twice.
func (p *process) finish(ctx context.Context, c *command, info async.Info, does behaviour) behaviour {
	w := p.world
	w.mu.Lock()
	defer w.mu.Unlock()
	if does == snoozes {
		c.snoozes++
		if c.snoozes > 2 {
			does = succeeds
		}
	}
	if c.tx && w.cipher.isDown() {
		c.unencrypted++
	}
	w.model.returned(ctx, c, info, does)
	return does
}
