package backlog

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Query is as async.BacklogQuery describes it.
type Query struct {
	ID, Command, Queue, Key, Batch, State, Cursor string
	Limit                                         int
	// Within, unless it is zero, ends a search after so many commands of one place, so that it takes little time.
	Within int
}

func badQuery(format string, args ...any) error {
	return fmt.Errorf("%w: %s", observe.ErrBadQuery, fmt.Sprintf(format, args...))
}

// namesOne reports a query for one tracking number or one command. Only such a one changes
// callbacks, since they tell of ends that have happened, those of a cancellation among them.
func (q Query) namesOne() bool { return q.ID != "" || q.Command != "" }

func (q Query) checkChange() error {
	switch {
	case q.Cursor != "" || q.Limit != 0:
		return badQuery("it changes every match, so it takes no Cursor or Limit")
	case q == Query{}:
		return badQuery(`it has no filter, and would change every command; to mean that, set Queue to "*"`)
	}
	return nil
}

// place is a part of the store that has some of a query's commands.
type place struct {
	driver.Filter
	// queue is named as in the configuration.
	queue string
}

// within returns the filter with a bound on its search, if that may pass over many that do not match.
func (p place) within(n int) driver.Filter {
	if p.State != wire.Running && (p.Command+p.State+p.Batch+p.Target != "" || p.AnyOf != nil) {
		p.Within = n
	}
	return p.Filter
}

// name sorts as the places are visited, and has no space.
func (p place) name() string {
	return fmt.Sprintf("%x", strings.Join([]string{cmp.Or(p.Target, p.Topic), p.Topic, p.Command}, "\x00"))
}

func (b Backlog) places(q Query, callbacks bool) (places []place, err error) {
	switch q.State {
	case "", wire.Queued, wire.Running, wire.Retrying:
	case wire.Succeeded, wire.Rejected, wire.Dead, wire.CancelledState:
		return nil, badQuery(
			"the state %s is final, and the backlog has only commands that are queued, running or retrying", q.State)
	default:
		return nil, badQuery("there is no state %q; give queued, running or retrying", wire.Cut(q.State, wire.MaxID))
	}
	if q.Key != "" && q.Command == "" {
		return nil, badQuery("a Key is that of a command's mark, so it needs a Command")
	}
	if listing, known := b.Commands[q.Command]; q.Key != "" && known && !listing.HasKey() {
		return nil, badQuery("the mark of %s names no key, so no Key can match; "+
			"leave Key out, or give the mark one, as in order=account", q.Command)
	}
	queues, err := b.queues(q)
	for _, queue := range queues {
		for _, name := range b.names(q) {
			f := driver.Filter{
				Topic:       wire.Topic(b.Service, queue),
				Match:       driver.Match{ID: q.ID, Command: name},
				State:       q.State,
				Batch:       q.Batch,
				NoCallbacks: !callbacks,
			}
			if q.Key != "" {
				f.AnyOf = keyEntries(q.Key)
			}
			places = append(places, place{f, queue})
			for _, f := range b.inOutboxes(f) {
				places = append(places, place{f, queue})
			}
		}
	}
	slices.SortFunc(places, func(a, b place) int { return strings.Compare(a.name(), b.name()) })
	return places, err
}

// inOutboxes returns the filters for those of a queue's commands that are on their way to a broker.
func (b Backlog) inOutboxes(f driver.Filter) (found []driver.Filter) {
	if !b.brokered() || f.AnyOf != nil || f.Batch != "" {
		return nil
	}
	targets := []string{f.Topic}
	if !f.NoCallbacks && (f.Command == "" || strings.HasSuffix(f.Command, wire.OutcomeSuffix)) {
		targets = append(targets, wire.CallbackTopic(f.Topic))
	}
	for _, f.Target = range targets {
		for _, service := range slices.Compact([]string{b.Service, b.Sender}) {
			f.Topic = wire.OutboxTopic(service)
			found = append(found, f)
		}
	}
	return found
}

func (b Backlog) queues(q Query) ([]string, error) {
	if q.Queue == "" {
		return b.Queues, nil
	}
	return b.Pick(q.Queue)
}

// names has the query's command, and the earlier names of one that is registered here.
func (b Backlog) names(q Query) []string {
	if route := b.Routes.Route(q.Command); route != nil && route.Name == q.Command && b.Service == b.Sender {
		return route.Names()
	}
	return []string{q.Command}
}
