package backlog

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// maxGates bounds the sequences and the limits that are listed, and maxLine the count of each one's line.
const maxGates, maxLine = 30, 1000

// Gates lists the sequences that a dead letter holds, and the limits and rates that commands wait for.
func (b Backlog) Gates(ctx context.Context) (all report.Gates, err error) {
	all = report.Gates{Held: []report.Gate{}, Busy: []report.Gate{}}
	b.addLimits(&all)
	// That spares a search of the dead letters.
	if !slices.ContainsFunc(slices.Collect(maps.Values(b.Commands)), func(l wire.Listing) bool { return l.Flow }) {
		return all, nil
	}
	queues := map[string]string{}
	for _, queue := range b.Queues {
		queues[wire.Topic(b.Name, queue)] = queue
		if err := b.addHeld(ctx, &all, queue); err != nil {
			return all, err
		}
	}
	if err := b.addBusy(ctx, &all, wire.Limit, queues); err != nil {
		return all, err
	}
	err = b.addBusy(ctx, &all, wire.Rate, queues)
	return all, err
}

func (b Backlog) addHeld(ctx context.Context, all *report.Gates, queue string) error {
	holding := driver.Filter{Topic: wire.Topic(b.Name, queue), Part: driver.Letters, Holding: true}
	rows, err := b.Store.List(ctx, holding, "", maxGates+1)
	for _, row := range rows {
		if len(all.Held) == maxGates {
			all.Partial = true
			break
		}
		// No worker may have come to the later commands yet, so they need not be in the line.
		g, err := b.gateAt(ctx, queue, &row, driver.Filter{Order: row.Order})
		if err != nil {
			return err
		}
		death := wire.ReadDeath(row.Message.Metadata)
		g.Kind = wire.Order
		g.First.State = wire.Dead
		g.First.Error = redact.Text(death.ErrorWithoutArguments())
		g.First.Attempts = death.Attempts
		g.First.FinishedAt = death.At
		all.Held = append(all.Held, g)
	}
	return err
}

// addBusy adds the lines of a kind. queues has the service's, by their topics.
func (b Backlog) addBusy(ctx context.Context, all *report.Gates, kind string, queues map[string]string) error {
	for after := (driver.Line{Name: kind + "/"}); ; {
		lines, err := b.Store.Lines(ctx, after)
		if err != nil || len(lines) == 0 {
			return err
		}
		for _, after = range lines {
			queue, ours := queues[after.Topic]
			switch {
			case wire.KindOf(after.Name) != kind:
				return nil
			case !ours:
				continue
			case len(all.Busy) == maxGates:
				all.Partial = true
				return nil
			}
			if err := b.addLine(ctx, all, queue, after); err != nil {
				return err
			}
		}
	}
}

func (b Backlog) addLine(ctx context.Context, all *report.Gates, queue string, line driver.Line) error {
	rows, err := b.Store.List(ctx, driver.Filter{Topic: line.Topic, Line: line.Name}, "", 1)
	if err != nil || len(rows) == 0 {
		return err
	}
	first := &rows[0]
	g, err := b.gateAt(ctx, queue, first, driver.Filter{Line: line.Name})
	g.Kind = wire.KindOf(line.Name)
	if first.Limit != "" && first.Rate != "" {
		g.Kind = "limit and rate"
	}
	if err == nil && first.Limit != "" {
		g.Running, g.Limit, err = b.obstacles().ofLimit(ctx, first)
	}
	all.Busy = append(all.Busy, g)
	return err
}

// gateAt describes a key by one of its commands, and counts those that wait for it.
func (b Backlog) gateAt(
	ctx context.Context, queue string, row *driver.Found, waiters driver.Filter,
) (report.Gate, error) {
	md := row.Message.Metadata
	waiters.UpTo = maxLine
	n, err := b.Store.Count(ctx, waiters)
	payload, isEncrypted := b.Box.Shown(row.Message)
	return report.Gate{
		Waiting: &report.Count{N: n, AtLeast: n >= maxLine},
		First: report.Status{
			ID:        row.ID,
			Command:   row.Command,
			Queue:     queue,
			State:     wire.Queued,
			Arguments: string(payload),
			Trail:     observe.TrailOf(md, isEncrypted),
			Keys:      wire.KeysIn(md),
			SentAt:    wire.Time(md, wire.Sent),
		},
	}, err
}

// addLimits names what has a limit or a rate, and lists the numbers that were set at run time.
func (b Backlog) addLimits(all *report.Gates) {
	all.Limited, all.Changed = []string{}, []report.ChangedLimit{}
	for name, l := range b.Commands {
		if l.Limit.Set || l.Rate.Set {
			all.Limited = append(all.Limited, cmp.Or(l.Group, name))
		}
	}
	slices.Sort(all.Limited)
	all.Limited = slices.Compact(all.Limited)
	for _, name := range slices.Sorted(maps.Keys(b.Limits)) {
		for _, key := range slices.Sorted(maps.Keys(b.Limits[name])) {
			numbers := report.Numbers(b.Limits[name][key])
			all.Changed = append(all.Changed, report.ChangedLimit{Name: name, Key: key, Numbers: numbers})
		}
	}
}
