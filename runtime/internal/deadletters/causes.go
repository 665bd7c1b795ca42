package deadletters

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const (
	// budget is how long one call reads a store's letters, in pages of readAtOnce.
	budget, readAtOnce = 100 * time.Millisecond, 2000
	// brokerDepth is all that a broker lists, and maxCauses bounds the groups of one place.
	brokerDepth, maxCauses = 10_000, 1000
)

// Census groups dead letters by their causes. It remembers how far it has read a store, so that
// a call takes little time however many there are, and reads only the new ones unless some have gone.
type Census struct {
	// turn has a token while the rest is in use.
	turn   chan struct{}
	places map[string]*tally
}

// NewCensus returns one that has read nothing.
func NewCensus() *Census { return &Census{turn: make(chan struct{}, 1), places: map[string]*tally{}} }

// tally is the letters of one place, up to a cursor.
type tally struct {
	after  string
	read   int
	causes map[wire.Cause]*report.Cause
	// partial says that some are in no group.
	partial bool
}

// Causes goes on reading, and returns the groups so far.
func (c *Census) Causes(ctx context.Context, l Letters) (all report.Causes, err error) {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return all, ctx.Err()
	}
	deadline, merged := time.Now().Add(budget), map[string]report.Cause{}
	err = l.visit(ctx, report.Filter{}, func(ctx context.Context, p place) error {
		t := cmp.Or(c.places[p.name()], new(tally))
		done, err := t.advance(ctx, p, deadline)
		// A few are read anew each time, which also notices a letter that has died again in its old place.
		if c.places[p.name()] = t; !p.InStore || done && t.read < readAtOnce {
			delete(c.places, p.name())
		}
		all.Counting, all.Partial = all.Counting || !done, all.Partial || t.partial
		for _, cause := range t.causes {
			merged[cause.ID] = merge(merged[cause.ID], *cause)
		}
		return err
	})
	all.Causes = []report.Cause{}
	for _, cause := range merged {
		all.Causes = append(all.Causes, cause)
	}
	slices.SortFunc(all.Causes, func(a, b report.Cause) int {
		return cmp.Or(b.Count-a.Count, strings.Compare(a.ID, b.ID))
	})
	return all, err
}

func merge(before, more report.Cause) report.Cause {
	if more.Count += before.Count; before.Count > 0 && before.First.Before(more.First) {
		more.First = before.First
	}
	if before.Last.After(more.Last) {
		more.Last = before.Last
	}
	return more
}

// advance reads at least one page, and reports whether it has come to the end.
func (t *tally) advance(ctx context.Context, p place, deadline time.Time) (done bool, err error) {
	if !p.InStore {
		_, err = t.readPage(ctx, p, brokerDepth)
		return true, err
	}
	for {
		more, err := t.readPage(ctx, p, readAtOnce)
		if err != nil {
			return false, err
		}
		if !more {
			// Fewer means that some have gone, and more that one has come since, or has committed behind the cursor.
			n, err := p.reader().Count(ctx, p.topic(), driver.Match{})
			if err != nil || n == t.read {
				return err == nil, err
			}
			before := t.read
			if n > before {
				if _, err = t.readPage(ctx, p, readAtOnce); err != nil || t.read >= n {
					return err == nil, err
				}
			}
			if n < before || t.read == before {
				*t = tally{}
			}
		}
		if time.Now().After(deadline) {
			return false, nil
		}
	}
}

func (t *tally) readPage(ctx context.Context, p place, limit int) (more bool, err error) {
	page, err := p.reader().List(ctx, p.topic(), driver.Match{NoPayloads: true}, t.after, limit)
	if t.partial = t.partial || page.Partial; t.causes == nil {
		t.causes = map[wire.Cause]*report.Cause{}
	}
	for _, e := range page.Entries {
		t.after, t.read = e.Cursor, t.read+1
		cause, at := wire.CauseOf(e.Message.Metadata), wire.Time(e.Message.Metadata, wire.DeadAt)
		group := t.causes[cause]
		if group == nil {
			t.makeRoom()
			group = &report.Cause{
				ID:      cause.ID(),
				Command: cause.Command,
				Reason:  cause.Reason,
				Error:   redact.Text(cause.Pattern),
				First:   at,
			}
			t.causes[cause] = group
		}
		group.Count, group.Last = group.Count+1, at
	}
	return len(page.Entries) == limit, err
}

// makeRoom forgets the smaller half of the groups if there are too many, so that a large
// cause shows even if it comes late.
func (t *tally) makeRoom() {
	if len(t.causes) < maxCauses {
		return
	}
	bySize := slices.SortedFunc(maps.Keys(t.causes), func(a, b wire.Cause) int {
		return t.causes[a].Count - t.causes[b].Count
	})
	for _, cause := range bySize[:maxCauses/2] {
		delete(t.causes, cause)
	}
	t.partial = true
}
