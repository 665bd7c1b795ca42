package driver

import (
	"context"
	"errors"
	"time"
)

// Store holds what processes share: a row for each unfinished command and each dead
// letter, the history of those that have ended, and records.
type Store interface {
	// ID is the same for all processes that use this store, and for no other store.
	ID() string
	// Driver declares the features of the store's own topics.
	Driver() Driver

	// Commit applies all of w or none, inside the context's transaction if it has one.
	Commit(ctx context.Context, w Write) error
	// Exchange removes leased rows and claims others, in one commit.
	Exchange(ctx context.Context, remove []*Settlement, claims []Claim) (Exchanged, error)
	// Round calls fn with a transaction of the store's own, which is rolled back unless fn commits it.
	Round(ctx context.Context, fn func(Round) error) error
	// Watch calls tell, which must not block, when a topic may have a due row in one of some states.
	// alive ends when the store begins to close, which it finishes after a call of done.
	Watch(topic string, states []State, tell func(Notice)) (alive context.Context, done func(), err error)

	Backlog
	History
	Journals
	Records

	// Begin opens a transaction for a tx method. ctx bounds only the wait for it.
	Begin(ctx context.Context) (*Tx, error)
	// InTx calls fn with a transaction in its context, and commits if that returns nil.
	// Inside another transaction it uses a savepoint.
	InTx(ctx context.Context, fn func(context.Context) error) error
	// MarkDone sets the mark of a tx command in the context's transaction, which is from Begin, as Commit would.
	// Where another transaction has set it and not ended, it soon fails with a [*LockedError].
	// others are the marks of the other calls of a run, for which it may wait. They differ only in key and owner.
	MarkDone(ctx context.Context, mark Record, others ...Record) error
}

// Claim asks for the first due rows of one state of a topic.
type Claim struct {
	Topic string
	State State
	// After is where to start, which spares a database the index entries of the rows that have gone.
	After Place
	Limit int
	// Except names commands that are left for other processes.
	Except []string
	Owning Owning
}

// Owning chooses rows by [Row.Own]. Beside a broker, a bus takes only the rows that are, since the broker may be a
// subscription to the same store. That takes only the others.
type Owning int

// The choices.
const (
	AnyRows Owning = iota
	OwnRows
	OtherRows
)

// Has reports whether o chooses a row.
func (o Owning) Has(own bool) bool { return o == AnyRows || own == (o == OwnRows) }

// Exchanged is what [Store.Exchange] has done.
type Exchanged struct {
	// Removed has, for each settlement, nil, [ErrLeaseLost] or [ErrLocked].
	Removed []error
	// Claimed has the leases of each claim, in order.
	Claimed [][]*Lease
}

// Notice says that a row is due, or will be after Wait.
type Notice struct {
	Topic string
	State State
	// Due is no later than the row's, or else is [math.MaxInt64] for a row that comes after all that were due.
	Due  int64
	Wait time.Duration
}

// Records has small values that processes share.
type Records interface {
	// Get reads a record, inside the context's transaction if it has one. A missing one has version 0.
	Get(ctx context.Context, key string) (Record, error)
	// GetAll reads those of some records that exist, outside any transaction.
	GetAll(ctx context.Context, keys []string) ([]Record, error)
	// Scan reads, in order and outside any transaction, up to limit records whose keys start with prefix, which
	// ends in a slash, and come after a key, which may be empty.
	Scan(ctx context.Context, prefix, after string, limit int) ([]Record, error)
	// ScanBack is like Scan, for the records up to and with a key, the last first.
	ScanBack(ctx context.Context, prefix, upTo string, limit int) ([]Record, error)
	// Await returns a record once its version is over the one given, within about a second.
	// It waits out a store that is down.
	Await(ctx context.Context, key string, version int64) (Record, error)
}

// Record is a value that is written only over a missing or expired one, or one
// of a lower version. Version 1 thus inserts, and one more than was read swaps.
type Record struct {
	Key     string
	Version int64
	Value   []byte
	// Owner is the ID of the command that it belongs to, or empty. Keep is how long it lasts. No read returns either.
	Owner string
	Keep  time.Duration
}

// Expiry changes how long a record lasts, if it still has its owner.
type Expiry struct {
	Key, Owner string
	Keep       time.Duration
}

// Forever is the Keep of a record that does not expire.
const Forever = 100 * 365 * 24 * time.Hour

// LockedError is the error of [Store.MarkDone] for a mark that another transaction has.
type LockedError struct {
	// Holder describes that transaction, and Age is how long it has been open, or zero if that is unknown.
	Holder string
	Age    time.Duration
}

func (e *LockedError) Error() string { return "its lock is held by " + e.Holder }

var (
	// ErrConflict says that a record of a write already has that version or a higher one.
	ErrConflict = errors.New("a record has changed")
	// ErrLeaseLost says that a message has gone to another consumer, or is about to.
	ErrLeaseLost = errors.New("the command's lease was lost, so another worker may run it")
	// ErrLocked says that nothing has changed, since another transaction was in the way.
	ErrLocked = errors.New("another transaction is in the way")
	// ErrRefused marks the error of an exchange or a round that would fail again for what it holds.
	ErrRefused = errors.New("the database refuses it")
	// ErrSettleInTx is the error for a settlement inside a transaction, whose rollback the lease would not hear of.
	ErrSettleInTx = errors.New("a message cannot be settled inside a transaction")
)

// IsOvertaken reports that a write was refused since another delivery of its
// message, an earlier try of the same commit, or an erasure has got there first.
func IsOvertaken(err error) bool {
	return errors.Is(err, ErrConflict) || errors.Is(err, ErrLeaseLost) || errors.Is(err, ErrErased)
}
