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
	for _, p := range places[max(0, first):] {
		if len(cursors) > limit || stop != "" {
			break
		}
		p.Backward = backward
		rows, err := b.Transport.Backlog.List(ctx, p.within(within), after, limit+1-len(cursors))
		if errors.Is(err, driver.ErrBadCursor) {
			return Page{}, errBadCursor
		} else if err != nil {
			return Page{}, err
		}
		if last := len(rows) - 1; last >= 0 && rows[last].Message == nil {
			rows, stop = rows[:last], p.name()+" "+rows[last].Cursor
		}
		gates, err := b.gatesInTheWay(ctx, rows)
		if err != nil {
			return Page{}, err
		}
		for _, row := range rows {
			page.Entries = append(page.Entries, b.entry(p, row, page.Workers, gates))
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

func (b Backlog) entry(p place, row driver.Unfinished, workers []wire.Worker, gates map[wire.Gate]gate) Entry {
	md := row.Message.Metadata
	// A malformed message is shown as far as it can be read.
	head, _ := wire.Read(md)
	e := Entry{
		ID:        row.Message.UUID,
		Command:   head.Command,
		Queue:     p.queue,
		Batch:     head.Batch,
		State:     p.StateOf(md, row.Leased),
		Payload:   row.Message.Payload,
		Values:    wire.Values(md),
		Attempts:  head.Attempt - 1,
		LastError: redact.Text(md[wire.LastError]),
		Sent:      head.Sent,
		Cancelled: md[wire.Cancelled] != "",
		Keys:      wire.KeysIn(md),
	}
	if e.State == wire.Running {
		if slices.ContainsFunc(workers, func(w wire.Worker) bool { return slices.Contains(w.Limited, e.ID) }) {
			e.WaitsFor = "its queue's rate limit, in the worker that has taken it"
			return e
		}
		e.Attempts++
		if e.Cancelled {
			e.WaitsFor = "its method to return, since it is cancelled"
		}
		return e
	}
	// The store's own time is the later one by a little, unless the message is kept from a broker that refuses it.
	if e.Due = cmp.Or(head.Due, head.Sent, row.Due); md[wire.RelayFailures] != "" && !row.Leased {
		e.Due = row.Due
	}
	if _, name, inLine := wire.LineOf(row.Topic); inLine && name.Kind() == wire.Order && len(gates[name].rows) > 0 {
		e.Behind = gates[name].rows[0].ID
	}
	served := slices.ContainsFunc(workers, func(w wire.Worker) bool { return slices.Contains(w.Queues, p.queue) })
	e.WaitsFor = b.waitsFor(p, &e, row, &head, served, b.inTheWay(row, gates))
	return e
}

// waitsFor completes the sentence "It waits for".
func (b Backlog) waitsFor(
	p place, e *Entry, row driver.Unfinished, head *wire.Header, served bool, inTheWay string,
) string {
	var things []string
	switch {
	case row.Message.Metadata[wire.RelayFailures] != "":
		things = append(things, "the broker, which has not taken it yet")
	case !head.HeldSince.IsZero():
		things = append(things, "a newer worker, since none could read it")
	case e.Due.After(b.Transport.Now()) && e.State == wire.Retrying:
		things = append(things, "the time of its next try")
	case e.Due.After(b.Transport.Now()) && row.Message.Metadata[wire.Debounce] != "":
		things = append(things, "its due time, since it is debounced")
	case e.Due.After(b.Transport.Now()):
		things = append(things, "its due time")
	case inTheWay != "":
		things = append(things, inTheWay)
	case p.Target != "":
		things = append(things, "the relay to the broker")
	}
	if slices.Contains(b.Paused, p.queue) {
		things = append(things, "the end of a pause: its queue is paused")
	}
	// Beside a broker, another service's workers may have another store.
	if !served && (!b.brokered() || b.Service == b.Sender) {
		things = append(things, "a worker: no worker consumes its queue")
	}
	return cmp.Or(strings.Join(things, "; and "), "a free worker")
}
