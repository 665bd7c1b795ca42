package driver

import (
	"cmp"
	"fmt"
	"math"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// State is the part of its queue in which a row stands. Stores keep these numbers.
type State int

const (
	// Cancelled rows wait for a worker to tell of their end, which no pause holds up.
	Cancelled State = iota
	// First has the callbacks, which start ahead of all commands.
	First
	// High rows start when they are due. A row stays in this state, or in one of the next two, while it runs.
	High
	// Ready rows do so at the normal priority.
	Ready
	// Low rows do so at the low priority.
	Low
	// New rows wait for flow control to look at them, which needs no free worker.
	New
	// Blocked rows wait for one of their keys.
	Blocked
	// InBroker rows stand for commands whose messages a broker has yet to deliver.
	InBroker
	// Dead rows are dead letters.
	Dead
)

// ReadyAt returns the state in which the commands of a level wait for a worker.
func ReadyAt(l wire.Level) State { return High + State(l) }

// Level returns the level at which the rows of a state get their workers.
func (s State) Level() wire.Level { return wire.Level(min(max(s, High), Low) - High) }

// Starts reports a state whose rows need only their due time and a worker.
func (s State) Starts() bool { return s >= First && s <= Low }

// IsUnfinished reports a state whose command has not ended.
func (s State) IsUnfinished() bool { return s != Cancelled && s != Dead }

// Locate returns where a store keeps the messages of a topic. Dead letters and callbacks are rows of their queue.
func Locate(topic string) (queue string, state State) {
	if queue, ok := wire.CutDead(topic); ok {
		return queue, Dead
	}
	if queue = wire.WorkTopic(topic); queue != topic {
		return queue, First
	}
	return topic, Ready
}

// Row is a stored command, without its metadata and its payload.
// Its times are microseconds since 1970, by the store's clock.
type Row struct {
	// Seq numbers the rows in the order of their sending, and never changes.
	Seq   int64
	Topic string
	State State
	// Due is when it can next be claimed. While it has a lease, that is the lease's end.
	Due int64
	// Token is that of its last lease, or 0 if that was settled.
	Token int64
	// Sent is when it was inserted, and Started when it was last claimed, or 0.
	Sent, Started int64
	ID, Command   string
	// Target, Own and Once are as in an [Envelope].
	Target    string
	Own, Once bool
	Keys
	Standing

	// Running says that its lease is alive. Flagged says that it was cancelled while it could not change its state.
	Running, Flagged bool
	// Erased says that it has lost its arguments, and only waits for a worker to end it.
	Erased bool
	// WaitKey is that of a signal, or of a workflow that waits. The package wire has the forms.
	WaitKey string
	// Stepped says that it is a workflow which had a step at its last settlement. Cancelling says that such a one has
	// taken note of a cancellation, so that no other reaches it.
	Stepped, Cancelling bool
	// Expires is when it must no longer start, or 0, or [Expired].
	Expires int64
	// Locked says that the round which has read the row may change it.
	Locked bool
}

// Keys is what a command's mark and call ask of flow control. The zero value asks for nothing.
type Keys struct {
	// Mark identifies the options by which the keys were made.
	Mark string
	// Each key is a kind, a slash and a digest, or empty.
	Order, Limit, Rate, Unique, Gather string
	// Elements and Size are what a call with a gather key adds to a run: its elements, and the bytes of its arguments.
	Elements, Size int
	// Priority is 1 for high, and -1 for low.
	Priority int
	// Debounced says that a mark, and not its call, has delayed the command.
	// Nested says that only its caller may run it.
	Debounced, Nested bool
	// Stamp is the sender's time for a command that has come through a broker, and otherwise 0.
	Stamp int64
}

// Level is the command's priority.
func (k *Keys) Level() wire.Level { return wire.Normal - wire.Level(k.Priority) }

// IsKeyed reports whether the command has any key.
func (k *Keys) IsKeyed() bool {
	return k.MayBeHeld() || k.Unique != ""
}

// MayBeHeld reports a key that can keep a command which is due from having a worker to itself.
func (k *Keys) MayBeHeld() bool {
	return k.Order != "" || k.Limit != "" || k.Rate != "" || k.Gather != ""
}

// Holds is the [Standing.Turn] of the row that its sequence waits for.
const Holds = -1

// Standing is how far a row has come with its keys. The package flow has the rules.
type Standing struct {
	// Line names the waiters of a key, or the holders of a limit, among which the row stands. It may be empty.
	Line string
	// Turn is [Holds], or the time for which a delayed command was sent, or 0. That time is by its sender's clock,
	// so that those which were sent for one time have the same. For a call with a gather key, it is the end of its
	// wait.
	Turn int64
	// StartAt is the time for which it was delayed, and Since that from which it has waited. Either may be 0.
	// A call with a gather key may join a run from its StartAt on.
	StartAt, Since int64
	// Compared says that it has been compared with its duplicates, and Replaced that a newer one runs in its place.
	Compared, Replaced bool
}

// Expired is the [Row.Expires] of a row that was cancelled after that time, and so ends as expired.
const Expired = -1

// HasExpired reports such a row.
func (r *Row) HasExpired() bool { return r.State == Cancelled && r.Expires == Expired }

// IsOverdue reports a row that waits, and must no longer start at the time now.
func (r *Row) IsOverdue(now int64) bool { return r.Expires > 0 && r.Expires <= now && r.Token == 0 }

// SetExpires gives a row the time that its metadata has. One in an outbox leaves that to its worker.
func (r *Row) SetExpires(md message.Metadata) {
	r.Expires = 0
	if at := wire.ExpiryOf(md); !at.IsZero() && r.State.IsUnfinished() && r.Target == "" {
		r.Expires = max(1, at.UnixMicro())
	}
}

// IsWithdrawn reports a command that is cancelled, and that no worker can still be running.
// One that was flagged as it ran may have come back and be meeting a claim that has not seen the flag.
func (r *Row) IsWithdrawn() bool {
	if r.Stepped {
		// It has yet to compensate.
		return false
	}
	return r.State == Cancelled || r.Flagged && r.Token == 0 && (r.Started == 0 || r.State == InBroker)
}

// Place is where a row comes among those of its topic and state.
type Place struct{ Due, Seq int64 }

// Start returns the place before all rows.
func Start() Place { return Place{Due: math.MinInt64} }

// Place returns the row's.
func (r *Row) Place() Place { return Place{r.Due, r.Seq} }

// Compare orders places.
func (p Place) Compare(q Place) int {
	return cmp.Or(cmp.Compare(p.Due, q.Due), cmp.Compare(p.Seq, q.Seq))
}

// Position is where a row comes in a listing of its topic. As a text, it is a cursor.
type Position struct {
	State State
	Place
}

// Position returns the row's.
func (r *Row) Position() Position { return Position{r.State, r.Place()} }

// Compare orders positions.
func (p Position) Compare(q Position) int {
	return cmp.Or(cmp.Compare(p.State, q.State), p.Place.Compare(q.Place))
}

const positionFormat = "%d.%020d.%020d"

func (p Position) String() string { return fmt.Sprintf(positionFormat, p.State, p.Due, p.Seq) }

// ParsePosition reads a cursor. An empty one is before all rows.
func ParsePosition(cursor string) (p Position, err error) {
	if cursor == "" {
		return Position{Place: Start()}, nil
	}
	if _, err := fmt.Sscanf(cursor, positionFormat, &p.State, &p.Due, &p.Seq); err != nil || p.String() != cursor {
		return p, ErrBadCursor
	}
	return p, nil
}
