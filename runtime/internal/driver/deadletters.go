package driver

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// DeadLetters reads and removes the messages of a broker's topic that nobody consumes.
type DeadLetters interface {
	Count(ctx context.Context, topic string, m Match) (int, error)
	// List returns the first limit matches whose cursor sorts after the one given, oldest first.
	List(ctx context.Context, topic string, m Match, after string, limit int) (Page, error)
	// Remove calls first for each match that was there at the start, and removes it
	// if first is nil or returns nil. It stops after an error. No two calls get the same
	// message.
	//
	// The calls of first may run at once, through [Together].
	Remove(ctx context.Context, topic string, m Match, first func(*message.Message) error) (int, error)
}

// Together calls first, unless it is nil, for all of msgs at once, so that what the
// calls write shares commits or confirms. It returns the error of each.
func Together(msgs []*message.Message, first func(*message.Message) error) []error {
	errs := make([]error, len(msgs))
	var calls sync.WaitGroup
	for i := 0; first != nil && i < len(msgs); i++ {
		calls.Go(func() { errs[i] = first(msgs[i]) })
	}
	calls.Wait()
	return errs
}

// Match selects messages. An empty field selects all.
type Match struct {
	ID      string
	Command string
	// Batch selects the members of one.
	// Key is the [wire.KeyText] of a key of flow control, and Index a [wire.IndexEntry] or a [wire.CallerEntry].
	Batch, Key, Index string
	// Cause is the ID of a [wire.Cause]. Only [DeadLetters] takes it.
	Cause string
	// NoPayloads lets a List leave those out. Backward has it give the matches before its cursor, the nearest first.
	NoPayloads, Backward bool
}

// Has reports whether m selects msg.
func (m Match) Has(msg *message.Message) bool {
	return (m.ID == "" || m.ID == msg.UUID) && (m.Command == "" || m.Command == msg.Metadata[wire.Command]) &&
		(m.Batch == "" || m.Batch == msg.Metadata[wire.Batch]) && (m.Key == "" || wire.HasKey(msg.Metadata, m.Key)) &&
		(m.Index == "" || wire.HasIndexEntry(msg.Metadata, m.Index)) &&
		(m.Cause == "" || m.Cause == wire.CauseOf(msg.Metadata).ID())
}

// Page is a part of a topic's dead letters.
type Page struct {
	Entries []Entry
	// Partial says that there are more than the driver can look through.
	Partial bool
}

// Entry is a message and its place in the list.
type Entry struct {
	Cursor  string
	Message *message.Message
}

// Offer adds e to the page if it is among the first limit entries beyond the cursor.
func (p *Page) Offer(e Entry, cursor string, backward bool, limit int) {
	compare := func(a, b Entry) int { return strings.Compare(a.Cursor, b.Cursor) }
	if backward {
		compare = func(a, b Entry) int { return strings.Compare(b.Cursor, a.Cursor) }
	}
	if cursor != "" && compare(e, Entry{Cursor: cursor}) <= 0 {
		return
	}
	at, _ := slices.BinarySearchFunc(p.Entries, e, compare)
	p.Entries = slices.Insert(p.Entries, at, e)
	p.Entries = p.Entries[:min(limit, len(p.Entries))]
}
