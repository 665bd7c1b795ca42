package flow

import (
	"context"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/scheduler"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const (
	// sweepEvery is the time between two pages of a sweep, and hurriedEvery that after the controls have changed.
	sweepEvery, hurriedEvery = time.Second, 10 * time.Millisecond
	// After a slow page, as behind an old snapshot, it rests for sweepRest times as long, up to longestRest.
	sweepRest, longestRest = 50, 5 * time.Second
	// sweepSize is the number of lines in a page, about.
	sweepSize = 400
)

// Sweep walks through all lines again and again, until ctx ends, and has this process's schedulers visit their keys.
// That finds what no commit has told of: a row that was deleted by hand, a lease that has run out on a queue with no
// worker, a mark or a number that has changed. Where rows cannot be deleted by hand, it walks only after such a change.
func (f *Flow) Sweep(ctx context.Context, begun func()) {
	begun()
	var after driver.Line
	changed := f.cfg.Controls.Changed()
	for hurried := true; ctx.Err() == nil; {
		began := time.Now()
		// The store logs any outage.
		next, err := f.sweepPage(ctx, after)
		if err == nil {
			after = next
			hurried = hurried && after != driver.Line{}
		}
		var timeout <-chan time.Time
		switch {
		case hurried && err == nil:
			timeout = time.After(hurriedEvery)
		case hurried:
			timeout = time.After(sweepEvery)
		case f.durable || err != nil:
			timeout = time.After(min(max(sweepEvery, sweepRest*time.Since(began)), longestRest))
		}
		select {
		case <-timeout:
		case <-changed:
			changed = f.cfg.Controls.Changed()
			after = driver.Line{}
			hurried = true
		case <-ctx.Done():
		}
	}
}

// sweepPage returns where to go on, which is zero at the end. A long line takes a query of its own.
func (f *Flow) sweepPage(ctx context.Context, after driver.Line) (driver.Line, error) {
	const queryCost = 20
	for spent := 0; spent < sweepSize; spent += queryCost {
		lines, err := f.cfg.Store.Lines(ctx, after)
		if err != nil || len(lines) == 0 {
			return driver.Line{}, err
		}
		for _, line := range lines {
			switch wire.KindOf(line.Name) {
			case wire.Limit:
				f.visit(line.Topic, wire.HoldersOf(line.Name))
			case wire.Order, wire.Rate:
				f.visit(line.Topic, line.Name)
			}
		}
		after = lines[len(lines)-1]
		spent += len(lines)
	}
	return after, nil
}

// Chore is in place of Sweep, for a test that moves the clock. It walks after each change of the controls.
func (f *Flow) Chore() driver.Chore {
	var swept *wire.Control
	return driver.Chore{Do: func(ctx context.Context) (next time.Time, err error) {
		if current := f.cfg.Controls.Current(); current != swept {
			swept = current
			err = f.sweepAll(ctx)
		}
		return next, err
	}}
}

// sweepAll is one whole walk. It visits the keys itself.
func (f *Flow) sweepAll(ctx context.Context) error {
	for after := (driver.Line{}); ; {
		lines, err := f.cfg.Store.Lines(ctx, after)
		if err != nil || len(lines) == 0 {
			return err
		}
		for _, after = range lines {
			if _, isHolders := limitHeldBy(after.Name); isHolders {
				continue
			}
			if _, err := f.Decide(ctx, scheduler.Request{Topic: after.Topic, Visit: []string{after.Name}}); err != nil {
				return err
			}
		}
	}
}
