package async

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// DeadReason says why a command became a dead letter.
type DeadReason string

// The reasons. Later releases may add more.
const (
	DeadExhausted DeadReason = "exhausted" // its attempts were used up
	DeadPermanent DeadReason = "permanent" // the method returned a [Permanent] error
	DeadUnknown   DeadReason = "unknown"   // no worker could read it within [Config.HoldTimeout]
	DeadMalformed DeadReason = "malformed" // it has no name, is not JSON, or has bad metadata
	DeadCrashed   DeadReason = "crashed"   // its worker kept dying
)

// DeadLetter is a command that was given up.
type DeadLetter struct {
	// ID is the tracking number.
	ID      string
	Command string
	// Queue is the full name of the queue that it came from, and that a replay returns it to.
	Queue string
	// Payload is the message's bytes, unchanged: for a well-formed one, the JSON of its arguments.
	Payload  []byte
	Metadata map[string]string

	Reason DeadReason
	Error  string
	// Stack is set after a panic.
	Stack string
	// Attempts is the number of tries that ran to an end, since the last replay.
	Attempts int
	Replays  int
	DiedAt   time.Time
}

// DeadQuery selects a page of dead letters.
type DeadQuery struct {
	// Command keeps only the dead letters of that name. The default is all.
	Command string
	// Cursor is the Next of the page before. The default is the first page.
	Cursor string
	// Limit is the size of the page, up to 1,000. The default is 50.
	Limit int
}

// DeadPage is a page of dead letters, by queue and then oldest first.
type DeadPage struct {
	Letters []DeadLetter
	// Next is the cursor of the following page, or empty after the last.
	Next string
	// Partial says that the backend could list only some of its dead letters.
	// The other methods of [DeadLetters] still reach all of them.
	Partial bool
}

// DeadLetters reads, replays and deletes dead letters.
type DeadLetters struct {
	bus *Bus
}

// DeadLetters gives access to the dead letters of the bus's main queue, and of
// each dedicated queue that it knows of: through a command, an entry in
// [Config.Queues], or the store.
// It needs no Start. Where a context has no deadline, an
// operation gets five minutes.
func (b *Bus) DeadLetters() *DeadLetters { return &DeadLetters{bus: b} }

const (
	maxDeadPage = 1000
	deadTimeout = 5 * time.Minute
)

// shelf is one place that holds the dead letters of one queue.
type shelf struct {
	driver.DeadLetters
	queue string
	// inStore tells the store's shelf from the backend's.
	inStore bool
}

// name sorts as the shelves are visited, and has no space.
func (s shelf) name() string { return fmt.Sprintf("%s\x00%t", s.queue, s.inStore) }

func (s shelf) topic() string { return wire.DeadTopic(s.queue) }

// visit calls fn for each shelf, in a fixed order.
func (d *DeadLetters) visit(ctx context.Context, action string, fn func(context.Context, shelf) error) error {
	shelves, err := d.shelves(ctx)
	ctx, cancel := driver.WithDefaultTimeout(driver.WithTx(ctx, nil), deadTimeout)
	defer cancel()
	for i := 0; err == nil && i < len(shelves); i++ {
		err = fn(ctx, shelves[i])
	}
	if err != nil {
		return fmt.Errorf("async: %s dead letters: %w", action, redact(err))
	}
	return nil
}

func (d *DeadLetters) shelves(ctx context.Context) ([]shelf, error) {
	b := d.bus
	if err := b.checkOpen(); err != nil {
		return nil, err
	}
	if b.driver.DeadLetters == nil && b.store == nil {
		return nil, fmt.Errorf("this backend cannot be browsed; set Config.Store, or subscribe to its topic %s", wire.DeadTopic(b.queue))
	}
	queues := map[string]bool{b.queue: true}
	if b.queue == b.cfg.Queue {
		// If the store is down, so is its shelf.
		state, _ := b.readControls(ctx)
		for _, name := range b.knownQueues(&state.value) {
			queues[wire.Topic(b.queue, name)] = true
		}
	}
	var shelves []shelf
	for _, queue := range slices.Sorted(maps.Keys(queues)) {
		// Beside a store, the backend keeps those from before there was one.
		if b.driver.DeadLetters != nil && !b.oneDatabase() {
			shelves = append(shelves, shelf{b.driver.DeadLetters, queue, false})
		}
		if b.store != nil {
			shelves = append(shelves, shelf{b.store.Driver().DeadLetters, queue, true})
		}
	}
	return shelves, nil
}

// Count returns the number of dead letters of a command, or of all if command is empty.
func (d *DeadLetters) Count(ctx context.Context, command string) (int, error) {
	total := 0
	err := d.visit(ctx, "count", func(ctx context.Context, s shelf) error {
		n, err := s.Count(ctx, s.topic(), driver.Match{Command: command})
		total += n
		return err
	})
	return total, err
}

// List returns a page of dead letters.
func (d *DeadLetters) List(ctx context.Context, query DeadQuery) (DeadPage, error) {
	limit := cmp.Or(query.Limit, 50)
	if limit < 0 || limit > maxDeadPage {
		return DeadPage{}, fmt.Errorf("async: list dead letters: %w: the limit %d is not between 1 and %d", observe.ErrBadQuery, limit, maxDeadPage)
	}
	raw, err := base64.RawURLEncoding.DecodeString(query.Cursor)
	fromShelf, fromEntry, ok := strings.Cut(string(raw), " ")
	if err != nil || !ok && query.Cursor != "" {
		return DeadPage{}, fmt.Errorf("async: list dead letters: %w: the cursor is not the Next of a page", observe.ErrBadQuery)
	}
	var page DeadPage
	var last string
	err = d.visit(ctx, "list", func(ctx context.Context, s shelf) error {
		if s.name() < fromShelf || page.Next != "" {
			return nil
		}
		after := ""
		if s.name() == fromShelf {
			after = fromEntry
		}
		found, err := s.List(ctx, s.topic(), driver.Match{Command: query.Command}, after, limit+1-len(page.Letters))
		page.Partial = page.Partial || found.Partial
		for _, entry := range found.Entries {
			if len(page.Letters) == limit {
				page.Next = base64.RawURLEncoding.EncodeToString([]byte(last))
				break
			}
			page.Letters = append(page.Letters, readDeadLetter(s.queue, entry.Message))
			last = s.name() + " " + entry.Cursor
		}
		return err
	})
	if err != nil {
		return DeadPage{}, err
	}
	return page, nil
}

// Get returns the dead letter with a tracking number, or an error that matches [ErrNotFound].
func (d *DeadLetters) Get(ctx context.Context, id string) (DeadLetter, error) {
	var letters []DeadLetter
	err := d.visit(ctx, "read", func(ctx context.Context, s shelf) error {
		if id == "" || len(letters) > 0 {
			return nil
		}
		found, err := s.List(ctx, s.topic(), driver.Match{ID: id}, "", 1)
		for _, entry := range found.Entries {
			letters = append(letters, readDeadLetter(s.queue, entry.Message))
		}
		return err
	})
	if err = orNotFound(id, len(letters), err); err != nil {
		return DeadLetter{}, err
	}
	return letters[0], nil
}

// Replay queues a dead letter again, with its tracking number and all of its
// attempts. The error matches [ErrNotFound] if there is none.
func (d *DeadLetters) Replay(ctx context.Context, id string) error {
	n, err := d.replay(ctx, driver.Match{ID: id})
	return orNotFound(id, n, err)
}

// ReplayCommand replays each dead letter of a command, and returns how many, also with an error.
func (d *DeadLetters) ReplayCommand(ctx context.Context, command string) (int, error) {
	return d.replay(ctx, driver.Match{Command: command})
}

// Delete discards a dead letter. The error matches [ErrNotFound] if there is none.
func (d *DeadLetters) Delete(ctx context.Context, id string) error {
	n, err := d.remove(ctx, "delete", driver.Match{ID: id}, nil)
	return orNotFound(id, n, err)
}

// DeleteCommand discards each dead letter of a command, and returns how many, also with an error.
func (d *DeadLetters) DeleteCommand(ctx context.Context, command string) (int, error) {
	return d.remove(ctx, "delete", driver.Match{Command: command}, nil)
}

func (d *DeadLetters) replay(ctx context.Context, m driver.Match) (int, error) {
	return d.remove(ctx, "replay", m, func(ctx context.Context, s shelf, dead *message.Message) error {
		ctx, cancel := context.WithTimeout(driver.Urgent(ctx), d.bus.cfg.SendTimeout)
		defer cancel()
		b, msg := d.bus, wire.Replay(dead)
		batch := driver.Batch{Put: []driver.Envelope{b.parcel(s.queue, msg)}}
		if s.inStore {
			batch.Ack = dead.Context()
		}
		if msg.Metadata[wire.Tracked] == "" {
			delete(msg.Metadata, wire.Store)
		} else if b.store != nil {
			batch.Set = []driver.Record{b.track(b.queue, msg)}
		}
		if err := b.commit(ctx, batch); !overtaken(err) {
			return err
		}
		return nil
	})
}

// remove takes dead letters off their shelves, each only after first has succeeded.
func (d *DeadLetters) remove(ctx context.Context, action string, m driver.Match, first func(context.Context, shelf, *message.Message) error) (int, error) {
	total := 0
	err := d.visit(ctx, action, func(ctx context.Context, s shelf) error {
		if m == (driver.Match{}) {
			return errors.New("the tracking number or command name is empty")
		}
		var each func(*message.Message) error
		if first != nil {
			each = func(dead *message.Message) error { return first(ctx, s, dead) }
		}
		n, err := s.Remove(ctx, s.topic(), m, each)
		total += n
		return err
	})
	return total, err
}

func orNotFound(id string, found int, err error) error {
	if err == nil && found == 0 {
		return fmt.Errorf("async: dead letter %q: %w", id, ErrNotFound)
	}
	return err
}

func readDeadLetter(queue string, msg *message.Message) DeadLetter {
	// A malformed message is shown as far as it can be read.
	head, _ := wire.Read(msg.Metadata)
	death := wire.ReadDeath(msg.Metadata)
	if death.Reason == "" {
		death.Reason, death.Error = string(DeadCrashed), "the broker gave up delivering it"
	}
	return DeadLetter{
		ID:       msg.UUID,
		Command:  head.Command,
		Queue:    queue,
		Payload:  msg.Payload,
		Metadata: msg.Metadata,
		Reason:   DeadReason(death.Reason),
		Error:    death.Error,
		Stack:    death.Stack,
		Attempts: death.Attempts,
		Replays:  head.Replays,
		DiedAt:   death.At,
	}
}
