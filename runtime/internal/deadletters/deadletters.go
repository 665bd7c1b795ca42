// Package deadletters counts, lists, replays and deletes dead letters, wherever they are kept.
package deadletters

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/batches"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/flow"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/outcomes"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
	"github.com/asyncgen/asyncgen/runtime/internal/transport"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const (
	defaultPage, maxPage = 50, 1000
	// timeout bounds an operation whose context has no deadline.
	timeout = 5 * time.Minute
	// releaseTimeout bounds giving a letter back.
	releaseTimeout = 3 * time.Second
)

// Letters is the dead letters of one service.
type Letters struct {
	// Queue is the service's, and Topics has the queues whose dead letters are meant.
	Queue     string
	Topics    []string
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

// place has the dead letters of one topic on one server.
type place struct {
	*transport.Server
	from string
}

// name sorts as the places are visited, and has no space.
func (p place) name() string { return fmt.Sprintf("%s\x00%t", p.from, p.InStore) }

func (p place) topic() string { return wire.DeadTopic(p.from) }

// reader is the part of [driver.DeadLetters] that only reads.
type reader interface {
	Count(ctx context.Context, topic string, m driver.Match) (int, error)
	List(ctx context.Context, topic string, m driver.Match, after string, limit int) (driver.Page, error)
}

func (p place) reader() reader {
	if p.Store != nil {
		return stored{p.Store}
	}
	return p.DeadLetters
}

// visit calls fn for each place, in a fixed order.
func (l Letters) visit(ctx context.Context, fn func(context.Context, place) error) error {
	if len(l.Transport.DeadLetters) == 0 {
		return observe.Lacking(fmt.Errorf("this backend cannot be browsed; "+
			"set Config.Store, or subscribe to its topic %s", wire.DeadTopic(l.Queue)))
	}
	ctx, cancel := driver.WithDefaultTimeout(driver.WithTx(ctx, nil), timeout)
	defer cancel()
	for _, topic := range slices.Sorted(slices.Values(l.Topics)) {
		for _, server := range l.Transport.DeadLetters {
			if err := fn(ctx, place{server, topic}); err != nil {
				return redact.Error(err)
			}
		}
	}
	return nil
}

// Count returns the number of matches.
func (l Letters) Count(ctx context.Context, m driver.Match) (total int, err error) {
	err = l.visit(ctx, func(ctx context.Context, p place) error {
		n, err := p.reader().Count(ctx, p.topic(), m)
		total += n
		return err
	})
	return total, err
}

// List returns the page after cursor.
func (l Letters) List(ctx context.Context, m driver.Match, cursor string, limit int) (Page, error) {
	if limit = cmp.Or(limit, defaultPage); limit < 0 || limit > maxPage {
		return Page{}, fmt.Errorf("%w: the limit %d is not between 1 and %d", observe.ErrBadQuery, limit, maxPage)
	}
	raw, err := base64.RawURLEncoding.DecodeString(cursor)
	fromPlace, fromEntry, ok := strings.Cut(string(raw), " ")
	if err != nil || !ok && cursor != "" {
		return Page{}, fmt.Errorf("%w: the cursor is not the Next of a page", observe.ErrBadQuery)
	}
	var page Page
	var last string
	err = l.visit(ctx, func(ctx context.Context, p place) error {
		if p.name() < fromPlace || page.Next != "" {
			return nil
		}
		after := ""
		if p.name() == fromPlace {
			after = fromEntry
		}
		found, err := p.reader().List(ctx, p.topic(), m, after, limit+1-len(page.Letters))
		page.Partial = page.Partial || found.Partial
		for _, entry := range found.Entries {
			if len(page.Letters) == limit {
				page.Next = base64.RawURLEncoding.EncodeToString([]byte(last))
				break
			}
			page.Letters = append(page.Letters, Letter{Topic: p.from, Message: entry.Message})
			last = p.name() + " " + entry.Cursor
		}
		return err
	})
	return page, err
}

// Get returns the dead letter with a tracking number, or nil.
func (l Letters) Get(ctx context.Context, id string) (letter *Letter, err error) {
	err = l.visit(ctx, func(ctx context.Context, p place) error {
		if id == "" || letter != nil {
			return nil
		}
		found, err := p.reader().List(ctx, p.topic(), driver.Match{ID: id}, "", 1)
		for _, entry := range found.Entries {
			letter = &Letter{Topic: p.from, Message: entry.Message}
		}
		return err
	})
	return letter, err
}
