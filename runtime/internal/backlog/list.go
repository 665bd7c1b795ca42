package backlog

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/listing"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/outcomes"
	"github.com/asyncgen/asyncgen/runtime/internal/progress"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Page is as async.BacklogPage describes it.
type Page struct {
	Entries        []Entry
	Previous, Next string
	Partial        bool
	// Searching says that the page is short, since the search has stopped where Next goes on.
	Searching bool
	// Workers has those that were alive.
	Workers []wire.Worker
}

// Entry is as async.BacklogEntry describes it.
type Entry struct {
	ID, Command, Queue, Batch, State string
	Payload                          []byte
	Values                           map[string]string
	Attempts                         int
	LastError, WaitsFor              string
	Sent, Due                        time.Time
	// Keys has those of flow control, and Behind is the ID of the command that holds its sequence.
	Keys   map[string]string
	Behind string
	// Cancelled is set for one that still runs.
	Cancelled bool
	Progress  progress.Progress
	report.Trail
}

// listed is a row, and the place that has it.
type listed struct {
	place
	row driver.Found
}

// List returns the page that the query's cursor names.
func (b Backlog) List(ctx context.Context, q Query) (Page, error) {
	places, err := b.places(ctx, q, true)
	if err != nil {
		return Page{}, err
	}
	sources := map[string]listing.Source[listed]{}
	for _, p := range places {
		sources[p.name()] = b.sourceOf(p)
	}
	found, err := listing.Read(ctx, q, listing.InTurn(sources))
	if err != nil {
		return Page{}, err
	}
	page, err := b.describe(ctx, found.Items)
	page.Previous, page.Next, page.Searching = found.Previous, found.Next, found.Searching
	page.Partial = b.brokered() && q.Batch == ""
	return page, err
}

// Signals returns up to limit that wait, which have one of some wait keys, or any if that is nil.
func (b Backlog) Signals(ctx context.Context, waitKeys []string, limit int) (Page, error) {
	var filters []driver.Filter
	for _, key := range waitKeys {
		filters = append(filters, driver.Filter{WaitKey: key})
	}
	for i := 0; waitKeys == nil && i < len(b.Queues); i++ {
		filters = append(filters, driver.Filter{Topic: wire.Topic(b.Name, b.Queues[i]), Signals: true})
	}
	var items []listed
	for i := 0; i < len(filters) && len(items) < limit; i++ {
		rows, err := b.Store.List(ctx, filters[i], "", limit-len(items))
		if err != nil {
			return Page{}, err
		}
		for _, row := range rows {
			items = append(items, listed{place{queue: b.QueueOf(row.Topic)}, row})
		}
	}
	slices.SortFunc(items, func(a, b listed) int { return cmp.Compare(a.row.Seq, b.row.Seq) })
	return b.describe(ctx, items)
}

func (b Backlog) describe(ctx context.Context, items []listed) (page Page, err error) {
	if page.Workers, err = b.Workers(ctx); err != nil {
		return Page{}, err
	}
	reached, err := b.progressOf(ctx, items)
	if err != nil {
		return Page{}, err
	}
	obstacles := b.obstacles()
	for _, item := range items {
		e, err := obstacles.entry(ctx, item.place, &item.row, page.Workers)
		if err != nil {
			return Page{}, err
		}
		// A cursor that cannot be decrypted is left out, as the arguments are.
		e.Progress, _ = progress.Open(b.Box, reached[item.row.Seq])
		page.Entries = append(page.Entries, e)
	}
	return page, nil
}

// progressOf returns that of some rows, by their numbers.
func (b Backlog) progressOf(ctx context.Context, items []listed) (map[int64]*wire.Progress, error) {
	var seqs []int64
	var msgs []*message.Message
	for _, item := range items {
		if item.row.Started != 0 || item.row.Message.Metadata[wire.HasProgress] != "" {
			seqs = append(seqs, item.row.Seq)
			msgs = append(msgs, item.row.Message)
		}
	}
	found, err := progress.Read(ctx, b.Store, b.Name, msgs...)
	bySeq := make(map[int64]*wire.Progress, len(found))
	for i, p := range found {
		bySeq[seqs[i]] = p
	}
	return bySeq, err
}

func (b Backlog) sourceOf(p place) listing.Source[listed] {
	return func(ctx context.Context, step listing.Step) (part listing.Part[listed], err error) {
		f := p.within(step.Within)
		f.Backward = step.Backward
		rows, err := b.Store.List(ctx, f, step.From, step.Limit)
		for _, row := range rows {
			if row.Message == nil {
				part.Stop = row.Cursor
			} else {
				part.Add(listed{p, row}, row.Cursor)
			}
		}
		return part, err
	}
}

func (o *obstacles) entry(ctx context.Context, p place, row *driver.Found, workers []wire.Worker) (Entry, error) {
	md := row.Message.Metadata
	// A malformed message is shown as far as it can be read.
	head, _ := wire.Read(md)
	payload, isEncrypted := o.Box.Shown(row.Message)
	e := Entry{
		ID:        row.Message.UUID,
		Command:   head.Command,
		Queue:     p.queue,
		Batch:     head.Batch,
		State:     driver.StateOf(&row.Row, md),
		Payload:   payload,
		Trail:     observe.TrailOf(md, isEncrypted),
		Values:    wire.Values(md),
		Attempts:  head.Attempt - 1,
		LastError: redact.Text(md[wire.LastError]),
		Sent:      head.Sent,
		Cancelled: row.Flagged || row.Cancelling,
		Keys:      wire.KeysIn(md),
	}
	if e.State == wire.Running {
		e.Attempts++
		if row.Flagged {
			e.WaitsFor = "its method to return, since it is cancelled"
		}
		return e, nil
	}
	if e.State == wire.Waiting {
		e.Attempts++
		e.Due = outcomes.DueOf(&row.Row, md)
		e.WaitsFor = md[wire.WaitsFor]
		return e, nil
	}
	// The store's own time is the later one by a little, unless the message is kept from a broker that refuses it.
	e.Due = cmp.Or(outcomes.DueOf(&row.Row, md), head.Sent, time.UnixMicro(row.Due))
	if md[wire.RelayFailures] != "" && !row.Running {
		e.Due = time.UnixMicro(row.Due)
	}
	inTheWay, behind, err := o.of(ctx, row)
	e.Behind = behind
	e.WaitsFor = o.waitsFor(&e, row, workers, inTheWay)
	return e, err
}

// waitsFor completes the sentence "It waits for".
func (b Backlog) waitsFor(e *Entry, row *driver.Found, workers []wire.Worker, inTheWay string) string {
	served := slices.ContainsFunc(workers, func(w wire.Worker) bool { return w.Consumes(e.Queue) })
	limited := slices.ContainsFunc(workers, func(w wire.Worker) bool { return slices.Contains(w.Limited, e.Queue) })
	var things []string
	switch {
	case wire.IsSignalKey(row.WaitKey) && !wire.IsDelayedSignal(row.Message.Metadata, b.Transport.Now()):
		things = append(things, "a workflow that awaits it, since it is a signal")
	case row.Message.Metadata[wire.RelayFailures] != "":
		things = append(things, "the broker, which has not taken it yet")
	case row.Message.Metadata[wire.UndecryptedSince] != "" && row.State != driver.Blocked:
		things = append(things, "a worker that can decrypt it")
	case row.Message.Metadata[wire.HeldSince] != "" && row.State != driver.Blocked:
		things = append(things, "a newer worker, since none could read it")
	case e.Due.After(b.Transport.Now()) && e.State == wire.Retrying:
		things = append(things, "the time of its next try")
	case e.Due.After(b.Transport.Now()) && row.Debounced:
		things = append(things, "its due time, since it is debounced")
	case e.Due.After(b.Transport.Now()):
		things = append(things, "its due time")
	case row.Gather != "" && row.Line == "" && row.Due > b.Transport.Now().UnixMicro():
		things = append(things, "more calls to run with, or the end of its wait for those")
	case inTheWay != "":
		things = append(things, inTheWay)
	case row.Target != "":
		things = append(things, "the relay to the broker")
	case row.State == driver.InBroker:
		things = append(things, "a worker to take it from the broker")
	case limited:
		things = append(things, "its queue's rate limit")
	}
	if slices.Contains(b.Paused, e.Queue) {
		things = append(things, "the end of a pause: its queue is paused")
	}
	// Beside a broker, another service's workers may have another store.
	if !served && (!b.brokered() || b.Name == b.Sender) {
		things = append(things, "a worker: no process consumes its queue")
	}
	return cmp.Or(strings.Join(things, "; and "), "a free worker")
}
