package simulation

import (
	"context"
	"fmt"
	"slices"

	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// This file has rule 23.

// historyPage is small, so that each run has several pages.
const historyPage = 16

func (w *world) checkHistory(bus *async.Bus) {
	if w.wiring == brokerOnly {
		return
	}
	var entries []async.HistoryEntry
	var err error
	w.unlocked(func() { entries, err = readHistory(w.t.Context(), bus.History()) })
	if err != nil {
		w.model.violate("the history cannot be read: %v", err)
		return
	}
	byID := map[string][]async.HistoryEntry{}
	for _, e := range entries {
		byID[e.ID] = append(byID[e.ID], e)
	}
	for _, c := range w.model.commands {
		if broken := c.checkEntries(w.wiring, byID[c.id]); broken != "" {
			w.model.violate("#%d %s: %+v, ends %v, entries %+v", c.n, broken, c.traits, c.ends, byID[c.id])
		}
	}
}

// readHistory goes through all pages, and holds them against the count and against the way back.
func readHistory(ctx context.Context, h *async.History) (all []async.HistoryEntry, err error) {
	var page async.HistoryPage
	for more := true; more; more = page.Next != "" {
		if page, err = h.List(ctx, async.HistoryQuery{Cursor: page.Next, Limit: historyPage}); err != nil {
			return nil, err
		}
		all = append(all, page.Entries...)
	}
	if page.Previous != "" {
		end := len(all) - len(page.Entries)
		before, err := h.List(ctx, async.HistoryQuery{Cursor: page.Previous, Limit: historyPage})
		if err != nil {
			return nil, err
		}
		isSame := func(a, b async.HistoryEntry) bool { return a.ID == b.ID }
		if !slices.EqualFunc(before.Entries, all[end-historyPage:end], isSame) {
			return nil, fmt.Errorf("the page before the last is another on the way back: %+v", before.Entries)
		}
	}
	n, err := h.Count(ctx, async.HistoryQuery{})
	if err == nil && n != len(all) {
		err = fmt.Errorf("its pages have %d entries, and its count is %d", len(all), n)
	}
	return all, err
}

func (c *command) checkEntries(wiring wiring, entries []async.HistoryEntry) (broken string) {
	// Beside a broker, each copy of a command with neither an index nor a ticket may leave a dead letter.
	isRemembered := wiring == storeOnly || c.tracked || c.customer != ""
	// The operator deletes each dead letter that is not replayed.
	mayBeGone := c.id == "" || c.deletedByHand || c.mayBeErased || c.deadLetters > c.replays
	switch {
	case !isRemembered || len(entries) == 0 && mayBeGone:
		return ""
	case len(entries) != 1:
		return fmt.Sprintf("is in the history %d times", len(entries))
	}
	e := entries[0]
	if string(e.State) != c.lastEnd {
		return "has another state in the history than its callback"
	}
	// Each try but the last has failed. A replay counts its tries anew.
	least := e.Attempts - 1
	if c.lastEnd == wire.CancelledState || c.lastEnd == wire.Dead {
		least = min(least, len(c.runs)-1)
	}
	if len(e.Failures) < least {
		return "lacks a failed try in the history"
	}
	for i, failure := range e.Failures {
		if c.runs[failure.Attempt] == 0 && c.replays == 0 || failure.Attempt != i+1 && c.replays == 0 {
			return "has a failed try in the history that it has not made"
		}
	}
	return ""
}

func (l *storeLink) ListEnded(
	ctx context.Context, f driver.HistoryFilter, from driver.Place, forward bool, limit int,
) ([]driver.Ended, error) {
	return ask(ctx, l.process, "list ended "+f.ID, func() ([]driver.Ended, error) {
		return l.world.memory.ListEnded(ctx, f, from, forward, limit)
	})
}

func (l *storeLink) CountEnded(ctx context.Context, f driver.HistoryFilter) (int, error) {
	return ask(ctx, l.process, "count ended "+f.Index, func() (int, error) { return l.world.memory.CountEnded(ctx, f) })
}

func (l *storeLink) Count(ctx context.Context, f driver.Filter) (int, error) {
	return ask(ctx, l.process, "count "+f.Topic, func() (int, error) { return l.world.memory.Count(ctx, f) })
}
