// Package deadletters counts, lists, replays and deletes dead letters, wherever they are kept.
package deadletters

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/batches"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/flow"
	"github.com/asyncgen/asyncgen/runtime/internal/listing"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/outcomes"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
	"github.com/asyncgen/asyncgen/runtime/internal/transport"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const (
	// timeout bounds an operation whose context has no deadline.
	timeout = 5 * time.Minute
	// releaseTimeout bounds giving a letter back.
	releaseTimeout = 3 * time.Second
)

// Letters is the dead letters of one service.
type Letters struct {
	*listing.Service
	Transport *transport.Transport
	// CommitTimeout bounds the write for one letter.
	CommitTimeout time.Duration
	// Flow and Batches are nil without a store.
	Flow      *flow.Flow
	Batches   *batches.Batches
	Retention outcomes.Retention
}

// Letter is a dead letter, and the topic that it came from.
type Letter = observe.DeadLetter

// Page is some of them.
type Page = observe.DeadPage

// place has the dead letters of one topic on one server, and says which of those are meant.
type place struct {
	*transport.Server
	from  string
	match driver.Match
	// also is as in a [driver.Filter].
	also []int64
}

// name sorts as the places are visited.
func (p place) name() string { return fmt.Sprintf("%s\x00%t", p.from, p.InStore) }

func (p place) topic() string { return wire.DeadTopic(p.from) }

// reader is the part of [driver.DeadLetters] that only reads.
type reader interface {
	Count(ctx context.Context, topic string, m driver.Match) (int, error)
	List(ctx context.Context, topic string, m driver.Match, after string, limit int) (driver.Page, error)
}

func (p place) reader() reader {
	if p.Store != nil {
		return stored{p.Store, p.also}
	}
	return p.DeadLetters
}

// with calls fn with the places of a query's matches, in a fixed order.
func (l Letters) with(ctx context.Context, f report.Filter, fn func(context.Context, []place) error) error {
	if len(l.Transport.DeadLetters) == 0 {
		return observe.Lacking(fmt.Errorf("this backend cannot be browsed; "+
			"set Config.Store, or subscribe to its topic %s", wire.DeadTopic(l.Name)))
	}
	if f.State+f.Parent != "" {
		return listing.Refuse(
			"dead letters cannot be selected by state or by parent; the history has them too, and can",
		)
	}
	ctx, cancel := driver.WithDefaultTimeout(driver.WithTx(ctx, nil), timeout)
	defer cancel()
	selected, err := l.Select(ctx, listing.Query{Filter: f})
	if err != nil {
		return redact.Error(err)
	}
	var places []place
	for _, topic := range slices.Sorted(slices.Values(l.Topics(selected.Queues))) {
		for _, server := range l.Transport.DeadLetters {
			p := place{Server: server, from: topic, match: selected.Match}
			p.match.Command = f.Command
			if server.InStore {
				p.also = selected.Also
			}
			places = append(places, p)
		}
	}
	return redact.Error(fn(ctx, places))
}

// visit calls fn for each of those places, until it fails.
func (l Letters) visit(ctx context.Context, f report.Filter, fn func(context.Context, place) error) error {
	return l.with(ctx, f, func(ctx context.Context, places []place) (err error) {
		for i := 0; err == nil && i < len(places); i++ {
			err = fn(ctx, places[i])
		}
		return err
	})
}

// Count returns the number of matches.
func (l Letters) Count(ctx context.Context, f report.Filter) (total int, err error) {
	err = l.visit(ctx, f, func(ctx context.Context, p place) error {
		n, err := p.reader().Count(ctx, p.topic(), p.match)
		total += n
		return err
	})
	return total, err
}

// List returns the page that the query's cursor names.
func (l Letters) List(ctx context.Context, q listing.Query) (page Page, err error) {
	err = l.with(ctx, q.Filter, func(ctx context.Context, places []place) error {
		sources := map[string]listing.Source[Letter]{}
		for _, p := range places {
			sources[p.name()] = func(ctx context.Context, step listing.Step) (part listing.Part[Letter], err error) {
				p.match.Backward = step.Backward
				found, err := p.reader().List(ctx, p.topic(), p.match, step.From, step.Limit)
				page.Partial = page.Partial || found.Partial
				for _, entry := range found.Entries {
					part.Add(l.letterOf(p, entry.Message), entry.Cursor)
				}
				return part, err
			}
		}
		found, err := listing.Read(ctx, q, listing.InTurn(sources))
		page.Letters, page.Previous, page.Next = found.Items, found.Previous, found.Next
		return err
	})
	return page, err
}

func (l Letters) letterOf(p place, msg *message.Message) Letter {
	payload, isEncrypted := l.Box.Shown(msg)
	return Letter{Topic: p.from, Message: msg, Payload: payload, Encrypted: isEncrypted}
}

// Get returns the dead letter with a tracking number, or nil.
func (l Letters) Get(ctx context.Context, id string) (letter *Letter, err error) {
	err = l.visit(ctx, report.Filter{ID: id}, func(ctx context.Context, p place) error {
		if id == "" || letter != nil {
			return nil
		}
		found, err := p.reader().List(ctx, p.topic(), p.match, "", 1)
		for _, entry := range found.Entries {
			letter = new(l.letterOf(p, entry.Message))
		}
		return err
	})
	return letter, err
}
