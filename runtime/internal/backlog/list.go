package backlog

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/outcomes"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// DefaultPage is the size of a page whose query has no Limit.
const DefaultPage = 50

const maxPage = 1000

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
}

// List returns the page after the query's cursor.
func (b Backlog) List(ctx context.Context, q Query) (Page, error) {
	limit := cmp.Or(q.Limit, DefaultPage)
	if limit < 0 || limit > maxPage {
		return Page{}, badQuery("the limit %d is not between 1 and %d", limit, maxPage)
	}
	places, err := b.places(q, true)
	if err != nil {
		return Page{}, err
	}
	raw, err := base64.RawURLEncoding.DecodeString(q.Cursor)
	cursor, backward := strings.CutPrefix(string(raw), before)
	cursor, isFirst := strings.CutPrefix(cursor, nothingBefore)
	within := q.Within
	if isFirst = isFirst || q.Cursor == ""; backward {
		within = 0
		slices.Reverse(places)
	}
	from, after, _ := strings.Cut(cursor, " ")
	first := slices.IndexFunc(places, func(p place) bool { return p.name() == from })
	if q.Cursor != "" && (err != nil || first < 0 || after == "") {
		return Page{}, errBadCursor
	}
	page := Page{Partial: b.brokered() && q.Batch == ""}
	if page.Workers, err = b.Workers(ctx); err != nil {
		return Page{}, err
	}
	// One more than the page holds tells whether another follows.
	var cursors []string
	var stop string
	obstacles := b.obstacles()
	for _, p := range places[max(0, first):] {
		if len(cursors) > limit || stop != "" {
			break
		}
		p.Backward = backward
		rows, err := b.Transport.Store.List(ctx, p.within(within), after, limit+1-len(cursors))
		if errors.Is(err, driver.ErrBadCursor) {
			return Page{}, errBadCursor
		} else if err != nil {
			return Page{}, err
		}
		if last := len(rows) - 1; last >= 0 && rows[last].Message == nil {
			rows, stop = rows[:last], p.name()+" "+rows[last].Cursor
		}
		for _, row := range rows {
			e, err := obstacles.entry(ctx, p, &row, page.Workers)
			if err != nil {
				return Page{}, err
			}
			page.Entries = append(page.Entries, e)
			cursors = append(cursors, p.name()+" "+row.Cursor)
		}
		after = ""
	}
	more := len(cursors) > limit
	if backward && !more {
		// It has come to the start, where the first page is a full one.
		q.Cursor = ""
		return b.List(ctx, q)
	}
	if more {
		page.Entries, cursors = page.Entries[:limit], cursors[:limit]
	}
	if backward {
		slices.Reverse(page.Entries)
		slices.Reverse(cursors)
	}
	switch page.Searching = stop != ""; {
	case more:
		page.Next = encode(cursors[limit-1])
	case page.Searching && isFirst && len(cursors) == 0:
		page.Next = encode(nothingBefore + stop)
	case page.Searching:
		page.Next = encode(stop)
	}
	if !isFirst {
		page.Previous = encode(before + append(cursors, cursor)[0])
	}
	return page, nil
}

// before starts the cursor of a page that ends before a command, and nothingBefore that of a search
// which has yet to find its first.
const before, nothingBefore = "<", ">"

func encode(cursor string) string { return base64.RawURLEncoding.EncodeToString([]byte(cursor)) }

var errBadCursor = badQuery("the cursor is not the Next or Previous of a page of this query")

func (o *obstacles) entry(ctx context.Context, p place, row *driver.Found, workers []wire.Worker) (Entry, error) {
	md := row.Message.Metadata
	// A malformed message is shown as far as it can be read.
	head, _ := wire.Read(md)
	e := Entry{
		ID:        row.Message.UUID,
		Command:   head.Command,
		Queue:     p.queue,
		Batch:     head.Batch,
		State:     driver.StateOf(&row.Row, md),
		Payload:   row.Message.Payload,
		Values:    wire.Values(md),
		Attempts:  head.Attempt - 1,
		LastError: redact.Text(md[wire.LastError]),
		Sent:      head.Sent,
		Cancelled: row.Flagged,
		Keys:      wire.KeysIn(md),
	}
	if e.State == wire.Running {
		e.Attempts++
		if e.Cancelled {
			e.WaitsFor = "its method to return, since it is cancelled"
		}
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
	served := slices.ContainsFunc(workers, func(w wire.Worker) bool { return slices.Contains(w.Queues, e.Queue) })
	limited := slices.ContainsFunc(workers, func(w wire.Worker) bool { return slices.Contains(w.Limited, e.Queue) })
	var things []string
	switch {
	case row.Message.Metadata[wire.RelayFailures] != "":
		things = append(things, "the broker, which has not taken it yet")
	case row.Message.Metadata[wire.HeldSince] != "" && row.State != driver.Blocked:
		things = append(things, "a newer worker, since none could read it")
	case e.Due.After(b.Transport.Now()) && e.State == wire.Retrying:
		things = append(things, "the time of its next try")
	case e.Due.After(b.Transport.Now()) && row.Debounced:
		things = append(things, "its due time, since it is debounced")
	case e.Due.After(b.Transport.Now()):
		things = append(things, "its due time")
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
	if !served && (!b.brokered() || b.Service == b.Sender) {
		things = append(things, "a worker: no worker consumes its queue")
	}
	return cmp.Or(strings.Join(things, "; and "), "a free worker")
}
