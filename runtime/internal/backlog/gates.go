package backlog

import (
	"context"
	"strings"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// maxGates bounds the sequences and the limits that are listed, and maxLine the count of each one's line.
const maxGates, maxLine = 30, 1000

// Gates lists the sequences that a dead letter holds, and the limits and rates that commands wait for.
func (b Backlog) Gates(ctx context.Context) (report.Gates, error) {
	all := report.Gates{Held: []report.Gate{}, Busy: []report.Gate{}}
	some, err := HasGates(ctx, b.Transport.Flow, b.Service)
	for i := 0; some && err == nil && i < len(b.Queues); i++ {
		if err = b.addHeld(ctx, &all, b.Queues[i]); err == nil {
			err = b.addBusy(ctx, &all, b.Queues[i])
		}
	}
	return all, err
}

// HasGates reports whether flow control has anything of a service, which spares a search of its dead letters.
func HasGates(ctx context.Context, store driver.Flow, service string) (bool, error) {
	found, err := store.Read(ctx, driver.Query{
		Prefix: wire.GatePrefix(service),
		After:  wire.GatePrefix(service),
		Page:   1,
	})
	return len(found.Page) > 0, err
}

func (b Backlog) addHeld(ctx context.Context, all *report.Gates, queue string) error {
	holding := driver.Filter{
		Topic: wire.DeadTopic(wire.Topic(b.Service, queue)),
		AnyOf: map[string]string{wire.Holds: "true"},
	}
	rows, err := b.Transport.Backlog.List(ctx, holding, "", maxGates+1)
	for _, row := range rows {
		if len(all.Held) == maxGates {
			all.Partial = true
			break
		}
		g, err := b.gateAt(ctx, queue, wire.GatesIn(row.Message.Metadata).Order, row)
		if err != nil {
			return err
		}
		death := wire.ReadDeath(row.Message.Metadata)
		g.First.State = wire.Dead
		g.First.Error = redact.Text(death.ErrorWithoutArguments())
		g.First.Attempts = death.Attempts
		g.First.FinishedAt = death.At
		all.Held = append(all.Held, g)
	}
	return err
}

func (b Backlog) addBusy(ctx context.Context, all *report.Gates, queue string) error {
	topic := wire.Topic(b.Service, queue)
	for _, kind := range []string{wire.Limit, wire.Both, wire.Rate} {
		lines := wire.LineTopics(topic, kind)
		for after := lines; ; {
			line, err := b.Transport.Backlog.NextTopic(ctx, after)
			_, name, isLine := wire.LineOf(line)
			if err != nil {
				return err
			}
			if !isLine || !strings.HasPrefix(line, lines) {
				break
			}
			if len(all.Busy) == maxGates {
				all.Partial = true
				return nil
			}
			// The character after a slash is a zero.
			after = wire.FlowTopics(topic) + string(name) + "0"
			if all.Busy, err = b.withBusy(ctx, all.Busy, queue, name, line); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b Backlog) withBusy(
	ctx context.Context, list []report.Gate, queue string, name wire.Gate, line string,
) ([]report.Gate, error) {
	first, err := b.Transport.Backlog.List(ctx, driver.Filter{Topic: line}, "", 1)
	if err != nil || len(first) == 0 {
		return list, err
	}
	g, err := b.gateAt(ctx, queue, name, first[0])
	if limit := wire.GatesIn(first[0].Message.Metadata).Limit; err == nil && limit != "" && name.Kind() != wire.Rate {
		var states map[wire.Gate]gate
		states, err = b.readGates(ctx, []wire.Gate{limit}, 0)
		g.Running, g.Limit = len(states[limit].Holders), max(1, states[limit].Limit)
	}
	return append(list, g), err
}

// gateAt describes a gate by one of its commands, and counts its lines in all queues.
func (b Backlog) gateAt(ctx context.Context, queue string, name wire.Gate, row driver.Unfinished) (report.Gate, error) {
	md := row.Message.Metadata
	g := report.Gate{Kind: name.Kind(), Waiting: report.Exactly(0), First: report.Status{
		ID:        row.Message.UUID,
		Command:   md[wire.Command],
		Queue:     queue,
		State:     wire.Queued,
		Arguments: string(row.Message.Payload),
		Keys:      wire.KeysIn(md), SentAt: wire.Time(md, wire.Sent),
	}}
	if g.Kind == wire.Both {
		g.Kind = "limit and rate"
	}
	for _, queue := range b.Queues {
		n, err := b.Transport.Backlog.Count(ctx, driver.Filter{
			Topic: wire.FlowTopics(wire.Topic(b.Service, queue)) + string(name) + "/",
			UpTo:  maxLine,
		})
		if err != nil {
			return g, err
		}
		g.Waiting = g.Waiting.Plus(&report.Count{N: n, AtLeast: n >= maxLine})
	}
	return g, nil
}
