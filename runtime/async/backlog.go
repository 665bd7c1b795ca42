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
	// Queue is [MainQueue], the name in a queue= option, or "*" for all.
	Queue string
	// Index is the name of an index, such as "customer". Key is then its value as text, such as "4711".
	Index string
	// Without an Index, Key is a key of the Command's order=, limit=, rate=, unique= or debounce=, as text. A key of
	// several parts has commas between them, and a backslash before each comma or backslash within a part.
	Key string
	// Batch selects the members of the batch that has this ID.
	Batch string
	// Parent selects the commands that were sent by the method of the command that has this tracking number.
	Parent string
	// State is [StateQueued], [StateRunning], [StateRetrying] or [StateWaiting]. A command is running from when a
	// worker has taken it, even while it waits for [QueueConfig.Rate].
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
	// Previous and Next are the cursors of the pages before and after this page. Each is empty if there is none.
	Previous, Next string
	// Partial says that a broker may hold more commands, which cannot be listed.
	Partial bool
}

// BacklogEntry is a command that has not finished.
type BacklogEntry struct {
	// ID is the tracking number, and Command the command's name. Queue is [MainQueue], or the name in a queue= option.
	ID, Command, Queue string
	// Batch is the ID of the batch that the command is a member of, or empty.
	Batch string
	// Parent is the tracking number of the command whose method sent this command, or empty.
	Parent string
	// Payload is the JSON of the arguments. Encrypted says that this process cannot decrypt Payload, which is then nil.
	Payload   []byte
	Encrypted bool
	// ContextValues has the values of [Config.ContextValues] that were sent with the command. Indexes has the value of
	// each index of its mark, by the index's name.
	ContextValues, Indexes map[string]string

	State State
	// Attempts counts the tries that have started, less those that snoozed.
	Attempts int
	// LastError is the text of the last try that failed.
	LastError string
	// Failures has the first ten and the latest ten tries that failed, the earliest first.
	Failures []Failure
	// SentAt is the time of the call. DueAt is the time from which the command may run, or zero while it runs.
	SentAt, DueAt time.Time
	// WaitsFor says in words why the command is not running. Later releases may word it otherwise.
	WaitsFor string
	// Progress is what the method has last given [SetProgress], or zero.
	Progress Progress
}

// Backlog lists, counts, cancels and reschedules the commands that have not finished.
type Backlog struct {
	bus *Bus
}

// Backlog gives access to the commands that wait or run, however they were sent. It needs a store, and no Start. Where
// a context has no deadline, an operation gets five minutes.
//
// Beside a broker, the store has the service's delays, retries, batches, ticks and workflows, the commands with a
// ticket, flow control, index= or keep=, and the outbox. The messages in the broker can only be counted.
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

// List returns a page of the commands that q selects.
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

// Count returns the number of commands that q selects. Messages that wait in a broker count as queued. A broker cannot
// be searched, so they are left out if q selects by more than Queue and State.
func (l *Backlog) Count(ctx context.Context, q BacklogQuery) (int, error) {
	return l.count(ctx, "count the backlog", q, backlog.Backlog.Count)
}

// Cancel cancels each command that q selects, as [Ticket.Cancel] does. It returns the number of commands that it has
// cancelled, also with an error. It joins the context's transaction.
//
// Cancel refuses a query with no filter, or with a Cursor or a Limit. It leaves the callbacks of [OnOutcome] alone,
// unless q names their ID or Command.
func (l *Backlog) Cancel(ctx context.Context, q BacklogQuery) (int, error) {
	return l.count(driver.ToWrite(ctx), "cancel in the backlog", q, backlog.Backlog.Cancel)
}

// RunAt makes each waiting command that q selects due at t. It returns the number of commands that it has changed, also
// with an error. A time that has passed means now, and a command that is already due then keeps its place.
//
// RunAt treats transactions and queries as [Backlog.Cancel] does. It leaves running commands, signals and the waits of
// workflows alone.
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
