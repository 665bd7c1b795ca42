// Package sqlq is the queue and the store on any SQL database: shared commits,
// leases, rounds, the backlog, the history and records. A database adds
// its connections and the few statements that are its own, as a [Database].
//
// A message is a row that is due at some time. Taking it moves that time one
// lease ahead and stamps it with a token, so a row whose worker vanished simply
// falls due again. Times are microseconds since 1970, by the database's clock.
package sqlq

import (
	"context"
	"errors"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// Reader runs queries.
type Reader interface {
	// Query calls row for each row of the result.
	Query(ctx context.Context, query string, args []any, row func(Scanner) error) error
}

// Execer runs other statements.
type Execer interface {
	// Exec returns the number of rows that were changed.
	Exec(ctx context.Context, query string, args ...any) (int64, error)
}

// Querier runs both.
type Querier interface {
	Reader
	Execer
}

// Scanner is one row of a result.
type Scanner interface{ Scan(dest ...any) error }

// Collect returns a reader of rows that adds each one's only column to a list.
func Collect[T any](list *[]T) func(Scanner) error {
	return func(row Scanner) error {
		var value T
		err := row.Scan(&value)
		*list = append(*list, value)
		return err
	}
}

// Database is the mechanism that differs between databases. Only Begin may wait
// for connections that the application holds. It may also be a [Listener] and a [Vacuumer].
type Database interface {
	Reader
	// Search runs outside any transaction. Its query has the dialect's words.
	Search(ctx context.Context, s Search, row func(Scanner) error) error
	// Writer waits until a transaction of the engine's own can start.
	Writer(ctx context.Context) (Writer, error)
	// Renew extends leases. It waits for no other transaction.
	Renew(ctx context.Context, leases []Lease, by time.Duration) (Renewal, error)
	// Begin opens a transaction for the application, whose commit is synced. ctx bounds only the wait for it.
	Begin(ctx context.Context) (*driver.Tx, error)
	// Join returns the transaction of a handle, or nil if that is of another kind.
	Join(handle any) Tx
	Classify(err error) Fault
}

// Bypass is how a database with [Dialect.OneWriter] reaches other processes without the write lock. No other needs one.
type Bypass interface {
	// RenewedElsewhere returns the leases that are alive whatever their rows say.
	RenewedElsewhere(ctx context.Context) ([]Lease, error)
	// Interrupt has Interrupted return these tokens for a while, in all processes.
	Interrupt(ctx context.Context, tokens []int64) error
	Interrupted(ctx context.Context) ([]int64, error)
}

type noBypass struct{}

func (noBypass) RenewedElsewhere(context.Context) ([]Lease, error) { return nil, nil }
func (noBypass) Interrupt(context.Context, []int64) error          { return nil }
func (noBypass) Interrupted(context.Context) ([]int64, error)      { return nil, nil }

// Renewal has the tokens of the leases that were extended, and of those whose
// rows another transaction has locked. Any other lease is lost.
type Renewal struct{ Renewed, Locked []int64 }

// Tx is a transaction of the application's.
type Tx interface {
	Querier
	Mover
	// Insert adds messages, and sees to it that workers hear of them after the commit. With
	// [Dialect.InsertIdentifies], it fails with [driver.ErrForeignTx] on any other database than on.
	Insert(ctx context.Context, put []driver.Envelope, on Identity) error
	// MarkDone sets a record, in a transaction from [Database.Begin], as [driver.Store.MarkDone] says.
	MarkDone(ctx context.Context, r driver.Record) error
}

// Steerable is the [Tx] of a dialect that has a [Dialect.Steer].
type Steerable interface {
	// Steered calls fn under that statement, and after nil gives the transaction its own settings back.
	Steered(ctx context.Context, fn func() error) error
}

// SilentTx is a [Tx] that the database may end without telling us.
type SilentTx interface {
	// StillOpen fails if the database has ended the transaction, so that each statement would commit by itself.
	StillOpen(ctx context.Context) error
}

// WriteFirstTx is a [Tx] that cannot wait for the database's write lock once it has read.
type WriteFirstTx interface {
	// CheckDatabase fails if the transaction is not on the store's database. It reads nothing.
	CheckDatabase(ctx context.Context) error
	// TakeWriteLock waits for the write lock, and changes nothing.
	TakeWriteLock(ctx context.Context) error
}

// SnapshotTx is a [Tx] that may read an old state of the database, and then write over a newer one without an error.
type SnapshotTx interface {
	// Get is [driver.Store.Get]. It sees what others have committed since the transaction's snapshot.
	Get(ctx context.Context, key string) (driver.Record, error)
	// Set writes a record by the rule of [driver.Record], and reports whether it did.
	Set(ctx context.Context, r driver.Record) (bool, error)
}

var (
	// ErrSilent is the cause of a context that ended since the database took too long to answer.
	ErrSilent = errors.New("the database is not answering")
	// ErrOccupied marks a failure to get a [Writer] that is no trouble, since this process is at work with it.
	ErrOccupied = errors.New("another transaction of this process holds the write lock")
)

// Fault is the kind of a database's error.
type Fault int

// The kinds.
const (
	Refused    Fault = iota // it changed nothing, and would fail again
	Busy                    // it changed nothing, since another transaction was in its way
	Unwritable              // it changed nothing, since the database is read-only or out of resources for now
	Lost                    // a commit may have happened, and it may work later
)

// ScanInto returns a reader of one column, which leaves value as it is if there is no row.
func ScanInto[T any](value *T) func(Scanner) error {
	return func(row Scanner) error { return row.Scan(value) }
}

// FragileTx is a [Tx] that a method's statement may commit early, which must not mark any call as done.
type FragileTx interface {
	// MarkOthers follows MarkDone, and sets the marks of the other calls of a run in the same way.
	MarkOthers(ctx context.Context, marks []driver.Record) error
}
