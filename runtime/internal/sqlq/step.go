package sqlq

import (
	"context"
	"strings"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// Writer is one short transaction. It fails with [Busy] rather than wait long for a row.
type Writer interface {
	// Querier runs statements, which a last Apply commits.
	Querier
	Mover
	// Look takes locks and reads, in the order of its fields. It waits for no lock.
	Look(ctx context.Context, look Look) (Looked, error)
	// Apply carries out a step, in the order of its fields, and then commits if asked to.
	Apply(ctx context.Context, step Step, commit bool) (Result, error)
	// Close rolls back what is not committed.
	Close()
}

// Look is [driver.Look], as statements.
type Look struct {
	Seqs   []int64
	Claims []Claim
	Keys   []string
	// Gates is read by [CollectGates], and each of Rows by [CollectRows].
	Gates Search
	Rows  []Search
	// Sequences each ask for at least a key's first rows that are not delayed.
	Sequences []driver.Head
}

// Looked is the answer to a [Look].
type Looked struct {
	// Now is no earlier than the time of any row's reading.
	Now     int64
	Keys    []string
	Gates   []driver.Gate
	Claimed [][]Row
	Rows    []Row
}

// Search is a query that is run for each of several lists of parameters, which are strings, int64s and bytes.
// Its results come in no order.
type Search struct {
	Query string
	Args  [][]any
}

// SearchFor returns a search whose one parameter takes each of some values.
func SearchFor[T string | int64 | []byte](query string, values []T) Search {
	return Search{query, each(values, func(value *T) []any { return []any{*value} })}
}

// Step is the work of many callers.
type Step struct {
	// Remove deletes the rows that still have their leases and that nobody else has locked, and
	// has [Remember] copy them.
	// Its columns seq and token name the leases. Checked says that the transaction has found all of them so.
	Remove  Bulk
	Checked bool
	// Update changes rows that the transaction has locked.
	Update Bulk
	// Set has no key twice.
	Set []driver.Record
	// Expire leaves out the records that another transaction has.
	Expire []driver.Expiry
	Insert []Bulk
	// Drop names the journals to delete, with [DropJournals].
	Drop   []string
	Claims []Claim
	// Add has records whose versions are added to those that are stored. It has no key twice.
	Add []driver.Record
	// Tell has what the other processes are to hear of, on a database that can tell them.
	Tell []driver.Notice
	// Read names rows whose metadata and payloads are read after the commit.
	Read []int64
}

// Leases returns those of the rows that are to be removed.
func (s *Step) Leases() []Lease {
	leases := make([]Lease, s.Remove.Len)
	for i := range leases {
		leases[i] = Lease{s.Remove.Columns[0].Ints[i], s.Remove.Columns[1].Ints[i]}
	}
	return leases
}

// Result is what a [Step] did.
type Result struct {
	// Removed has the tokens of the rows that were deleted, and Written the keys that were set.
	Removed []int64
	Written []string
	// Locked has the tokens of the rows that were not deleted, but may be later.
	Locked []int64
	// Claimed has the rows of each claim, as they were before it.
	Claimed [][]Row
	Read    []Content
}

// Content is the parts of a row that flow control does not read.
type Content struct {
	Seq      int64
	Metadata string
	Payload  []byte
}

// ContentColumns is what [CollectContents] reads.
const ContentColumns = `seq, metadata, {payload}`

// CollectContents returns a reader of [ContentColumns] that adds each row to a list.
func CollectContents(rows *[]Content) func(Scanner) error {
	var r Content
	return func(from Scanner) error {
		err := from.Scan(&r.Seq, &r.Metadata, &r.Payload)
		*rows = append(*rows, r)
		return err
	}
}

// Lease is a claim's right to a row. No two have the same token.
type Lease struct{ Seq, Token int64 }

// Claim is a [driver.Claim]. In a [Step] it gives each row the token Salt plus its number.
type Claim struct {
	driver.Claim
	Salt  int64
	Lease time.Duration
}

const (
	// Chosen is the condition on a claim's rows, less that of their places. [Claim.Args] has its parameters.
	Chosen = `topic = $1 AND state = $2 AND own + 1 <> $5 AND (length($6) = 0 OR {command is not in $6})`
	// Claimable is the rest of a query for the rows of a claim.
	Claimable = ` FROM {messages} {by due} WHERE ` + Chosen +
		` AND {after $3, $4} AND due <= {now} ORDER BY due, seq LIMIT $7`
)

// Args returns the parameters of [Claimable], and then more.
func (c Claim) Args(more ...any) []any {
	except := []byte{}
	if len(c.Except) > 0 {
		except = []byte("\n" + strings.Join(c.Except, "\n") + "\n")
	}
	return append([]any{
		c.Topic, int64(c.State), c.After.Due, c.After.Seq, int64(c.Owning), except, int64(c.Limit),
	}, more...)
}

// Mover changes rows that wait, within a transaction.
type Mover interface {
	// LockWaiting locks those of some rows that have no lease and no other transaction's lock, and returns them with
	// their metadata. It is given their Seq, State, Due and Token as they were read.
	// By its end, it has no lock on any row that has a lease.
	LockWaiting(ctx context.Context, rows []driver.Row) ([]Row, error)
	// Update is [Step.Update].
	Update(ctx context.Context, rows Bulk) error
	// InsertBulk is one of [Step.Insert], of other rows than messages.
	InsertBulk(ctx context.Context, rows Bulk) error
}

const (
	insertRecord = `INSERT INTO {records} (name, version, value, expires, owner) VALUES ($1, $2, $3, {now} + $4, $5) `
	// replaceRecord ends an insert into {records} that writes over any version.
	replaceRecord = ` ON CONFLICT (name) DO UPDATE
		SET version = excluded.version, value = excluded.value, expires = excluded.expires, owner = excluded.owner`
	// Overwrite ends an insert into {records} with the rule of [driver.Record].
	Overwrite = replaceRecord + `
		WHERE asyncgen_state.version < excluded.version OR asyncgen_state.expires <= {now}`
	// AddToRecord ends one that adds to the version. It leaves the time of expiry, which has an index.
	AddToRecord = ` ON CONFLICT (name) DO UPDATE SET version = asyncgen_state.version + excluded.version`
	// SetRecord writes one record by that rule. [RecordArgs] has its parameters.
	SetRecord = insertRecord + Overwrite
	// AddRecord adds to the version of one, with the same parameters.
	AddRecord = insertRecord + AddToRecord
)

// RecordArgs returns the parameters of a statement that writes one record.
func RecordArgs(r driver.Record) []any {
	return []any{r.Key, r.Version, orEmpty(r.Value), Micros(r.Keep), []byte(r.Owner)}
}
