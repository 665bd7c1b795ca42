package async

import (
	"context"
	"time"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/backlog"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// BacklogQuery selects commands that have not finished. An empty field matches all.
type BacklogQuery struct {
	// ID is a tracking number, and Command a command's name.
	ID, Command string
	// Queue is named as in [Bus.PauseQueue].
	Queue string
	// Index is a name in a mark's index=, and Key is then its value as text.
	Index string
	// Without an Index, Key is a key of the Command's order=, limit=, rate=, unique= or debounce=, as text. That
	// of several parts has commas between them, and a backslash before each comma or backslash within one.
	Key string
	// Batch is the ID of a batch, whose members are selected.
	Batch string
	// Parent is the tracking number of a command, whose method has sent those that are selected.
	Parent string
	// State is [StateQueued], [StateRunning], [StateRetrying] or [StateWaiting].
	State State

	// Cursor is the Next or Previous of another page, and Limit the size of the page: 50 by default, and at most 1,000.
	// Only List takes them.
	Cursor string
	Limit  int
}

func (q BacklogQuery) internal() backlog.Query {
	return backlog.Query{
		Filter: report.Filter{
			ID: q.ID, Command: q.Command, Queue: q.Queue, Batch: q.Batch, Parent: q.Parent, Index: q.Index, Key: q.Key,
			State: string(q.State),
		},
		Cursor: q.Cursor, Limit: q.Limit,
	}
}

// BacklogPage is a page of commands, by queue and then in about the order in which they will run.
type BacklogPage struct {
	Entries []BacklogEntry
	// Previous and Next are the cursors of the pages beside it. Each is empty if there is none.
	Previous, Next string
	// Partial says that a broker may hold more, which cannot be listed.
	Partial bool
}

// BacklogEntry is a command that has not finished.
type BacklogEntry struct {
	// ID is the tracking number. Queue is [MainQueue], or the name in a queue= option.
	ID, Command, Queue string
	// Batch is the ID of the batch that it is a member of, or empty.
	Batch string
	// Parent is the tracking number of the command whose method has sent it, or empty.
	Parent string
	// Payload is the JSON of the arguments. Encrypted says that it is nil, since this process cannot decrypt it.
	Payload   []byte
	Encrypted bool
	// ContextValues has the values of [Config.ContextValues] that went with it, and Indexes those of its index=.
	ContextValues, Indexes map[string]string

	State State
	// Attempts counts the tries that have started, less those that snoozed.
	Attempts int
	// LastError is the text of the last try that failed.
	LastError string
	// Failures is as in a [HistoryEntry].
	Failures []Failure
	// DueAt is the time from which it may run. It is zero while it runs.
	SentAt, DueAt time.Time
	// WaitsFor says in words why it is not running. Later releases may word it otherwise.
	WaitsFor string
	// Progress is what its method has last given [SetProgress], or zero.
	Progress Progress
}

// Backlog lists, counts, cancels and reschedules the commands that have not finished.
type Backlog struct {
	bus *Bus
}

// Backlog gives access to the commands that wait or run, however they were sent. It needs
// a store, and no Start. Where a context has no deadline, an operation gets five minutes.
//
// Beside a broker, the store holds the service's delays and retries, its commands under flow control, its batches,
// ticks, submitted commands and those with index= or keep=, and what was sent in a transaction.
// The rest is only counted.
func (b *Bus) Backlog() *Backlog { return &Backlog{bus: b} }

// withBacklog calls fn with the backlog, and names the action in any error.
func (b *Bus) withBacklog(
	ctx context.Context, action string, fn func(context.Context, backlog.Backlog) error,
) error {
	return b.operate(ctx, action, func(ctx context.Context) error {
		l, err := b.service.wireBacklog(ctx, b.queue)
		if err != nil {
			return err
		}
		return fn(ctx, l)
	})
}

// List returns a page of commands.
func (l *Backlog) List(ctx context.Context, q BacklogQuery) (BacklogPage, error) {
	var found backlog.Page
	if err := l.bus.withBacklog(ctx, "list the backlog", func(ctx context.Context, l backlog.Backlog) (err error) {
		found, err = l.List(ctx, q.internal())
		return err
	}); err != nil {
		return BacklogPage{}, err
	}
	page := BacklogPage{Previous: found.Previous, Next: found.Next, Partial: found.Partial}
	for _, e := range found.Entries {
		page.Entries = append(page.Entries, BacklogEntry{
			ID: e.ID, Command: e.Command, Queue: e.Queue, Batch: e.Batch, Payload: e.Payload, ContextValues: e.Values,
			Parent: e.Parent, Encrypted: e.Encrypted, Indexes: e.Indexes, Failures: failuresOf(e.Trail),
			State:    State(e.State),
			Attempts: e.Attempts, LastError: e.LastError, SentAt: e.Sent, DueAt: e.Due, WaitsFor: e.WaitsFor,
			Progress: Progress(e.Progress),
		})
	}
	return page, nil
}

// Count returns the number of commands. Those that wait in a broker count as
// queued, and are left out by a query for an ID or a Command, which a broker cannot answer.
func (l *Backlog) Count(ctx context.Context, q BacklogQuery) (int, error) {
	return l.count(ctx, "count the backlog", q, backlog.Backlog.Count)
}

// Cancel cancels each command that q selects, as [Ticket.Cancel] does, and returns
// how many, also with an error. It joins the context's transaction.
//
// It refuses a query with no filter, and one with Cursor or Limit. It
// leaves the callbacks of [OnOutcome] alone, unless q names their ID or Command.
func (l *Backlog) Cancel(ctx context.Context, q BacklogQuery) (int, error) {
	return l.count(driver.ToWrite(ctx), "cancel in the backlog", q, backlog.Backlog.Cancel)
}

// RunAt makes each waiting command that q selects due at t, and returns how many, also with an error. A time that
// has passed means now, and leaves a command that is already due in its place.
// It takes transactions and queries as Cancel does, and leaves alone signals and the waits of workflows.
func (l *Backlog) RunAt(ctx context.Context, q BacklogQuery, t time.Time) (int, error) {
	return l.count(driver.ToWrite(ctx), "reschedule in the backlog", q,
		func(l backlog.Backlog, ctx context.Context, q backlog.Query) (int, error) {
			return l.RunAt(ctx, q, t)
		})
}

func (l *Backlog) count(
	ctx context.Context, action string, q BacklogQuery,
	how func(backlog.Backlog, context.Context, backlog.Query) (int, error),
) (n int, err error) {
	err = l.bus.withBacklog(ctx, action, func(ctx context.Context, l backlog.Backlog) (err error) {
		n, err = how(l, ctx, q.internal())
		return err
	})
	return n, err
}
