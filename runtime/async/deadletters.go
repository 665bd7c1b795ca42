package async

import (
	"context"
	"fmt"
	"time"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/deadletters"
	"github.com/asyncgen/asyncgen/runtime/internal/listing"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// DeadReason says why a command became a dead letter.
type DeadReason string

// These are the reasons, whose values are "exhausted", "permanent" and so on. Later releases may add more.
const (
	DeadExhausted DeadReason = wire.Exhausted // its attempts were used up
	DeadPermanent DeadReason = wire.Permanent // the method returned a [Permanent] error
	DeadUnknown   DeadReason = wire.Unknown   // no worker could read it within [Config.HoldTimeout]
	DeadMalformed DeadReason = wire.Malformed // it has no name, is not JSON, or has bad metadata
	DeadCrashed   DeadReason = wire.Crashed   // its worker kept dying
	DeadRefused   DeadReason = wire.Refused   // the backend would not take it, or its retry
	DeadDiverged  DeadReason = wire.Diverged  // it is a workflow that no longer does what it has recorded
)

// DeadLetter is a command that was given up.
type DeadLetter struct {
	// ID is the tracking number, and Command the command's name.
	ID, Command string
	// Queue is [MainQueue], or the name in a queue= option. A replay returns the command to that queue.
	Queue string
	// Batch is the ID of the batch that the command is a member of, or empty.
	Batch string
	// Parent is the tracking number of the command whose method sent this command, or empty.
	Parent string
	// Payload is the JSON of the arguments, or the bytes of a malformed message.
	// Encrypted says that this process cannot decrypt Payload, which is then nil.
	Payload   []byte
	Encrypted bool
	// ContextValues has the values of [Config.ContextValues] that were sent with the command. Indexes has the value of
	// each index of its mark, by the index's name.
	ContextValues, Indexes map[string]string
	// Metadata is all of the message's metadata.
	Metadata map[string]string

	Reason DeadReason
	// Error is the text of the error for which the command was given up.
	Error string
	// Stack is the stack of the last try, if that panicked.
	Stack string
	// Attempts is the number of tries that ran to an end, since the last replay.
	Attempts int
	// Failures has the first ten and the latest ten tries that failed, the earliest first.
	Failures []Failure
	// Replays counts how often the command has been replayed.
	Replays        int
	SentAt, DiedAt time.Time
}

// DeadQuery selects a page of dead letters. An empty field matches all.
type DeadQuery struct {
	// These fields select commands as those of a [BacklogQuery] do.
	ID, Command, Queue, Batch, Index, Key string
	// Cursor is the Next or Previous of another page. The default is the first page.
	Cursor string
	// Limit is the size of the page, up to 1,000. The default is 50.
	Limit int
}

// DeadPage is a page of dead letters, by queue and then oldest first.
type DeadPage struct {
	Letters []DeadLetter
	// Previous and Next are the cursors of the pages before and after this page. Each is empty if there is none.
	Previous, Next string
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

// with calls fn with the dead letters, and names the action in any error.
func (d *DeadLetters) with(ctx context.Context, action string, fn func(deadletters.Letters) error) error {
	err := d.bus.checkUse(ctx)
	if err == nil {
		err = fn(d.bus.service.wireDeadLetters(ctx, d.bus.queue))
	}
	if err != nil {
		return fmt.Errorf("async: %s dead letters: %w", action, err)
	}
	return nil
}

// Count returns the number of dead letters of a command, or of all if command is empty.
func (d *DeadLetters) Count(ctx context.Context, command string) (int, error) {
	var n int
	err := d.with(ctx, "count", func(l deadletters.Letters) (err error) {
		n, err = l.Count(ctx, report.Filter{Command: command})
		return err
	})
	return n, err
}

// List returns a page of the dead letters that q selects.
func (d *DeadLetters) List(ctx context.Context, q DeadQuery) (DeadPage, error) {
	filter := report.Filter{ID: q.ID, Command: q.Command, Queue: q.Queue, Batch: q.Batch, Index: q.Index, Key: q.Key}
	var found deadletters.Page
	if err := d.with(ctx, "list", func(l deadletters.Letters) (err error) {
		found, err = l.List(ctx, listing.Query{Filter: filter, Cursor: q.Cursor, Limit: q.Limit})
		return err
	}); err != nil {
		return DeadPage{}, err
	}
	page := DeadPage{Previous: found.Previous, Next: found.Next, Partial: found.Partial}
	for _, letter := range found.Letters {
		page.Letters = append(page.Letters, d.readLetter(letter))
	}
	return page, nil
}

// Get returns the dead letter with a tracking number, or an error that matches [ErrNotFound].
func (d *DeadLetters) Get(ctx context.Context, id string) (DeadLetter, error) {
	var letter *deadletters.Letter
	err := d.with(ctx, "read", func(l deadletters.Letters) (err error) {
		letter, err = l.Get(ctx, id)
		return err
	})
	if err = orNotFound(id, letter != nil, err); err != nil {
		return DeadLetter{}, err
	}
	return d.readLetter(*letter), nil
}

// Replay queues a dead letter again, with its tracking number and all of its
// attempts. The error matches [ErrNotFound] if there is none.
func (d *DeadLetters) Replay(ctx context.Context, id string) error {
	n, err := d.remove(ctx, "replay", deadletters.Letters.Replay, report.Filter{ID: id})
	return orNotFound(id, n > 0, err)
}

// ReplayCommand replays each dead letter of a command, and returns how many, also with an error.
func (d *DeadLetters) ReplayCommand(ctx context.Context, command string) (int, error) {
	return d.remove(ctx, "replay", deadletters.Letters.Replay, report.Filter{Command: command})
}

// Delete discards a dead letter, and frees any [Dedupe] key that its call had.
// The error matches [ErrNotFound] if there is none.
func (d *DeadLetters) Delete(ctx context.Context, id string) error {
	n, err := d.remove(ctx, "delete", deadletters.Letters.Delete, report.Filter{ID: id})
	return orNotFound(id, n > 0, err)
}

// DeleteCommand discards each dead letter of a command, and returns how many, also with an error.
func (d *DeadLetters) DeleteCommand(ctx context.Context, command string) (int, error) {
	return d.remove(ctx, "delete", deadletters.Letters.Delete, report.Filter{Command: command})
}

type removal func(deadletters.Letters, context.Context, report.Filter) (int, error)

func (d *DeadLetters) remove(ctx context.Context, action string, how removal, f report.Filter) (n int, err error) {
	err = d.with(ctx, action, func(l deadletters.Letters) (err error) {
		n, err = how(l, ctx, f)
		return err
	})
	return n, err
}

func orNotFound(id string, found bool, err error) error {
	if err == nil && !found {
		return fmt.Errorf("async: dead letter %q: %w", id, ErrNotFound)
	}
	return err
}

func (d *DeadLetters) readLetter(letter deadletters.Letter) DeadLetter {
	msg := letter.Message
	// A malformed message is shown as far as it can be read.
	head, _ := wire.Read(msg.Metadata)
	death := wire.ShownDeath(msg.Metadata)
	trail := observe.TrailOf(msg.Metadata, letter.Encrypted)
	return DeadLetter{
		ID:            msg.UUID,
		Command:       head.Command,
		Queue:         wire.QueueOf(d.bus.queue, letter.Topic),
		Batch:         head.Batch,
		ContextValues: wire.Values(msg.Metadata),
		Payload:       letter.Payload,
		Encrypted:     letter.Encrypted,
		Parent:        trail.Parent,
		Indexes:       trail.Indexes,
		Failures:      failuresOf(trail),
		Metadata:      msg.Metadata,
		Reason:        DeadReason(death.Reason),
		Error:         death.Error,
		Stack:         death.Stack,
		Attempts:      death.Attempts,
		Replays:       head.Replays,
		SentAt:        head.Sent,
		DiedAt:        death.At,
	}
}
