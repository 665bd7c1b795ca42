package backlog

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// This file has what is particular to the commands under flow control.

// gate is a gate's record, with the rows of its first holders.
type gate struct {
	wire.GateState
	rows []driver.Row
}

// readGates reads gates, and at most so many holders of each. One with no record is zero.
func (b Backlog) readGates(ctx context.Context, names []wire.Gate, holders int) (map[wire.Gate]gate, error) {
	if len(names) == 0 {
		return nil, nil
	}
	prefix := wire.GatePrefix(b.Service)
	var q driver.Query
	for _, name := range names {
		q.Keys = append(q.Keys, prefix+string(name))
	}
	found, err := b.Transport.Flow.Read(ctx, q)
	gates, held := map[wire.Gate]gate{}, map[int64][]wire.Gate{}
	q = driver.Query{}
	for _, r := range found.Records {
		var g gate
		name := wire.Gate(strings.TrimPrefix(r.Key, prefix))
		// One that cannot be read is taken for none, as by the workers.
		_ = json.Unmarshal(r.Value, &g.GateState)
		for _, h := range g.Holders[:min(holders, len(g.Holders))] {
			q.Seqs, held[h.Row] = append(q.Seqs, h.Row), append(held[h.Row], name)
		}
		gates[name] = g
	}
	if err != nil || len(q.Seqs) == 0 {
		return gates, err
	}
	found, err = b.Transport.Flow.Read(ctx, q)
	for _, row := range found.Rows {
		for _, name := range held[row.Seq] {
			g := gates[name]
			g.rows = append(g.rows, row)
			gates[name] = g
		}
		delete(held, row.Seq)
	}
	return gates, err
}

// gatesInTheWay reads those in whose lines the rows wait.
func (b Backlog) gatesInTheWay(ctx context.Context, rows []driver.Unfinished) (map[wire.Gate]gate, error) {
	var names []wire.Gate
	for _, row := range rows {
		if _, name, ok := wire.LineOf(row.Topic); ok && (len(names) == 0 || names[len(names)-1] != name) {
			names = append(names, name)
		}
	}
	return b.readGates(ctx, names, 1)
}

// inTheWay names what flow control has a command wait for, if anything.
func (b Backlog) inTheWay(row driver.Unfinished, gates map[wire.Gate]gate) string {
	md := row.Message.Metadata
	of := wire.Cut(md[wire.Command], wire.MaxID)
	if route := b.Routes.Route(md[wire.Command]); route != nil && route.Flow.Group != "" && b.Service == b.Sender {
		of = "the group " + route.Flow.Group
	}
	forKey := func(kind string) string {
		if key, ok := md[wire.KeyPrefix+kind]; ok {
			return fmt.Sprintf(" for the key %q", key)
		}
		return ""
	}
	_, name, inLine := wire.LineOf(row.Topic)
	switch g := gates[name]; {
	case !inLine && wire.GatesIn(md).Rate != "" && md[wire.Nested] != wire.Offered && row.Due.After(b.Transport.Now()),
		inLine && name.Kind() == wire.Rate:
		return "the rate of " + of + forKey(wire.Rate)
	case !inLine:
		return ""
	case name.Kind() == wire.Limit:
		return fmt.Sprintf("a place within the limit of %s, which is %d at once%s",
			of, max(1, g.Limit), forKey(wire.Limit))
	case name.Kind() == wire.Both:
		return "the limit" + forKey(wire.Limit) + " and the rate" + forKey(wire.Rate) + " of " + of
	case len(g.rows) == 0:
		return "an earlier command of its sequence"
	case wire.IsDead(g.rows[0].Topic):
		return "the dead letter that holds its sequence, " + describe(g.rows[0]) + ", to be replayed or deleted"
	default:
		return "an earlier command of its sequence, " + describe(g.rows[0])
	}
}

func describe(row driver.Row) string {
	return cmp.Or(
		wire.Cut(row.Metadata[wire.Command], wire.MaxID),
		"one with no name",
	) + " " + wire.Cut(row.ID, wire.MaxID)
}

// keyEntries returns the metadata of which a command with a key has one entry.
func keyEntries(key string) map[string]string {
	entries := map[string]string{}
	for _, kind := range []string{wire.Order, wire.Limit, wire.Rate, wire.Unique} {
		entries[wire.KeyPrefix+kind] = wire.KeyText(key)
	}
	return entries
}

// Withdraw cancels the waiting commands of a twins' gate, and returns how many, also with an error.
func (b Backlog) Withdraw(ctx context.Context, queues []string, twins wire.Gate) (int, error) {
	var filters []driver.Filter
	for _, queue := range queues {
		filters = append(filters, driver.Filter{
			Topic:   wire.InboxTopic(wire.Topic(b.Service, queue)),
			Gate:    twins,
			DueOnly: true,
			Waiting: true,
		})
	}
	// A worker takes a command from among those before it makes that a holder, so in this order none is missed.
	n, err := b.Transport.Backlog.Cancel(ctx, filters...)
	if err != nil {
		return n, err
	}
	gates, err := b.readGates(ctx, []wire.Gate{twins}, maxPage)
	filters = nil
	for _, row := range gates[twins].rows {
		if wire.IsUnderFlow(row.Topic) {
			filters = append(filters, driver.Filter{
				Topic:   wire.FlowTopics(wire.WorkTopic(row.Topic)),
				Match:   driver.Match{ID: row.ID},
				Gate:    twins,
				Waiting: true,
			})
		}
	}
	if err != nil || len(filters) == 0 {
		return n, err
	}
	more, err := b.Transport.Backlog.Cancel(ctx, filters...)
	return n + more, err
}
