package async

import (
	"context"
	"fmt"
	"time"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/erasure"
	"github.com/asyncgen/asyncgen/runtime/internal/history"
	"github.com/asyncgen/asyncgen/runtime/internal/listing"
	"github.com/asyncgen/asyncgen/runtime/internal/records"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// HistoryQuery selects commands that have ended. An empty field matches all.
type HistoryQuery struct {
	// ID is a tracking number, and Command a command's name. Queue is [MainQueue], the name in a queue= option, or "*"
	// for all.
	ID, Command, Queue string
	// Batch selects the members of the batch that has this ID. Parent selects the commands that were sent by the method
	// of the command that has this tracking number.
	Batch, Parent string
	// Index is a name in a mark's index=, such as "customer", and Key its value as text, such as "4711".
	// Without an Index, Key is as in [BacklogQuery].
	Index, Key string
	// State is one of the final states.
	State State
	// Since and Until select the commands that ended at or after Since and before Until, by the store's clock.
	Since, Until time.Time

	// Cursor is the Next or Previous of another page, and Limit the size of the page: 50 by default, and at most 1,000.
	// Only List takes them.
	Cursor string
	Limit  int
}

func (q HistoryQuery) internal() listing.Query {
	return listing.Query{
		Filter: report.Filter{
			ID: q.ID, Command: q.Command, Queue: q.Queue, Batch: q.Batch, Parent: q.Parent, Index: q.Index, Key: q.Key,
			State: string(q.State),
		},
		Since: q.Since, Until: q.Until, Cursor: q.Cursor, Limit: q.Limit,
	}
}

// HistoryPage is a page of commands, the latest end first.
type HistoryPage struct {
	Entries []HistoryEntry
	// Previous and Next are the cursors of the pages before and after this page. Each is empty if there is none.
	Previous, Next string
}

// HistoryEntry is a command that has ended.
type HistoryEntry struct {
	// ID is the tracking number, and Command the command's name. Queue is [MainQueue], or the name in a queue= option.
	ID, Command, Queue string
	// Batch is the ID of the batch that the command was a member of, or empty. Parent is the tracking number of the
	// command whose method sent this command, or empty.
	Batch, Parent string
	// Payload is the JSON of the arguments. Result is the JSON of what the method returned, if it succeeded.
	Payload, Result []byte
	// Encrypted says that this process cannot decrypt Payload or Result, which is then nil.
	Encrypted bool
	// ContextValues has the values of [Config.ContextValues] that were sent with the command. Indexes has the value of
	// each index of its mark, by the index's name.
	ContextValues, Indexes map[string]string

	State State
	// Error is the text of the error with which the command ended, or empty.
	Error string
	// Attempts counts the tries that have started since the last replay, less those that snoozed.
	Attempts int
	// Failures has the first ten and the latest ten tries that failed, the earliest first.
	Failures        []Failure
	SentAt, EndedAt time.Time
}

// Failure is a try whose method has panicked, or returned an error that is not listed.
type Failure struct {
	// At is when the try failed.
	At time.Time
	// Attempt is the number of the try, as in [Info]. It begins again at 1 after a replay.
	Attempt int
	// Error has at most 2 KiB of the error's text. The errors of one command share 10 KiB.
	Error string
	// Worker is the host and the process ID of the process that has run the try, as in "web-1/4711".
	Worker string
}

func failuresOf(trail report.Trail) (failures []Failure) {
	for _, f := range trail.Failures {
		failures = append(failures, Failure(f))
	}
	return failures
}

// History lists, counts and resends the commands that have ended.
type History struct {
	bus *Bus
}

// History gives access to the commands that have ended, and to the dead letters in the store. It needs a store, and
// no Start. Where a context has no deadline, an operation gets five minutes.
//
// Beside a broker, it has only dead letters and the commands with a ticket, keep= or index=.
func (b *Bus) History() *History { return &History{bus: b} }

// List returns a page of the commands that q selects. It joins no transaction.
func (h *History) List(ctx context.Context, q HistoryQuery) (HistoryPage, error) {
	var found listing.Page[history.Entry]
	if err := h.with(ctx, "list the history", func(ctx context.Context, h history.History) (err error) {
		found, err = h.List(ctx, q.internal())
		return err
	}); err != nil {
		return HistoryPage{}, err
	}
	page := HistoryPage{Previous: found.Previous, Next: found.Next}
	for _, e := range found.Items {
		page.Entries = append(page.Entries, HistoryEntry{
			ID: e.ID, Command: e.Command, Queue: e.Queue, Batch: e.Batch, Parent: e.Parent,
			Payload: e.Payload, Result: e.Result, Encrypted: e.Encrypted, ContextValues: e.Values, Indexes: e.Indexes,
			State: State(e.State), Error: e.Error, Attempts: e.Attempts, Failures: failuresOf(e.Trail),
			SentAt: e.Sent, EndedAt: e.Ended,
		})
	}
	return page, nil
}

// Count returns the number of commands that q selects. It joins no transaction.
func (h *History) Count(ctx context.Context, q HistoryQuery) (n int, err error) {
	err = h.with(ctx, "count the history", func(ctx context.Context, h history.History) (err error) {
		n, err = h.Count(ctx, q.internal())
		return err
	})
	return n, err
}

// Resend queues a new command with the arguments and the context values of the ended command whose tracking number is
// id. It returns the new command's tracking number. The new command has no dedupe key, no delay and no ticket. Resend
// joins the context's transaction.
//
// The error matches [ErrNotFound] if the history does not have the command, and [ErrMayRun] if the new command may be
// queued.
func (h *History) Resend(ctx context.Context, id string) (newID string, err error) {
	action := fmt.Sprintf("resend %q", wire.Cut(id, wire.MaxID))
	var template *wire.Template
	if err := h.with(ctx, action, func(ctx context.Context, h history.History) (err error) {
		template, err = h.Template(ctx, id)
		return err
	}); err != nil {
		return "", err
	}
	if newID, err = h.bus.service.sender.Resend(ctx, h.bus.queue, template); err != nil {
		return newID, fmt.Errorf("async: %s: %w", action, exported(err))
	}
	return newID, nil
}

func (h *History) with(ctx context.Context, action string, fn func(context.Context, history.History) error) error {
	return h.bus.operate(driver.WithTx(ctx, nil), action, func(ctx context.Context) error {
		service, _, err := h.bus.service.wireStored(ctx, h.bus.queue, "the history")
		if err != nil {
			return err
		}
		return fn(ctx, history.History{Service: service})
	})
}

// Erase removes every command whose value in the named index is key, and all that the store keeps of it: arguments,
// results, errors and callbacks. It also removes the schedules that would send such a command, and such a command that
// was to follow a batch. It returns the number of commands that it has removed, also with an error. After an error,
// call Erase again.
//
// A waiting command never starts, its callback is not told, and a caller that waits for it gets [ErrCancelled]. A
// running command is cancelled, and leaves nothing when it ends. Sequences and batches go on, and a [Dedupe] key stays
// taken. A command that is sent while Erase runs may stay.
//
// Erase needs a store, and no Start. It commits in steps, so it refuses a context that has a transaction, and it waits
// for any open transaction that has changed one of the commands. Where a context has no deadline, it gets five minutes.
func (b *Bus) Erase(ctx context.Context, index, key string) (n int, err error) {
	err = b.operate(ctx, "erase", func(ctx context.Context) error {
		if driver.TxFrom(ctx) != nil {
			return records.ErrInTx
		}
		s := b.service
		service, _, err := s.wireStored(ctx, b.queue, "erasing")
		if err == nil {
			eraser := erasure.Eraser{Service: service, Templates: []erasure.Templates{s.schedules, s.batches}}
			n, err = eraser.Erase(ctx, index, key)
		}
		return err
	})
	return n, err
}
