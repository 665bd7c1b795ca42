// Package history lists and counts the commands that have ended: those in a store's history, and its dead letters.
package history

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/listing"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/outcomes"
	"github.com/asyncgen/asyncgen/runtime/internal/progress"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// History is that of one service, for one operation. The service has a store.
type History struct{ *listing.Service }

// Entry is as async.HistoryEntry describes it.
type Entry struct {
	ID, Command, Queue, Batch, State, Error string
	Payload, Result                         []byte
	// Keys has those of flow control.
	Values, Keys         map[string]string
	Attempts             int
	Sent, Started, Ended time.Time
	Progress             progress.Progress
	report.Trail
}

// selection is a query's matches in both places. A dead letter has the time of its death as its row's due time.
type selection struct {
	ended   driver.HistoryFilter
	letters []driver.Filter
}

func (h History) selectAll(ctx context.Context, q listing.Query) (s selection, err error) {
	switch {
	case q.State == "" || wire.IsFinal(q.State):
	case q.State == wire.Queued || q.State == wire.Running || q.State == wire.Retrying || q.State == wire.Waiting:
		return s, listing.Refuse("the state %s is not final; the backlog has such commands", q.State)
	default:
		return s, listing.Refuse("there is no state %q; give succeeded, rejected, dead, cancelled or expired",
			wire.Cut(q.State, wire.MaxID))
	}
	selected, err := h.Select(ctx, q)
	s.ended = driver.HistoryFilter{
		Service: h.Name, ID: q.ID, Batch: q.Batch, Parent: q.Parent, State: q.State,
		Key: selected.Match.Key, Index: selected.Match.Index, Since: micros(q.Since), Until: micros(q.Until),
	}
	topics := h.Topics(selected.Queues)
	if q.Queue != "" && q.Queue != "*" {
		s.ended.Topics = topics
	}
	if q.Command != "" {
		s.ended.Commands = selected.Commands
	} else if q.AnyCommand {
		s.ended.Commands = h.KeyedCommands()
	}
	if q.State != "" && q.State != wire.Dead {
		return s, err
	}
	for _, topic := range topics {
		for _, name := range selected.Commands {
			f := driver.Filter{
				Topic: topic, Part: driver.Letters, Match: selected.Match, Also: selected.Also, Parent: q.Parent,
				Since: s.ended.Since, Until: s.ended.Until,
			}
			f.Command = name
			s.letters = append(s.letters, f)
		}
	}
	return s, err
}

// micros rounds a bound up, since no end lies between two microseconds. It gives 0 only for no bound.
func micros(t time.Time) int64 {
	switch {
	case t.IsZero():
		return 0
	case t.Year() > 9999:
		return math.MaxInt64
	}
	return max(1, t.Add(time.Microsecond-1).UnixMicro())
}

// Count returns the number of matches.
func (h History) Count(ctx context.Context, q listing.Query) (int, error) {
	if err := listing.CheckWhole(q); err != nil {
		return 0, err
	}
	s, err := h.selectAll(ctx, q)
	if err != nil {
		return 0, err
	}
	total, err := h.Store.CountEnded(ctx, s.ended)
	for i := 0; err == nil && i < len(s.letters); i++ {
		var n int
		n, err = h.Store.Count(ctx, s.letters[i])
		total += n
	}
	return total, err
}

// List returns the page that the query's cursor names.
func (h History) List(ctx context.Context, q listing.Query) (page listing.Page[Entry], err error) {
	found, err := h.read(ctx, q)
	page = listing.Page[Entry]{Previous: found.Previous, Next: found.Next, Searching: found.Searching}
	for _, e := range found.Items {
		page.Items = append(page.Items, h.entryOf(e))
	}
	return page, err
}

func (h History) read(ctx context.Context, q listing.Query) (page listing.Page[ended], err error) {
	s, err := h.selectAll(ctx, q)
	if err != nil {
		return page, err
	}
	return listing.Read(ctx, q, func(ctx context.Context, step listing.Step) (listing.Part[ended], error) {
		return h.merge(ctx, s, step)
	})
}

func (h History) entryOf(e ended) Entry {
	md, o := e.Message.Metadata, e.outcome
	payload, isEncrypted := h.Box.Shown(e.Message)
	reply, err := h.Box.DecryptReply(o.Reply)
	entry := Entry{
		ID: o.ID, Command: o.Command, Queue: h.QueueOf(e.Topic), Batch: e.Batch, State: o.State,
		Payload: payload, Values: wire.Values(md), Keys: wire.KeysIn(md), Attempts: o.Attempts,
		Sent:    cmp.Or(o.Sent, time.UnixMicro(e.Sent).UTC()),
		Started: o.Started,
		Ended:   time.UnixMicro(e.Due).UTC(),
		Trail:   observe.TrailOf(md, isEncrypted || err != nil),
	}
	// A cursor that cannot be decrypted is left out, as the arguments are.
	entry.Progress, _ = progress.Open(h.Box, o.Progress)
	if o.Error != nil {
		entry.Error = redact.Text(o.Error.Text)
	} else {
		// Beside an error, a result is most often the zero value.
		entry.Result = reply.Result
	}
	return entry
}

// Template returns a new call of the command that has ended last with an ID.
func (h History) Template(ctx context.Context, id string) (*wire.Template, error) {
	if id == "" {
		return nil, listing.Refuse("the tracking number is empty")
	}
	found, err := h.read(ctx, listing.Query{Filter: report.Filter{ID: id}, Limit: 1})
	if err != nil {
		return nil, err
	}
	if len(found.Items) == 0 {
		return nil, fmt.Errorf("%w in the history: the command has not ended, its arguments were not kept, "+
			"or it has expired or been erased", outcomes.ErrNotFound)
	}
	return h.templateOf(found.Items[0])
}

func (h History) templateOf(e ended) (*wire.Template, error) {
	md, name := e.Message.Metadata, e.outcome.Command
	switch {
	case name == "":
		return nil, listing.Refuse("the message has no command's name")
	case wire.IsCallback(name):
		return nil, listing.Refuse("it is a callback; resend its command, or replay its dead letter")
	case e.outcome.Arguments == nil:
		return nil, listing.Refuse("its arguments were not kept, or are not JSON")
	}
	t := &wire.Template{Command: name, Queue: h.QueueOf(e.Topic), Payload: string(e.Message.Payload)}
	for current, l := range h.Commands {
		if current == name || slices.Contains(strings.Fields(l.Was), name) {
			t.Command, t.Queue = current, l.Queue
		}
	}
	t.Metadata = wire.Inherited(md)
	wire.Carry(md, t.Metadata, wire.FormatVersion, wire.Priority)
	return t, nil
}
