package listing

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// This file finds the commands that have a value of an index which is not in their metadata: those of another language,
// and those that were sent before their mark had the index. A worker gives them theirs only when it gets them.

const (
	payloadsAtOnce = 32
	// trustFactor is for how many times its own length a reading of all rows spares later searches another.
	trustFactor = 100
)

// Scans remembers which indexes have lately turned out to cover all of our own rows. The zero value is ready.
type Scans struct {
	// trustedUntil has a time.Time for each service and index.
	trustedUntil sync.Map
}

// Search is one for a value of an index.
type Search struct {
	service     *Service
	index, text string
	// marks has the indexes of each command that has this one, by its present and earlier names.
	marks map[string]command.Indexes
}

// Search checks an index and a key, and returns the search for them.
func (s *Service) Search(index, key string) (*Search, error) {
	return s.search(index, key), s.checkIndex(index, key)
}

func (s *Service) search(index, key string) *Search {
	search := &Search{service: s, index: index, text: wire.KeyText(key), marks: map[string]command.Indexes{}}
	for name, l := range s.Commands {
		if indexes := command.IndexesOf(l); indexes.Find(index) >= 0 {
			for _, name := range append(strings.Fields(l.Was), name) {
				search.marks[name] = indexes
				search.marks[name+wire.OutcomeSuffix] = indexes
			}
		}
	}
	return search
}

// Entry is the one that a store has for the value.
func (s *Search) Entry() string { return wire.IndexEntry(s.index, s.text) }

// Matches reports whether a message has the value. It fails if it has to decrypt the arguments, and cannot.
func (s *Search) Matches(msg *message.Message) (bool, error) {
	name := msg.Metadata[wire.Command]
	indexes := s.marks[name]
	if text, has := msg.Metadata[wire.IndexPrefix+s.index]; has || indexes == nil {
		return text == s.text, nil
	}
	arguments, err := s.service.Box.Payload(msg)
	if err != nil {
		return false, fmt.Errorf(
			"a command %s was sent before its mark had the index, and cannot be read: %w",
			name,
			err,
		)
	}
	name, isCallback := strings.CutSuffix(name, wire.OutcomeSuffix)
	if o := new(wire.Outcome); isCallback && json.Unmarshal(arguments, o) == nil {
		arguments = o.Arguments
	}
	if route := s.service.Routes.Route(name); route != nil && route.Indexes.Find(s.index) >= 0 {
		return wire.KeyText(route.IndexValues(arguments)[route.Indexes.Find(s.index)]) == s.text, nil
	}
	return wire.KeyText(indexes.InJSON(arguments)[indexes.Find(s.index)]) == s.text, nil
}

// Unindexed returns the numbers of the rows that have the value, and not its entry.
//
// Unless it is to be exact, it passes over rows that it cannot decrypt. It then also reads only
// those of other languages for a while, after a reading of all rows has found no others.
func (s *Search) Unindexed(ctx context.Context, exact bool) ([]int64, error) {
	ctx = driver.WithTx(ctx, nil)
	service, began := s.service, time.Now()
	scanKey := service.Name + " " + s.index
	until, _ := service.Scans.trustedUntil.Load(scanKey)
	u := driver.Unindexed{
		Index:      s.index,
		Topics:     append(service.Topics(service.Queues), wire.OutboxTopic(service.Name)),
		Commands:   slices.Sorted(maps.Keys(s.marks)),
		OnlyUnread: !exact && until != nil && began.Before(until.(time.Time)),
	}
	candidates, err := service.Store.Unindexed(ctx, u)
	if err != nil {
		return nil, err
	}
	if len(candidates) == 0 && !u.OnlyUnread {
		service.Scans.trustedUntil.Store(scanKey, time.Now().Add(trustFactor*time.Since(began)))
	}
	return s.matchesAmong(ctx, candidates, exact)
}

func (s *Search) matchesAmong(ctx context.Context, candidates []int64, exact bool) (seqs []int64, err error) {
	owner := driver.Erasure{Topics: s.service.Topics(s.service.Queues)}
	for chunk := range slices.Chunk(candidates, payloadsAtOnce) {
		rows, err := s.service.Store.List(ctx, driver.Filter{Part: driver.All, Seqs: chunk}, "", len(chunk))
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			if row.Erased || !owner.Owns(&row.Row) {
				continue
			}
			isMatch, err := s.Matches(row.Message)
			if err != nil && exact {
				return nil, err
			}
			if isMatch {
				seqs = append(seqs, row.Seq)
			}
		}
	}
	return seqs, nil
}
