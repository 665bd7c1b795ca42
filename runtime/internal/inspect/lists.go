package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/activity"
	"github.com/asyncgen/asyncgen/runtime/internal/backlog"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/erasure"
	"github.com/asyncgen/asyncgen/runtime/internal/history"
	"github.com/asyncgen/asyncgen/runtime/internal/listing"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// maxTotal is where the total beside a page stops counting.
// A page stops searching after searchedPerRow commands for each that it has room for.
const maxTotal, searchedPerRow = 10_000, 800

// maxSignals bounds their list, and maxErasable is where the question before an erasure stops counting.
const maxSignals, maxErasable = 200, 5000

// Backlog returns a page of the commands that have not finished.
func (in *Inspector) Backlog(
	ctx context.Context, f report.Filter, cursor string, limit int,
) (report.BacklogPage, error) {
	page, q := report.BacklogPage{Commands: []report.Status{}}, backlog.Query{Filter: f}
	b, err := in.OpenBacklog(ctx)
	if err != nil {
		return page, redact.Error(err)
	}
	q.Within = searchedPerRow * cmp.Or(limit, listing.DefaultPage)
	paged := q
	paged.Cursor, paged.Limit = cursor, limit
	found, err := b.List(ctx, paged)
	page.Commands = statusesOf(found)
	page.Previous = found.Previous
	page.Next = found.Next
	page.Partial = found.Partial
	page.Total = report.Exactly(len(found.Entries))
	if page.Searching = found.Searching; page.Searching && page.Previous == "" {
		page.Total.AtLeast = true
	} else if err == nil && page.Previous+page.Next != "" {
		*page.Total, err = b.CountStored(ctx, q, true, maxTotal)
		page.Total.N = max(page.Total.N, len(page.Commands))
	}
	return page, redact.Error(err)
}

// CountBacklog implements [observe.Inspector].
func (in *Inspector) CountBacklog(
	ctx context.Context, f report.Filter, exact bool,
) (selected report.Count, callbacks int, err error) {
	b, err := in.OpenBacklog(ctx)
	if err != nil {
		return selected, 0, redact.Error(err)
	}
	q, upTo := backlog.Query{Filter: f}, 0
	if !exact {
		q.Within, upTo = searchedPerRow*listing.DefaultPage, maxCounted
	}
	selected, err = b.CountStored(ctx, q, false, upTo)
	if err != nil {
		return selected, 0, redact.Error(err)
	}
	callbacks, err = b.CountCallbacks(ctx, q, maxTotal)
	return selected, callbacks, redact.Error(err)
}

// History returns a page of the commands that have ended.
func (in *Inspector) History(ctx context.Context, q observe.Query) (report.HistoryPage, error) {
	page := report.HistoryPage{Commands: []report.Status{}}
	service, err := in.OpenService(ctx)
	if err != nil {
		return page, redact.Error(err)
	}
	q.Within = searchedPerRow * cmp.Or(q.Limit, listing.DefaultPage)
	found, err := history.History{Service: service}.List(ctx, q)
	page.Commands = endedStatuses(found.Items)
	page.Searching = found.Searching
	page.Previous = found.Previous
	page.Next = found.Next
	return page, redact.Error(err)
}

// CountErasable implements [observe.Inspector].
func (in *Inspector) CountErasable(ctx context.Context, index, key string, exact bool) (c report.Count, err error) {
	upTo := maxErasable
	if exact {
		upTo = 0
	}
	service, err := in.OpenService(ctx)
	if err == nil {
		c.N, err = erasure.Eraser{Service: service}.Count(ctx, index, key, upTo)
	}
	c.AtLeast = !exact && c.N >= upTo
	return c, redact.Error(err)
}

// Gates lists the held sequences and the busy limits.
func (in *Inspector) Gates(ctx context.Context) (gates report.Gates, err error) {
	b, err := in.OpenBacklog(ctx)
	if err == nil {
		gates, err = b.Gates(ctx)
	}
	return gates, redact.Error(err)
}

// Signals lists the first of those that wait.
func (in *Inspector) Signals(ctx context.Context) (report.Commands, error) {
	b, err := in.OpenBacklog(ctx)
	var found backlog.Page
	if err == nil {
		found, err = b.Signals(ctx, nil, maxSignals)
	}
	return report.Commands{Commands: statusesOf(found), Partial: len(found.Entries) == maxSignals}, redact.Error(err)
}

// Batches returns one batch, or else a page of them.
func (in *Inspector) Batches(ctx context.Context, id, cursor string) (report.BatchPage, error) {
	page, err := in.ListBatches(ctx, wire.Cut(id, wire.MaxID), cursor)
	return page, asBadQuery(err)
}

func asBadQuery(err error) error {
	if errors.Is(err, driver.ErrBadCursor) {
		return fmt.Errorf("%w: %w", observe.ErrBadQuery, err)
	}
	return redact.Error(err)
}

// Activity returns that of the whole cluster in the last day, or else hour.
func (in *Inspector) Activity(ctx context.Context, day bool, command string) (report.Period, error) {
	if in.Cluster.Store == nil {
		return report.Period{}, observe.Lacking(errors.New("the activity of the cluster needs SQLite, " +
			"PostgreSQL or MySQL, as the backend or as Config.Store"))
	}
	if day {
		return in.Cluster.Read(ctx, activity.Day(), command)
	}
	return in.Cluster.Read(ctx, activity.Hour(), command)
}

// Causes groups the dead letters.
func (in *Inspector) Causes(ctx context.Context) (report.Causes, error) {
	return in.Census.Causes(ctx, in.OpenDeadLetters(ctx))
}

// DeadLetters gives access to them by their causes too.
func (in *Inspector) DeadLetters(ctx context.Context) observe.DeadLetters {
	return in.OpenDeadLetters(ctx)
}
