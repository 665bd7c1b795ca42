// Package sqlq is the queue and the store on any SQL database: shared commits,
// leases, subscriptions, records, dead letters and migrations. A database adds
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
// for connections that the application holds. It may also be a [Listener], an [Indexer] and a [Vacuumer].
type Database interface {
	Reader
	// Look is [Arranger.Look] outside any transaction.
	Look(ctx context.Context, q driver.Query) (driver.Found, error)
	// Writer waits until a transaction of the engine's own can start.
	Writer(ctx context.Context) (Writer, error)
	// Renew extends leases. It waits for no other transaction.
	Renew(ctx context.Context, leases []Lease, by time.Duration) (Renewal, error)
	// Begin opens a transaction for the application, whose commit is synced. ctx bounds only the wait for it.
	Begin(ctx context.Context) (*driver.Tx, error)
	// Join returns the transaction of a handle, or nil if that is of another kind.
	Join(handle any) Tx
	// HasTables reports whether there is a table {schema}.
	HasTables(ctx context.Context, q Reader) (bool, error)
	// Migrate runs the script that the database lacks. Other processes may be doing the same, or have died at it.
	Migrate(ctx context.Context) error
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
	// Insert adds rows, and sees to it that workers hear of them after the commit. With
	// [Dialect.InsertIdentifies], it fails with [driver.ErrForeignTx] on any other database than on.
	Insert(ctx context.Context, rows []Row, on Identity) error
	// Lock sets a record, in a transaction from [Database.Begin], as [driver.Store.Lock] says.
	Lock(ctx context.Context, r driver.Record) error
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
	// Outside reads what is committed now.
	Outside() Reader
}

var (
	// ErrSilent is the cause of a context that ended since the database took too long to answer.
	ErrSilent = errors.New("the database is not answering")
	// ErrOccupied marks a failure to get a [Writer] that is no trouble, since this process is at work with it.
	ErrOccupied = errors.New("another transaction of this process holds the write lock")
)

// Writer is one short transaction. It fails with [Busy] rather than wait long for a row.
type Writer interface {
	// Querier runs statements, which a last Apply commits.
	Querier
	Mover
	Arranger
	// Apply carries out a step, in the order of its fields, and then commits if asked to.
	Apply(ctx context.Context, step Step, commit bool) (Result, error)
	// Close rolls back what is not committed.
	Close()
}

// Fault is the kind of a database's error.
type Fault int

// The kinds.
const (
	Refused    Fault = iota // it changed nothing, and would fail again
	Busy                    // it changed nothing, since another transaction was in its way
	Unwritable              // it changed nothing, since the database is read-only or out of resources for now
	Lost                    // a commit may have happened, and it may work later
)

// Step is the work of many callers.
type Step struct {
	// Delete, Update and Release change only rows that still have their lease, and that nobody has locked.
	Delete  []Lease
	Update  []Update
	Release []Lease
	// Set has no key twice.
	Set    []driver.Record
	Insert []Row
	Claims []Claim
	// Add has records whose versions are added to those that are stored. It has no key twice.
	Add []driver.Record
}

// Result is what a [Step] did.
type Result struct {
	// Settled has the tokens of the rows that were deleted or updated, and Written the keys that were set.
	Settled []int64
	Written []string
	// Locked has the tokens of the rows that were not changed, but may be later.
	Locked []int64
	// Claimed has the rows of each claim, as they were before it.
	Claimed [][]Row
}

// Update ends a lease, and gives its row the Topic, Wait, ID and Metadata of another.
type Update struct {
	Lease
	To *Row
}

// Args returns the parameters of [Updated], after the two that name the lease.
func (u Update) Args(seq, token any) []any {
	return []any{seq, token, u.To.Topic, Micros(u.To.Wait), u.To.ID, u.To.Metadata}
}

// Updated starts the statement of an [Update].
const Updated = `UPDATE {messages} SET lease = 0, topic = $3, due = {now} + $4, id = $5, metadata = $6`

// Lease is a claim's right to a row. No two have the same token.
type Lease struct{ Seq, Token int64 }

// Claim takes up to Limit due rows of a topic, earliest first, and gives each the token Salt plus its Seq.
type Claim struct {
	Topic string
	// From is a due time before which no row needs to be looked for. It lets a
	// database skip the index entries of rows that were deleted or do not match.
	From int64
	// Match, and UpTo as the highest Seq, choose among the rows.
	Match driver.Match
	UpTo  int64
	Limit int
	Salt  int64
	Lease time.Duration
}

const (
	// Claimable is the rest of a query for the rows of a claim. [Claim.Args] has its parameters.
	Claimable = `FROM {messages} {by due} WHERE ` + Chosen + ` AND due <= {now} ORDER BY due, seq LIMIT $6`
	// Chosen is the condition on a claim's rows, less that of being due.
	Chosen = `topic = $1 AND due >= $2 AND seq + 0 <= $3 AND $4 IN (id, {no bytes}) AND $5 IN (command, {no bytes})`
)

// Args returns the parameters of [Claimable], and then more.
func (c Claim) Args(more ...any) []any {
	return append([]any{c.Topic, c.From, c.UpTo, []byte(c.Match.ID), []byte(c.Match.Command), c.Limit}, more...)
}

// Notice says that a topic, or any if that is empty, has a message.
type Notice struct {
	Topic string
	// Due is the message's due time, and Wait how far off that is.
	Due  int64
	Wait time.Duration
}
