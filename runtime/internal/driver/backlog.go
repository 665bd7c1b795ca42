package driver

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Backlog reads and changes a store's rows: the unfinished commands, and the dead letters. Count, List, Cancel and
// Reschedule work inside the context's transaction if it has one, and none of them locks a leased row.
type Backlog interface {
	Count(ctx context.Context, f Filter) (int, error)
	// List returns the first limit matches after a cursor, which may be empty, by state and then by due time.
	List(ctx context.Context, f Filter, after string, limit int) ([]Found, error)
	// Cancel gives each match that waits the state [Cancelled], due at once, from the last that was sent to the first.
	// A leased match is flagged, and its lease is told.
	// Once that has committed, no later lease lacks the flag or the state.
	// It passes over a row that is [Row.Cancelling]. It counts those that were not cancelled before, also with an
	// error.
	Cancel(ctx context.Context, filters ...Filter) (int, error)
	// Reschedule gives each match that waits, unless it [Row.KeepsItsTime], another due time, as [Row.Rescheduled]
	// does.
	Reschedule(ctx context.Context, f Filter, due time.Time) (int, error)

	Erasing
	// NextTopic returns the first topic, in the order of bytes, that has a row and comes after
	// the one given, or else "".
	NextTopic(ctx context.Context, after string) (string, error)
	// Lines returns, in order, some of the lines that have a row and come after the one given.
	// At the end it returns none.
	Lines(ctx context.Context, after Line) ([]Line, error)
	// Standings reads the first row of each of some sequences, and the gates that some other keys have.
	// It takes no lock.
	Standings(ctx context.Context, sequences, gates []string) ([]Row, []Gate, error)
	// Unended returns those of some batches that have a member which has not been settled for good.
	Unended(ctx context.Context, batches []string) ([]string, error)
}

// Line is the rows of one topic that have one [Standing.Line].
type Line struct{ Name, Topic string }

// Crowd is the rows of one command and mark that have a key as their sequence, limit or rate.
// A row with another mark may yet be given other keys, and so is no part of it.
type Crowd struct{ Command, Mark, Key string }

func (r *Row) isIn(c Crowd) bool {
	return r.Command == c.Command && r.Mark == c.Mark && (r.Order == c.Key || r.Limit == c.Key || r.Rate == c.Key)
}

// ErrBadCursor is the error for a cursor that no listing gave.
var ErrBadCursor = errors.New("the cursor is not the Next of a page")

// Part is some of a store's rows.
type Part int

const (
	// Unfinished leaves out the dead letters, and the commands that are cancelled and no longer run.
	Unfinished Part = iota
	// Letters is the dead letters.
	Letters
	// All is every row.
	All
)

// Filter selects rows of a [Backlog]. An empty field selects all.
type Filter struct {
	// Topic is required, unless there is an ID, an Index, a WaitKey or OverdueBy, or Seqs has the numbers of some rows.
	Topic string
	Seqs  []int64
	// Part and In choose the states. In is nil for all of the part's.
	Part Part
	In   *State
	// Match has no Cause.
	Match
	// Also has the numbers of rows that count as having the Index, though they lack its entry.
	Also []int64
	// Since and Until, unless they are zero, bound the due time. Until itself is left out.
	Since, Until int64
	// Target selects, in an outbox, the messages for one topic. A lease there is the relay's:
	// its message is not running, and can no longer be cancelled.
	Target string
	// State is one that [StateOf] gives. Waiting selects those that are not running.
	State       string
	Waiting     bool
	NoCallbacks bool
	// Unique selects the duplicates that have a key, Line the rows of a line, and Parent what one command has sent.
	Unique, Line, Parent string
	// WaitKey selects the rows that have it, in the order of their sending, and takes no cursor.
	WaitKey string
	// Signals selects the signals that wait, by their keys, and takes no cursor.
	Signals bool
	// OnlyMoved has a Reschedule count only the rows that it changes.
	OnlyMoved bool
	// OverdueBy, unless it is zero, selects the rows that are [Row.IsOverdue], the earliest first, and takes no cursor.
	// It is the caller's time, in whose place a database takes its own.
	OverdueBy int64
	// Keyed selects the rows that have an order, a limit, a rate or a gather key, and are not blocked.
	Keyed bool
	// Without selects the rows that are in none of some crowds.
	Without []Crowd
	// Holding selects the rows that their sequences wait for. Order selects those of one sequence, in the order of
	// their turns, and takes no cursor.
	Holding bool
	Order   string
	// UpTo, unless it is zero, is where Count stops, and where a database may end a Cancel.
	UpTo int
	// Within, unless it is zero, lets List and Count look at only so many of the topic's rows, whether
	// or not they match. A List that has stopped there ends with an entry that has only a Cursor.
	Within int
}

// States returns the first and the last state of the rows that f selects.
func (f Filter) States() (first, last State) {
	switch {
	case f.In != nil:
		return *f.In, *f.In
	case f.Part == Unfinished:
		return First, InBroker
	case f.Part == Letters:
		return Dead, Dead
	}
	return Cancelled, Dead
}

// StateOf returns the state of an unfinished command as users see it, in the backlog and on its ticket.
func StateOf(r *Row, md message.Metadata) string {
	switch {
	case r.Running && r.Target == "":
		return wire.Running
	case r.IsWaiting():
		return wire.Waiting
	case wire.Count(md, wire.Attempt) > 1:
		return wire.Retrying
	}
	return wire.Queued
}

// Has reports whether f selects a row.
func (f Filter) Has(r *Row, msg *message.Message) bool {
	first, last := f.States()
	if slices.Contains(f.Also, r.Seq) {
		f.Index = ""
	}
	is := func(want, value string) bool { return want == "" || want == value }
	return first <= r.State && r.State <= last && (f.Part != Unfinished || r.Running || !r.Flagged) &&
		is(f.Topic, r.Topic) && is(f.Target, r.Target) && is(f.Unique, r.Unique) && is(f.Line, r.Line) &&
		is(f.Order, r.Order) && is(f.WaitKey, r.WaitKey) && (!f.Signals || wire.IsSignalKey(r.WaitKey)) &&
		is(f.State, StateOf(r, msg.Metadata)) && f.Match.Has(msg) &&
		(f.Batch == "" || r.Own) && is(f.Parent, msg.Metadata[wire.Parent]) && isBetween(r.Due, f.Since, f.Until) &&
		(f.Seqs == nil || slices.Contains(f.Seqs, r.Seq)) && (!f.Waiting || !r.Running) &&
		(!f.Holding || r.Turn == Holds) && !slices.ContainsFunc(f.Without, r.isIn) &&
		(f.OverdueBy == 0 || r.IsOverdue(f.OverdueBy)) && (!f.Keyed || r.MayBeHeld() && r.State != Blocked) &&
		(!f.NoCallbacks || !strings.HasSuffix(r.Command, wire.OutcomeSuffix))
}

func isBetween(at, since, until int64) bool {
	return (since == 0 || at >= since) && (until == 0 || at < until)
}

// Found is a row of a [Backlog], with its message.
type Found struct {
	Entry
	Row
}

// maxFound bounds the rows of one ID, which another producer may give to all of its messages.
const maxFound = 100

// Find returns the rows that have an ID, in whatever topic and state.
func Find(ctx context.Context, b Backlog, id string) ([]Found, error) {
	if id == "" {
		return nil, nil
	}
	return b.List(ctx, Filter{Part: All, Match: Match{ID: id}}, "", maxFound)
}

// CancelledAt returns a row that waits, once it is cancelled at the time now. A row of an outbox goes to its target.
func (r Row) CancelledAt(now int64) Row {
	if r.Target != "" {
		r.Topic, _ = Locate(r.Target)
		r.Target = ""
	}
	if !r.HasExpired() {
		wasOverdue := r.IsOverdue(now)
		if r.Expires = 0; wasOverdue {
			r.Expires = Expired
		}
	}
	r.State = Cancelled
	r.Due = now
	return r
}

// Rescheduled returns a row that waits, once it is due at another time. It reports false if the row stays
// as it is, since a time that has passed moves none later. Flow control has to look at a row that has keys.
func (r Row) Rescheduled(now, due int64) (Row, bool) {
	isDue := r.State == Blocked || r.Line != "" || max(r.Due, r.StartAt) <= now
	switch {
	case due <= now && isDue:
		return r, false
	case r.IsKeyed():
		r.State = New
		r.Due = now
		r.StartAt = due
		r.Debounced = false
		if r.Turn > 0 {
			r.Turn = due
		}
	default:
		r.Due = due
	}
	return r, true
}
