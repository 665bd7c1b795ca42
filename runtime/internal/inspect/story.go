package inspect

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/backlog"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/history"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/outcomes"
	"github.com/asyncgen/asyncgen/runtime/internal/progress"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
	"github.com/asyncgen/asyncgen/runtime/internal/workflow"
)

// This file tells all about one command.

const (
	maxChildren, maxSteps = 20, 500
	// maxSignalKeys bounds the values of a workflow for which signals are looked up.
	maxSignalKeys = 8
	// clockSlack is how far the store's clock may be behind a sender's.
	clockSlack = time.Hour
)

// Track tells all that the store knows of a command: from its row or the history, and the process that runs it.
func (in *Inspector) Track(ctx context.Context, id string) (report.Story, error) {
	if in.Transport.Store == nil {
		return report.Story{}, outcomes.ErrNotFound
	}
	b, err := in.OpenBacklog(ctx)
	if err != nil {
		return report.Story{}, redact.Error(err)
	}
	story, err := in.find(ctx, b, id)
	if errors.Is(err, outcomes.ErrNotFound) {
		// It may have moved between two reads.
		story, err = in.find(ctx, b, id)
	}
	return story, redact.Error(err)
}

func (in *Inspector) find(ctx context.Context, b backlog.Backlog, id string) (report.Story, error) {
	ticket := report.Status{ID: id}
	o, err := in.Outcomes.LookUp(ctx, in.Queue, id)
	if err == nil {
		ticket = in.statusIn(o)
	} else if !errors.Is(err, outcomes.ErrNotFound) {
		return report.Story{}, err
	}
	byID := backlog.Query{Filter: report.Filter{ID: id}, Limit: 1}
	unfinished, err := b.List(ctx, byID)
	if err != nil {
		return report.Story{}, err
	}
	if len(unfinished.Entries) > 0 && !wire.IsFinal(ticket.State) {
		status := statusesOf(unfinished)[0]
		status.StartedAt = cmp.Or(status.StartedAt, ticket.StartedAt)
		return report.Story{Status: status}, nil
	}
	if status, err := in.findEndedRow(ctx, b, id); status != nil || err != nil {
		return report.Story{Status: *cmp.Or(status, &ticket)}, err
	}
	ended, err := history.History{Service: b.Service}.List(ctx, byID)
	switch {
	case err != nil:
		return report.Story{}, err
	case len(ended.Items) > 0:
		s := endedStatuses(ended.Items)[0]
		hasArguments := s.Arguments != "" || s.Encrypted
		return report.Story{Status: s, Resendable: hasArguments && !wire.IsCallback(s.Command)}, nil
	case findProcess(&ticket, unfinished.Workers) || o != nil:
		return report.Story{Status: ticket}, nil
	}
	return report.Story{}, outcomes.ErrNotFound
}

// findEndedRow finds a dead letter, or a cancelled command that no worker has ended yet. Otherwise it returns nil.
func (in *Inspector) findEndedRow(ctx context.Context, b backlog.Backlog, id string) (*report.Status, error) {
	rows, err := driver.Find(ctx, b.Store, id)
	for _, row := range rows {
		o, md := outcomes.OfRow(&row.Row, row.Message, in.Transport.Now()), row.Message.Metadata
		if !o.Final() || row.Erased || !wire.IsTopicOf(in.Queue, row.Topic) {
			continue
		}
		reached, err := progress.Read(ctx, b.Store, in.Queue, row.Message)
		o.Progress = reached[0]
		s := in.statusIn(o)
		s.Queue, s.Batch, s.Keys = b.QueueOf(row.Topic), md[wire.Batch], wire.KeysIn(md)
		s.Trail = observe.TrailOf(md, s.Encrypted)
		if s.State != wire.Dead {
			s.FinishedAt = time.UnixMicro(row.Due).UTC()
		}
		return &s, err
	}
	return nil, err
}

// Relate implements [observe.Inspector].
func (in *Inspector) Relate(ctx context.Context, story *report.Story) error {
	if in.Transport.Store == nil {
		return nil
	}
	b, err := in.OpenBacklog(ctx)
	if err != nil {
		return redact.Error(err)
	}
	err = addChildren(ctx, b, story)
	if err == nil && b.Commands[story.Command].Workflow {
		err = errors.Join(in.addSteps(ctx, story), in.addSignals(ctx, b, story))
	}
	return redact.Error(err)
}

func addChildren(ctx context.Context, b backlog.Backlog, story *report.Story) error {
	q := backlog.Query{Filter: report.Filter{Parent: story.ID}, Limit: maxChildren}
	q.Within = searchedPerRow * maxChildren
	unfinished, err := b.List(ctx, q)
	if err != nil {
		return err
	}
	if !story.SentAt.IsZero() {
		// That spares a search of the older dead letters.
		q.Since = story.SentAt.Add(-clockSlack)
	}
	ended, err := history.History{Service: b.Service}.List(ctx, q)
	story.Children = latestOfEach(append(statusesOf(unfinished), endedStatuses(ended.Items)...))
	slices.SortStableFunc(story.Children, func(a, b report.Status) int { return a.SentAt.Compare(b.SentAt) })
	story.MoreChildren = unfinished.Next+ended.Next != ""
	return err
}

// latestOfEach leaves out a command that comes again, since it has ended between two reads.
func latestOfEach(list []report.Status) []report.Status {
	left := []report.Status{}
	for i, s := range list {
		if !slices.ContainsFunc(list[i+1:], func(later report.Status) bool { return later.ID == s.ID }) {
			left = append(left, s)
		}
	}
	return left
}

func (in *Inspector) addSteps(ctx context.Context, story *report.Story) error {
	steps, err := in.Workflows.List(ctx, in.Queue, story.ID)
	if errors.Is(err, outcomes.ErrNotFound) {
		return nil
	}
	story.EarlierSteps = max(0, len(steps)-maxSteps)
	for _, s := range steps[story.EarlierSteps:] {
		story.Steps = append(story.Steps, report.Step{
			Name: s.Name, Kind: s.Kind, Command: s.Command, State: s.State, ID: s.ID,
			Result: string(s.Result), Error: s.Error, Encrypted: s.Encrypted,
			Diverged:  story.Reason == wire.Diverged && s.IsNamedIn(story.Error),
			StartedAt: s.Started, DueAt: s.Due, EndedAt: s.Ended,
		})
	}
	return err
}

func (in *Inspector) addSignals(ctx context.Context, b backlog.Backlog, story *report.Story) error {
	rows, err := driver.Find(ctx, b.Store, story.ID)
	if err != nil || len(rows) == 0 {
		return err
	}
	var waitKeys []string
	for _, key := range possibleKeys(story.Status) {
		for _, name := range signalNames(b.Commands) {
			md := maps.Clone(rows[0].Message.Metadata)
			waitKeys = append(waitKeys, workflow.SignalKey(in.Queue, name, key, md, in.Workflows.Values))
		}
	}
	if waitKeys == nil {
		return nil
	}
	found, err := b.Signals(ctx, waitKeys, maxChildren)
	story.Signals = statusesOf(found)
	return err
}

// possibleKeys returns the values by which a workflow is likely to await its signals.
func possibleKeys(s report.Status) []string {
	keys := slices.Concat(slices.Sorted(maps.Values(s.Indexes)), slices.Sorted(maps.Values(s.Keys)))
	var arguments map[string]json.RawMessage
	// Arguments that cannot be read give no keys.
	_ = json.Unmarshal([]byte(s.Arguments), &arguments)
	for _, name := range slices.Sorted(maps.Keys(arguments)) {
		var text string
		var number json.Number
		if json.Unmarshal(arguments[name], &text) == nil || json.Unmarshal(arguments[name], &number) == nil {
			keys = append(keys, cmp.Or(text, number.String()))
		}
	}
	keys = keys[:min(len(keys), maxSignalKeys)]
	slices.Sort(keys)
	return slices.Compact(keys)
}

func signalNames(commands map[string]wire.Listing) (names []string) {
	for name, l := range commands {
		if l.Signal {
			names = append(names, name)
		}
	}
	return names
}
