package driver

import (
	"context"
	"math"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
)

// Flow is what flow control needs of a store: to read rows and records, and to change them
// together, one process of a service at a time. It knows nothing of what they mean.
// Its times are microseconds since 1970, by the store's clock.
type Flow interface {
	// Read takes no lock, and joins no transaction.
	Read(ctx context.Context, q Query) (Found, error)
	// Rearrange calls decide while no other Rearrange of the service does, and commits all of its changes or none.
	// If one of their rows is no longer as it was read, or another transaction has it, the error is a [*StaleError].
	// ctx does not interrupt the commit. The claims are in the order of their moves.
	Rearrange(ctx context.Context, service string, decide func(read func(
		Query,
	) (Found, error)) (Changes, error)) ([]Claim, error)
	// Watch calls changed, which must not block, when a queue's flow topics may have something
	// new, as far as the store can tell.
	// The context that it returns ends with ctx, or when the store closes.
	Watch(ctx context.Context, topic string, changed func()) context.Context
	// Poll is how often to look for what Watch does not tell of. It is zero for a store that tells of everything.
	Poll() time.Duration
}

// Query asks for several things at once.
type Query struct {
	// Heads are all read at one instant.
	Heads []Head
	Seqs  []int64
	// Keys names records.
	// With Page, they are followed by that many of those whose keys start with Prefix and come after After.
	Keys          []string
	Prefix, After string
	Page          int
	// NextTopic asks for the first topic that has a row and comes after it, in the order of bytes.
	// The store need not look past those that start with TopicPrefix.
	NextTopic, TopicPrefix string
}

// Head is the first rows of a topic, by due time and then by number.
type Head struct {
	Topic string
	Limit int
	// DueOnly leaves out those that are not due.
	DueOnly bool
	// Unlocked, within a Rearrange and in place of DueOnly, leaves out those that another transaction has.
	// Such a head is read apart from the others.
	Unlocked bool
}

// DueBy is the latest due time that h includes, at the time now.
func (h Head) DueBy(now int64) int64 {
	if h.DueOnly {
		return now
	}
	return math.MaxInt64
}

// Found is the answer to a [Query]. It leaves out the rows and records that do not exist.
type Found struct {
	Now           int64
	Heads         [][]Row
	Rows          []Row
	Records, Page []Record
	NextTopic     string
}

// Row is a stored message, without its payload.
type Row struct {
	// Seq stays the same for as long as the row exists. Token is that of its last lease, unless that was ended.
	Seq, Token int64
	Topic      string
	Due        int64
	// Leased says that the lease is alive, and Cancelled that the row was cancelled where it could not be moved.
	Leased, Cancelled bool
	ID                string
	Metadata          message.Metadata
}

// Changes are those of one [Flow.Rearrange].
type Changes struct {
	Moves   []Move
	Deletes []Row
	Put     []Envelope
	// Set writes records, whatever their versions, and Unset deletes some.
	Set   []Record
	Unset []string
	// Tell has topics whose watchers and subscribers are to hear of this. They hear of Put in any case.
	Tell []string
}

// IsEmpty reports whether c would write nothing.
func (c Changes) IsEmpty() bool {
	return len(c.Moves)+len(c.Deletes)+len(c.Put)+len(c.Set)+len(c.Unset) == 0
}

// Move takes a row, as it was read, to a topic.
type Move struct {
	Row Row
	To  string
	// Claim gives it a lease. Otherwise it has none, and is due at Due.
	Claim bool
	Due   int64
	// Rewrite stores the row's Metadata.
	Rewrite bool
}

// Claim is a row that has been leased. Its message's context is like that of a subscription's delivery.
type Claim struct {
	Message    *message.Message
	Seq, Token int64
	Lease      Lease
}

// Lease is renewed until it is dropped.
type Lease interface {
	// Held reports whether it is certain that no other process can have the row yet.
	Held() bool
	// Drop leaves the lease to run out, unless it has been ended.
	Drop()
}

// StaleError has the numbers of the rows that kept a [Flow.Rearrange] from committing.
// It has none if the lock was not to be had.
type StaleError struct{ Seqs []int64 }

func (*StaleError) Error() string { return "another transaction has changed or locked a command's row" }
