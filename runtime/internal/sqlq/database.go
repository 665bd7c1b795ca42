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
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// Querier runs statements whose parameters are $1, $2 and so on.
type Querier interface {
	// Exec returns the number of rows that were changed.
	Exec(ctx context.Context, query string, args ...any) (int64, error)
	// Query calls row for each row of the result.
	Query(ctx context.Context, query string, args []any, row func(Scanner) error) error
}

// Scanner is one row of a result.
type Scanner interface{ Scan(dest ...any) error }

// Dialect is how a database spells things.
type Dialect struct {
	// Name starts errors and log lines.
	Name string
	// Now is an expression for the time, which an index can be searched by.
	Now string
	// Place is an expression that tells the database from a copy of it.
	Place string
	// HasSchema is a query that counts the tables named asyncgen_schema.
	HasSchema string
	// Lock makes the rest of a transaction the only one that migrates. It may be empty.
	Lock string
	// Migrations has the script of each version, from 1.
	Migrations []string
	// OneWriter says that write transactions cannot overlap.
	OneWriter bool
}

// Database is the mechanism that differs between databases. Only Begin may wait
// for connections that the application holds.
type Database interface {
	// Querier reads.
	Querier
	// Writer waits until a transaction of the engine's own can start.
	Writer(ctx context.Context) (Writer, error)
	// Renew extends leases, and returns the tokens that are still good. It waits for no other transaction.
	Renew(ctx context.Context, leases []Lease, by time.Duration) ([]int64, error)
	// Listen tells of other connections' messages, as far as it can, until ctx ends or it fails.
	Listen(ctx context.Context, tell func(Notice)) error
	// Begin opens a transaction for the application. ctx bounds only the wait for it.
	Begin(ctx context.Context) (*driver.Tx, error)
	// Join returns the querier of a transaction's handle, or nil if it is of another kind.
	Join(handle any) Querier
	Classify(err error) Fault
}

// Writer is one short transaction. It fails with [Busy] rather than wait long for a row.
type Writer interface {
	// Querier runs single statements that need no more than a last Apply to commit them.
	Querier
	// Apply carries out a step, in the order of its fields, and then commits if asked to.
	Apply(ctx context.Context, step Step, commit bool) (Result, error)
	// Close rolls back what is not committed.
	Close()
}

// Fault is the kind of a database's error.
type Fault int

// The kinds.
const (
	Refused Fault = iota // it changed nothing, and would fail again
	Busy                 // it changed nothing, and may work later
	Lost                 // a commit may have happened, and it may work later
)

// Step is the work of many callers.
type Step struct {
	// Delete and Release change only rows that still have their lease.
	Delete  []Lease
	Release []Lease
	// Set has no key twice.
	Set    []driver.Record
	Insert []Row
	Claims []Claim
}

// Result is what a [Step] did.
type Result struct {
	// Deleted has the tokens of the rows that were deleted, and Written the keys that were set.
	Deleted []int64
	Written []string
	// Claimed has the rows of each claim, as they were before it.
	Claimed [][]Row
}

// Lease is a hold on a row. No two have the same token.
type Lease struct{ Seq, Token int64 }

// Claim takes up to Limit due rows of a topic, earliest first, and gives each the token Salt plus its Seq.
type Claim struct {
	Topic string
	// From is a due time before which no row needs to be looked for. It lets a
	// database skip the index entries of deleted rows, and may be ignored.
	From  int64
	Limit int
	Salt  int64
	Lease time.Duration
}

// Notice says that a topic, or any if that is empty, has a message.
type Notice struct {
	Topic string
	// Due is the message's due time, and Wait how far off that is.
	Due  int64
	Wait time.Duration
}
