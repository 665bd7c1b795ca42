package driver

import (
	"context"
	"strconv"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/internal/bounds"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Journals has the steps of workflows. A journal lasts as long as its workflow's row, or the entry that this leaves in
// the history. Nothing here joins a transaction.
//
// The rule of waking: a workflow gives its row a wait key, and only then looks for what it waits for. Whoever brings
// that locks the row, and takes the key away. So either the workflow finds it, or its row has lost the key, and then
// does not go on waiting.
type Journals interface {
	// Entries returns, in order, up to limit entries of a journal, from a number on. It leaves out their Indexes.
	Entries(ctx context.Context, journal string, from, limit int) ([]JournalEntry, error)
	// EraseEntries empties the body of each of a service's entries that has an entry of an index.
	EraseEntries(ctx context.Context, service, index string) error
}

// JournalEntry is a part of a step. It takes the place of any that has its journal and its number.
type JournalEntry struct {
	Service, Journal string
	Number           int
	Head, Body       []byte
	// Indexes has the entries of the command whose arguments or outcome are in the body.
	Indexes [bounds.MaxIndexes]string
	Erased  bool
}

// Journal names the journal of a row. It has the time of the send, since a table's numbers may begin anew.
func (r *Row) Journal() string {
	return strconv.FormatInt(r.Sent, 36) + "." + strconv.FormatInt(r.Seq, 36)
}

// IsWaiting reports a workflow that has been put aside, or is about to be.
func (r *Row) IsWaiting() bool { return r.WaitKey != "" && !wire.IsSignalKey(r.WaitKey) }

// KeepsItsTime reports a workflow that waits, or a signal that has arrived. Neither is rescheduled.
func (r *Row) KeepsItsTime(md message.Metadata) bool { return r.IsWaiting() || md[wire.Arrived] != "" }

// Note is what a try writes while it keeps its lease. The write fails with [ErrLeaseLost] unless that is held, and with
// [ErrErased] if its row has been erased.
type Note struct {
	Lease   *Lease
	Entries []JournalEntry
	// WaitKey is the row's from then on.
	WaitKey string
}

// Apply returns the leased row as it is to be, or why the write is refused. r is nil if the row has gone.
func (n *Note) Apply(r *Row) (Row, error) {
	switch {
	case r == nil || r.Token != n.Lease.Token:
		return Row{}, ErrLeaseLost
	case r.Erased:
		return Row{}, ErrErased
	}
	to := *r
	to.WaitKey = n.WaitKey
	if len(n.Entries) > 0 {
		// No duplicate takes the place of a workflow that has a step.
		to.Unique = ""
		to.Replaced = false
	}
	return to, nil
}

// Wake is what a settlement brings a workflow. The settlement fails with [ErrLocked] unless it gets that row's lock.
type Wake struct {
	// Journal is the workflow's. It is woken only if its row has the wait key Key.
	Journal, Key string
	// Entries are left out if the workflow has ended or been erased.
	Entries []JournalEntry
}

// Seq returns the number of the workflow's row.
func (w *Wake) Seq() int64 {
	_, text, _ := strings.Cut(w.Journal, ".")
	seq, _ := strconv.ParseInt(text, 36, 64)
	return seq
}

// Reaches reports whether a row, which may be nil, is still the workflow's.
func (w *Wake) Reaches(r *Row) bool { return r != nil && !r.Erased && r.Journal() == w.Journal }

// Apply returns a row that it reaches, as that is to be at the time now.
func (w *Wake) Apply(r Row, now int64) Row {
	if r.WaitKey != w.Key {
		return r
	}
	r.WaitKey = ""
	if r.Token == 0 && r.State.Starts() {
		r.Due = min(r.Due, now)
	}
	return r
}
