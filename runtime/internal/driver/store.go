package driver

import (
	"context"
	"errors"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
)

// Store holds what processes share: messages, and expiring records.
type Store interface {
	// ID is the same for all processes that use this store, and for no other store.
	ID() string
	// Driver declares the features of the store's own topics.
	Driver() Driver
	// Subscribe leases a topic's messages as they fall due.
	Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error)
	// Commit applies all of b or none, inside the context's transaction if it has one. After
	// [ErrConflict] in a transaction, the records before the one at fault may be written.
	Commit(ctx context.Context, b Write) error
	// Get reads a record, inside the context's transaction if it has one. A missing one has version 0.
	Get(ctx context.Context, key string) (Record, error)
	// Scan reads the few records whose keys start with prefix, which ends in a slash, outside any transaction.
	Scan(ctx context.Context, prefix string) ([]Record, error)
	// Swap sets a record, as Commit would, but fails with [ErrConflict] if it has any version other than over.
	Swap(ctx context.Context, r Record, over int64) error
	// Await returns a record once its version is over the one given, within about a second.
	// It waits out a store that is down.
	Await(ctx context.Context, key string, version int64) (Record, error)
	// Begin opens a transaction. ctx bounds only the wait for it.
	Begin(ctx context.Context) (*Tx, error)
	// InTx calls fn with a transaction in its context, and commits if that returns nil.
	// Inside another transaction it uses a savepoint.
	InTx(ctx context.Context, fn func(context.Context) error) error
	// Lock sets a record in the context's transaction, which is from Begin, as Commit would. Where
	// another transaction has set it and not ended, it soon fails with a [*LockedError].
	Lock(ctx context.Context, r Record) error
}

// LockedError is the error of [Store.Lock] for a record that another transaction has.
type LockedError struct {
	// Holder describes that transaction, and Age is how long it has been open, or zero if that is unknown.
	Holder string
	Age    time.Duration
}

func (e *LockedError) Error() string { return "its lock is held by " + e.Holder }

// Write is one send or one settlement.
type Write struct {
	// Ack is the context that the store gave a delivery, whose message the write
	// removes. Inside a transaction it is refused, with [ErrAckInTx].
	Ack context.Context
	Put []Envelope
	Set []Record
	// Impatient lets a store fail with [ErrLocked], where it would wait for another
	// transaction that has one of the records.
	Impatient bool
}

// IsEmpty reports whether b would write nothing.
func (b Write) IsEmpty() bool { return len(b.Put)+len(b.Set) == 0 }

// Allowance is the time that b may take beyond the timeout of one send: a millisecond for each
// message, and a second for each MiB.
func (b Write) Allowance() time.Duration {
	size := 0
	for _, e := range b.Put {
		size += len(e.Message.Payload)
	}
	for _, r := range b.Set {
		size += len(r.Value)
	}
	return time.Duration(len(b.Put))*time.Millisecond + time.Duration(size>>20)*time.Second
}

// Envelope is a message and where it goes.
type Envelope struct {
	Topic   string
	Message *message.Message
	// Wait keeps the message from subscribers, by the store's clock. The transport derives it from wire.Due.
	Wait time.Duration
	// OnlyOrder says that it has a sequence and nothing else of flow control, which lets the
	// transport put it on the sent topic.
	OnlyOrder bool
	// Successor, in a write's first envelope, says that this is the delivered message again, with other
	// metadata. Where the write has an Ack, the store changes that message, which so keeps its identity.
	Successor bool
	// DedupeKey is the key that its call has. No store keeps it.
	DedupeKey string
}

// Record is a value that is written only over a missing or expired one, or one
// of a lower version. Version 1 thus inserts, and one more than was read swaps.
type Record struct {
	Key     string
	Version int64
	Value   []byte
	// Keep is how long the record lasts. Get leaves it zero.
	Keep time.Duration
}

// Forever is the Keep of a record that does not expire.
const Forever = 100 * 365 * 24 * time.Hour

var (
	// ErrConflict says that a record of a write already has that version or a higher one.
	ErrConflict = errors.New("a record has changed")
	// ErrLeaseLost says that a message has gone to another consumer, or is about to.
	ErrLeaseLost = errors.New("the command's lease was lost, so another worker may run it")
	// ErrLocked is the error of a write that is Impatient.
	ErrLocked = errors.New("another transaction has the record")
	// ErrAckInTx is the error for a write with an Ack inside a transaction, whose rollback the lease would not hear of.
	ErrAckInTx = errors.New("a message cannot be acked inside a transaction")
)

// IsOvertaken reports that a write was refused since another delivery of its
// message, or an earlier try of the same commit, has got there first.
func IsOvertaken(err error) bool { return errors.Is(err, ErrConflict) || errors.Is(err, ErrLeaseLost) }

// Tx is a transaction that travels in a context.
type Tx struct {
	// Handle is the database's own value, such as a pgx.Tx.
	Handle any
	// Commit and Rollback are set by [Store.Begin]. Rollback does nothing after Commit.
	Commit   func(ctx context.Context) error
	Rollback func()
	// CommittedEarly, if set, reports after Rollback that what was written since [Store.Lock] has
	// committed in part all the same.
	CommittedEarly func() bool
	// Owner is the store that began the transaction, or nil for a caller's own.
	Owner Store
}

type txKey struct{}

// WithTx returns a context that has tx, or with nil has none.
func WithTx(ctx context.Context, tx *Tx) context.Context {
	if tx == nil && TxFrom(ctx) == nil {
		return ctx
	}
	return context.WithValue(ctx, txKey{}, tx)
}

// TxFrom returns the context's transaction, or nil.
func TxFrom(ctx context.Context) *Tx {
	tx, _ := ctx.Value(txKey{}).(*Tx)
	return tx
}

type willWriteKey struct{}

// ToWrite marks the context of work that reads and then writes.
// Some transactions must take their lock before they read.
func ToWrite(ctx context.Context) context.Context {
	return context.WithValue(ctx, willWriteKey{}, true)
}

// WillWrite reports whether ctx was marked by [ToWrite].
func WillWrite(ctx context.Context) bool { return ctx.Value(willWriteKey{}) != nil }

// ErrForeignTx is the error for a transaction that a store cannot take part in.
var ErrForeignTx = errors.New("the context's transaction is on another database; " +
	"give the bus that one as its backend or Config.Store")

// HandleFrom returns the handle of the context's transaction, if it is an H.
func HandleFrom[H any](ctx context.Context) (handle H, ok bool) {
	if tx := TxFrom(ctx); tx != nil {
		handle, ok = tx.Handle.(H)
	}
	return handle, ok
}
