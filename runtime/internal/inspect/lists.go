package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/activity"
	"github.com/asyncgen/asyncgen/runtime/internal/backlog"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/erasure"
	"github.com/asyncgen/asyncgen/runtime/internal/history"
	"github.com/asyncgen/asyncgen/runtime/internal/listing"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/outcomes"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// maxTotal is where the total beside a page stops counting.
// A page stops searching after searchedPerRow commands for each that it has room for.
const maxTotal, searchedPerRow = 10_000, 800

func statusOf(e backlog.Entry, workers []wire.Worker) report.Status {
	s := report.Status{
		ID: e.ID, Command: e.Command, Queue: e.Queue, State: e.State, Arguments: string(e.Payload), Keys: e.Keys,
		Error:    e.LastError,
		Attempts: e.Attempts, WaitsFor: e.WaitsFor, Behind: e.Behind, Batch: e.Batch, SentAt: e.Sent, DueAt: e.Due,
		Steerable: !e.Cancelled, Trail: e.Trail,
	}
	findWorker(&s, workers)
	return s
}

// findWorker reports whether one says that it runs the command.
func findWorker(s *report.Status, workers []wire.Worker) bool {
	for _, w := range workers {
		at := slices.IndexFunc(w.Running, func(try wire.Try) bool { return try.ID == s.ID })
		if at >= 0 && cmp.Or(s.State, wire.Running) == wire.Running {
			try := w.Running[at]
			s.State = wire.Running
			s.Command = cmp.Or(s.Command, try.Command)
			s.Queue = try.Queue
			s.Attempts = try.Attempt
			s.StartedAt = try.Started
			s.Worker = &report.Worker{
				ID:        w.ID,
				Host:      w.Host,
				PID:       w.PID,
				Build:     w.Build,
				Queues:    w.Queues,
				Busy:      w.Busy,
				StartedAt: w.Started,
				LastSeen:  w.Seen,
			}
			return true
		}
	}
	return false
}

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
	for _, e := range found.Entries {
		page.Commands = append(page.Commands, statusOf(e, found.Workers))
	}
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

// CountBacklog returns the number of commands that a change would select.
func (in *Inspector) CountBacklog(ctx context.Context, f report.Filter) (n int, err error) {
	b, err := in.OpenBacklog(ctx)
	if err == nil {
		var stored report.Count
		stored, err = b.CountStored(ctx, backlog.Query{Filter: f}, false, 0)
		n = stored.N
	}
	return n, redact.Error(err)
}

// Track tells all that the store knows of a command: from its row or the history, and the worker that runs it.
func (in *Inspector) Track(ctx context.Context, id string) (report.Status, error) {
	if in.Transport.Store == nil {
		return report.Status{}, outcomes.ErrNotFound
	}
	status := report.Status{ID: id}
	o, err := in.Outcomes.LookUp(ctx, in.Queue, id)
	if err == nil {
		status = in.statusIn(o)
	} else if !errors.Is(err, outcomes.ErrNotFound) {
		return report.Status{}, err
	}
	b, failure := in.OpenBacklog(ctx)
	byID := backlog.Query{Filter: report.Filter{ID: id}, Limit: 1}
	var found backlog.Page
	if failure == nil {
		found, failure = b.List(ctx, byID)
	}
	switch {
	case failure != nil:
		return report.Status{}, redact.Error(failure)
	case len(found.Entries) > 0 && !wire.IsFinal(status.State):
		started := status.StartedAt
		status = statusOf(found.Entries[0], found.Workers)
		status.StartedAt = cmp.Or(status.StartedAt, started)
		return status, nil
	}
	ended, failure := history.History{Service: b.Service}.List(ctx, byID)
	switch {
	case failure != nil:
		return report.Status{}, redact.Error(failure)
	case len(ended.Items) > 0:
		return endedStatus(ended.Items[0]), nil
	case findWorker(&status, found.Workers):
	case err != nil:
		return report.Status{}, err
	}
	return status, nil
}

func endedStatus(e history.Entry) report.Status {
	return report.Status{
		ID: e.ID, Command: e.Command, Queue: e.Queue, Batch: e.Batch, State: e.State, Attempts: e.Attempts,
		Arguments: string(e.Payload), Result: string(e.Result), Error: e.Error,
		SentAt: e.Sent, StartedAt: e.Started, FinishedAt: e.Ended, Trail: e.Trail,
	}
}

// History returns a page of the commands that have ended.
func (in *Inspector) History(ctx context.Context, q observe.Query) (report.HistoryPage, error) {
	page := report.HistoryPage{Commands: []report.Status{}}
	service, err := in.OpenService(ctx)
	if err != nil {
		return page, redact.Error(err)
	}
	found, err := history.History{Service: service}.List(ctx, q)
	for _, e := range found.Items {
		page.Commands = append(page.Commands, endedStatus(e))
	}
	page.Previous = found.Previous
	page.Next = found.Next
	return page, redact.Error(err)
}

// CountErasable returns how many commands an erasure would reach.
func (in *Inspector) CountErasable(ctx context.Context, index, key string) (n int, err error) {
	service, err := in.OpenService(ctx)
	if err == nil {
		n, err = erasure.Eraser{Service: service}.Count(ctx, index, key)
	}
	return n, redact.Error(err)
}

func (in *Inspector) statusIn(o *wire.Outcome) report.Status {
	isEncrypted := in.Box.DecryptOutcome(o) != nil
	if isEncrypted {
		o.Arguments = nil
	}
	s := report.Status{
		ID:        o.ID,
		Command:   o.Command,
		State:     o.State,
		Arguments: string(o.Arguments),
		Attempts:  o.Attempts,
		Steerable: !o.Final(),
		Trail:     report.Trail{Encrypted: isEncrypted},
		SentAt:    o.Sent, DueAt: o.Due, StartedAt: o.Started, FinishedAt: o.Finished,
	}
	if s.State == wire.Succeeded {
		// Beside an error, a result is most often the zero value.
		s.Result = string(o.Result)
	}
	if o.Error != nil {
		s.Error = redact.Text(o.Error.Text)
	}
	return s
}

// Gates lists the held sequences and the busy limits.
func (in *Inspector) Gates(ctx context.Context) (gates report.Gates, err error) {
	b, err := in.OpenBacklog(ctx)
	if err == nil {
		gates, err = b.Gates(ctx)
	}
	return gates, redact.Error(err)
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
