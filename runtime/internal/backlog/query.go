package backlog

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/listing"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Query is as async.BacklogQuery describes it.
type Query = listing.Query

// namesOne reports a query for one tracking number or one command. Only such a one changes
// callbacks, since they tell of ends that have happened, those of a cancellation among them.
func namesOne(q Query) bool { return q.ID != "" || q.Command != "" }

func checkChange(q Query) error {
	if q == (Query{}) {
		return listing.Refuse(`it has no filter, and would change every command; to mean that, set Queue to "*"`)
	}
	return listing.CheckWhole(q)
}

// place is a part of the store that has some of a query's commands.
type place struct {
	driver.Filter
	// queue is named as in the configuration.
	queue string
}

// within returns the filter with a bound on its search, if that may pass over many that do not match.
func (p place) within(n int) driver.Filter {
	if p.State != wire.Running && p.Index == "" && p.Command+p.State+p.Batch+p.Target+p.Key+p.Parent != "" {
		p.Within = n
	}
	return p.Filter
}

// name sorts as the places are visited.
func (p place) name() string {
	return strings.Join([]string{cmp.Or(p.Target, p.Topic), p.Topic, p.Command}, "\x00")
}

func (b Backlog) places(ctx context.Context, q Query, callbacks bool) (places []place, err error) {
	switch q.State {
	case "", wire.Queued, wire.Running, wire.Retrying, wire.Waiting:
	case wire.Succeeded, wire.Rejected, wire.Dead, wire.CancelledState, wire.Expired:
		return nil, listing.Refuse(
			"the state %s is final, and the backlog has only commands that are queued, running, retrying or waiting",
			q.State,
		)
	default:
		return nil, listing.Refuse(
			"there is no state %q; give queued, running, retrying or waiting",
			wire.Cut(q.State, wire.MaxID),
		)
	}
	selected, err := b.Select(ctx, q)
	for _, queue := range selected.Queues {
		for _, name := range selected.Commands {
			f := driver.Filter{
				Topic:       wire.Topic(b.Name, queue),
				Match:       selected.Match,
				Also:        selected.Also,
				State:       q.State,
				Parent:      q.Parent,
				NoCallbacks: !callbacks,
			}
			f.Command = name
			if !q.Since.IsZero() && q.ID == "" {
				f.Since = q.Since.UnixMicro()
			}
			places = append(places, place{f, queue})
			for _, f := range b.inOutboxes(f) {
				places = append(places, place{f, queue})
			}
		}
	}
	return places, err
}

// inOutboxes returns the filters for those of a queue's commands that are on their way to a broker.
func (b Backlog) inOutboxes(f driver.Filter) (found []driver.Filter) {
	if !b.brokered() || f.Key != "" || f.Batch != "" {
		return nil
	}
	targets := []string{f.Topic}
	if !f.NoCallbacks && (f.Command == "" || wire.IsCallback(f.Command)) {
		targets = append(targets, wire.CallbackTopic(f.Topic))
	}
	for _, f.Target = range targets {
		for _, service := range slices.Compact([]string{b.Name, b.Sender}) {
			f.Topic = wire.OutboxTopic(service)
			found = append(found, f)
		}
	}
	return found
}
