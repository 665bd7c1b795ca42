package driver

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Backlog reads and changes the messages that a store holds for its consumers. Each
// method works inside the context's transaction if it has one, and none locks a leased message.
//
// The rule of cancelling: once a Cancel that counted a message has committed, no later delivery of that
// message lacks [wire.Cancelled] or comes from any other topic than the one for cancelled messages.
type Backlog interface {
	// Count leaves out messages that are cancelled and not running, as List does.
	Count(ctx context.Context, f Filter) (int, error)
	// List returns the first limit matches after a cursor, which may be empty.
	List(ctx context.Context, f Filter, after string, limit int) ([]Unfinished, error)
	// NextTopic returns the first topic, in the order of bytes, that has a message and comes
	// after the one given, or else "".
	NextTopic(ctx context.Context, after string) (string, error)
	// Find returns the messages with an ID, on whatever topic, cancelled or not.
	Find(ctx context.Context, id string) ([]Unfinished, error)
	// Cancel moves each match that waits to [Filter.CancelledTopic], due at once. A leased match is told through
	// [Cancellable], and goes there if it comes back.
	// It counts those that were not cancelled before, also with an error.
	Cancel(ctx context.Context, filters ...Filter) (int, error)
	// Reschedule gives each match that waits another due time, in its metadata too.
	// A time that has passed moves none later.
	// One under flow control goes to its inbox, due at once, and has the time in its metadata alone.
	Reschedule(ctx context.Context, f Filter, due time.Time) (int, error)
}

var (
	// ErrBadCursor is the error for a cursor that no listing gave.
	ErrBadCursor = errors.New("the cursor is not the Next of a page")
)

// Filter selects messages of a [Backlog]. An empty field selects all.
type Filter struct {
	// Topic is required. It may be a range of flow topics.
	Topic string
	Match
	// Target selects, in an outbox, the messages for one topic. A lease there is the relay's:
	// its message is not running, and can no longer be cancelled.
	Target string
	// State is [wire.Queued], [wire.Running] or [wire.Retrying].
	State       string
	NoCallbacks bool
	// AnyOf, unless it is empty, selects the messages that have one of its entries in their metadata.
	AnyOf map[string]string
	// Gate selects those that pass a gate, and Waiting those that are not running.
	Gate    wire.Gate
	Waiting bool
	// Batch selects the members of one. WithCancelled keeps those that Count and List would leave out.
	Batch         string
	WithCancelled bool
	// DueOnly lets a store leave out those that are not due.
	DueOnly bool
	// WithKey selects those whose metadata has it.
	WithKey string
	// UpTo, unless it is zero, is where Count stops.
	// Backward has List give the matches before its cursor, the nearest first.
	UpTo     int
	Backward bool
	// Within, unless it is zero, lets List and Count look at only so many of the topic's messages, whether
	// or not they match. A List that has stopped there ends with an entry that has only a Cursor.
	Within int
}

// HasTopic reports whether f selects messages of a topic.
func (f Filter) HasTopic(topic string) bool {
	return topic == f.Topic || wire.IsRange(f.Topic) && strings.HasPrefix(topic, f.Topic)
}

// CancelledTopic is where the matches go when they are cancelled.
func (f Filter) CancelledTopic() string {
	if f.Target != "" {
		return wire.CancelledTopic(f.Target)
	}
	return wire.CancelledTopic(f.Topic)
}

// StateOf returns the state of one of the filter's messages.
func (f Filter) StateOf(md message.Metadata, leased bool) string {
	switch attempt, ok := md[wire.Attempt]; {
	case leased && f.Target == "":
		return wire.Running
	case ok && attempt != "1":
		return wire.Retrying
	}
	return wire.Queued
}

// Has reports whether f selects a message of its topic.
func (f Filter) Has(msg *message.Message, leased bool) bool {
	marked := len(f.AnyOf) == 0
	for key, want := range f.AnyOf {
		value, ok := msg.Metadata[key]
		marked = marked || ok && value == want
	}
	return marked && (f.WithKey == "" || msg.Metadata[f.WithKey] != "") && (!f.Waiting || !leased) &&
		strings.Contains(msg.Metadata[wire.Flow], string(f.Gate)) &&
		(f.Batch == "" || f.Batch == msg.Metadata[wire.Batch]) && f.Match.Has(msg) &&
		(f.Target == "" || f.Target == msg.Metadata[wire.Target]) &&
		(f.State == "" || f.State == f.StateOf(msg.Metadata, leased)) &&
		(!f.NoCallbacks || !strings.HasSuffix(msg.Metadata[wire.Command], wire.OutcomeSuffix))
}

// Unfinished is a message of a [Backlog]. One that was cancelled while it had a lease has [wire.Cancelled].
type Unfinished struct {
	Entry
	Topic string
	// Seq is its row's, as [Flow] knows it.
	Seq int64
	// Leased says that a consumer has it, and Abandoned that the last one vanished.
	Leased, Abandoned bool
	// Due is when it can next be claimed, by the store's clock.
	Due time.Time
}

// IsWithdrawn reports a message that is cancelled, and that no consumer can still be running.
func (u Unfinished) IsWithdrawn() bool {
	return wire.IsCancelled(u.Topic) || u.Message.Metadata[wire.Cancelled] != "" && !u.Leased && !u.Abandoned
}

// HasAnchored reports whether a queue has an anchored command that f selects, and that has not ended. It
// searches the topics in the one order in which such a command passes through them, so it cannot miss one that moves.
func HasAnchored(ctx context.Context, b Backlog, queue string, f Filter) (bool, error) {
	f.WithCancelled = true
	for _, f.Topic = range []string{
		wire.AnchoredTopic(queue),
		wire.FlowTopics(queue),
		wire.CancelledTopic(wire.FlowTopics(queue)),
		wire.CancelledTopic(queue),
	} {
		if rows, err := b.List(ctx, f, "", 1); err != nil || len(rows) > 0 {
			return len(rows) > 0, err
		}
	}
	return false, nil
}
