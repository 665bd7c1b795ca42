// Package listing is what the queries of the backlog, the dead letters and the history have in common:
// checking a query, turning its names into a selection, and paging.
package listing

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/asyncgen/asyncgen/internal/suggest"
	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/encryption"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Query is as async.HistoryQuery describes it.
type Query = observe.Query

// Refuse returns the error for a query that can never succeed.
func Refuse(format string, args ...any) error {
	return fmt.Errorf("%w: %s", observe.ErrBadQuery, fmt.Sprintf(format, args...))
}

// Service is what is known of one, for one operation.
type Service struct {
	// Name is its queue, and Queues names its queues as the configuration does.
	Name   string
	Queues []string
	// Pick returns the queues that a name in a query stands for.
	Pick func(name string) ([]string, error)
	// Commands has those that are known, by name. Routes is empty for another service than this bus's.
	Commands map[string]wire.Listing
	Routes   *command.Table
	// Store is nil without one.
	Store driver.Store
	Box   *encryption.Box
	Scans *Scans
}

// Selection is a query in the terms of a store.
type Selection struct {
	Queues []string
	// Commands has the query's command and its earlier names, or only "".
	Commands []string
	// Match has no Command.
	Match driver.Match
	// Also has the numbers of the rows that have the query's value of its index, though not its entry.
	Also []int64
}

// Select checks a query, and returns its selection.
func (s *Service) Select(ctx context.Context, q Query) (sel Selection, err error) {
	if err := s.check(q); err != nil {
		return sel, err
	}
	sel = Selection{
		Queues:   s.Queues,
		Commands: []string{q.Command},
		Match:    driver.Match{ID: q.ID, Batch: q.Batch, Cause: q.Cause},
	}
	if l, known := s.Commands[q.Command]; known {
		sel.Commands = append(sel.Commands, strings.Fields(l.Was)...)
	}
	if q.Queue != "" {
		sel.Queues, err = s.Pick(q.Queue)
	}
	if err != nil || q.Index == "" {
		sel.Match.Key = wire.KeyText(q.Key)
		return sel, err
	}
	sel.Match.Index = wire.IndexEntry(q.Index, wire.KeyText(q.Key))
	if s.Store != nil {
		sel.Also, err = s.search(q.Index, q.Key).Unindexed(ctx, false)
	}
	return sel, err
}

func (s *Service) check(q Query) error {
	switch l, known := s.Commands[q.Command]; {
	case !q.Since.IsZero() && !q.Until.IsZero() && q.Until.Before(q.Since):
		return Refuse("Until is before Since")
	case q.Index != "":
		return s.checkIndex(q.Index, q.Key)
	case q.Key == "" || q.AnyCommand:
	case q.Command == "":
		return Refuse("a Key with no Index is that of a command's mark, so it needs a Command")
	case known && !l.HasKey():
		return Refuse("the mark of %s names no key, so no Key can match; "+
			"give an Index too, leave Key out, or give the mark one, as in order=account", q.Command)
	}
	return nil
}

// IndexNames returns those of some commands, in order.
func IndexNames(commands map[string]wire.Listing) (names []string) {
	for _, l := range commands {
		for _, known := range command.IndexesOf(l) {
			names = append(names, known.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// KeyedCommands returns the present and earlier names of those whose marks name a key.
func (s *Service) KeyedCommands() (names []string) {
	for _, name := range slices.Sorted(maps.Keys(s.Commands)) {
		if l := s.Commands[name]; l.HasKey() {
			names = append(append(names, name), strings.Fields(l.Was)...)
		}
	}
	return names
}

func (s *Service) checkIndex(index, key string) error {
	names := IndexNames(s.Commands)
	switch index = wire.Cut(index, wire.MaxID); {
	case len(names) == 0:
		return Refuse("there is no index %q, since no command that this process or a worker has registered "+
			"is marked index=", index)
	case !slices.Contains(names, index):
		return Refuse("no command has the index %q; did you mean %s?", index, suggest.Nearest(index, names))
	case key == "":
		return Refuse("the key is empty; give the value that the index %s is to have", index)
	}
	return nil
}

// Topics returns the names on the backend of some of the service's queues.
func (s *Service) Topics(queues []string) (topics []string) {
	for _, queue := range queues {
		topics = append(topics, wire.Topic(s.Name, queue))
	}
	return topics
}

// QueueOf returns the name of the queue that has a topic.
func (s *Service) QueueOf(topic string) string { return wire.QueueOf(s.Name, topic) }
