// Package deadletters counts, lists, replays and deletes dead letters, wherever they are kept.
package deadletters

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
	"github.com/asyncgen/asyncgen/runtime/internal/transport"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const (
	defaultPage, maxPage = 50, 1000
	// timeout bounds an operation whose context has no deadline.
	timeout = 5 * time.Minute
)

// Letters is the dead letters of one service.
type Letters struct {
	// Queue is the service's, and Topics has the queues whose dead letters are meant.
	Queue   string
	Topics  []string
	Servers []*transport.Server
	Commit  func(context.Context, driver.Write) error
	// CommitTimeout bounds the write for one letter.
	CommitTimeout time.Duration
	// Track begins the outcome record of a replayed command anew, and Free
	// frees the dedupe key of a deleted one. Both are nil without a store.
	Track func(queue string, msg *message.Message) driver.Record
	Free  func(queue string, dead *message.Message) (driver.Record, bool)
	// HasBatch reports whether a batch's progress is still kept. It is nil without a store.
	HasBatch func(ctx context.Context, queue, id string) (bool, error)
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

// visit calls fn for each place, in a fixed order.
func (l Letters) visit(ctx context.Context, fn func(context.Context, place) error) error {
	if len(l.Servers) == 0 {
		return observe.Lacking(fmt.Errorf("this backend cannot be browsed; "+
			"set Config.Store, or subscribe to its topic %s", wire.DeadTopic(l.Queue)))
	}
	ctx, cancel := driver.WithDefaultTimeout(driver.WithTx(ctx, nil), timeout)
	defer cancel()
	for _, topic := range slices.Sorted(slices.Values(l.Topics)) {
		for _, server := range l.Servers {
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
		n, err := p.DeadLetters.Count(ctx, p.topic(), m)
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
		found, err := p.DeadLetters.List(ctx, p.topic(), m, after, limit+1-len(page.Letters))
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
		found, err := p.DeadLetters.List(ctx, p.topic(), driver.Match{ID: id}, "", 1)
		for _, entry := range found.Entries {
			letter = &Letter{Topic: p.from, Message: entry.Message}
		}
		return err
	})
	return letter, err
}

// Replay queues the matches again, and returns how many, also with an error.
func (l Letters) Replay(ctx context.Context, m driver.Match) (int, error) {
	return l.remove(ctx, m, func(ctx context.Context, topic string, dead *message.Message) (b driver.Write, err error) {
		msg := wire.Replay(dead)
		isMember, err := l.rejoinBatch(ctx, dead)
		if !isMember {
			delete(msg.Metadata, wire.Batch)
		}
		if msg.Metadata[wire.Tracked] == "" {
			delete(msg.Metadata, wire.Store)
		} else if l.Track != nil {
			b.Set = []driver.Record{l.Track(l.Queue, msg)}
		}
		// One under flow control keeps its row, by which its sequence knows it.
		// A member does, so that its batch never misses it.
		b.Put = []driver.Envelope{{Topic: topic, Message: msg, Successor: msg.Metadata[wire.Row] != "" || isMember}}
		return b, err
	})
}

// rejoinBatch has the replay of a member counted, and reports false for any other letter.
func (l Letters) rejoinBatch(ctx context.Context, dead *message.Message) (bool, error) {
	head, _ := wire.Read(dead.Metadata)
	if head.Batch == "" || l.HasBatch == nil {
		return false, nil
	}
	kept, err := l.HasBatch(ctx, l.Queue, head.Batch)
	if kept {
		driver.SetCount(dead.Context(), driver.MemberCount(l.Queue, head.Batch, wire.Replayed))
	}
	return kept, err
}

// Delete discards the matches, and returns how many, also with an error.
func (l Letters) Delete(ctx context.Context, m driver.Match) (int, error) {
	return l.remove(ctx, m, func(_ context.Context, topic string, dead *message.Message) (b driver.Write, _ error) {
		if dead.Metadata[wire.Holds] != "" && l.Free != nil {
			b.Put = []driver.Envelope{{Topic: wire.WakeTopic(topic), Message: wire.Wake(dead.Metadata)}}
		}
		if l.Free != nil {
			if r, needed := l.Free(l.Queue, dead); needed {
				b.Set = []driver.Record{r}
			}
		}
		return b, nil
	})
}

// remove takes each match away, but only after the write that instead gives for it has committed.
func (l Letters) remove(
	ctx context.Context, m driver.Match,
	instead func(ctx context.Context, topic string, dead *message.Message) (driver.Write, error),
) (total int, err error) {
	err = l.visit(ctx, func(ctx context.Context, p place) error {
		if m == (driver.Match{}) {
			return errors.New("the tracking number or command name is empty")
		}
		n, err := p.DeadLetters.Remove(ctx, p.topic(), m, func(dead *message.Message) error {
			b, err := instead(ctx, p.from, dead)
			if err != nil || b.IsEmpty() {
				return err
			}
			if p.InStore {
				b.Ack = dead.Context()
			}
			ctx, cancel := context.WithTimeout(driver.Unbounded(ctx), l.CommitTimeout)
			defer cancel()
			if err := l.Commit(ctx, b); !driver.IsOvertaken(err) {
				return err
			}
			return nil
		})
		total += n
		return err
	})
	return total, err
}
