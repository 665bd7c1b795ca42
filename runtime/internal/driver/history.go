package driver

import (
	"context"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// History has the commands that have ended. It joins no transaction.
type History interface {
	// Ticket returns the latest command with an ID whose ticket has not expired, or nil.
	Ticket(ctx context.Context, id string) (*Ended, error)
	// ListEnded returns the first limit matches that come before a place, the latest first.
	// With forward it returns those after the place, the earliest first.
	ListEnded(ctx context.Context, f HistoryFilter, from Place, forward bool, limit int) ([]Ended, error)
	// Horizon returns the time back to which a search from a place reads about n entries, whatever its key.
	// It returns 0 if a search to the end is as quick.
	Horizon(ctx context.Context, f HistoryFilter, from Place, n int) (int64, error)
	CountEnded(ctx context.Context, f HistoryFilter) (int, error)
	// EraseEnded deletes, in small steps, all of a service's history that has an entry of an index.
	EraseEnded(ctx context.Context, service, index string) error

	// AwaitEnd returns within about a second once no unfinished command has an ID, and perhaps before.
	// It waits out a store that is down.
	AwaitEnd(ctx context.Context, id string) error
	// Tally returns the counts of a tally by kind, as they were at one instant.
	Tally(ctx context.Context, name string) (map[string]int, error)
	// DropTally forgets a tally.
	DropTally(ctx context.Context, name string) error
}

// Ending is how a command has ended. The history takes the rest from its row.
type Ending struct {
	Service, ID, State string
	Attempts           int
	// Result and Error are as the package outcomes writes them, or empty.
	Result, Error []byte
	// Metadata is the command's, which has its parent and its indexes. Amended says that it is no longer the row's.
	Metadata message.Metadata
	Amended  bool
	// Keep is how long the history has it, and Ticket for how much of that time its ticket can read it.
	Keep, Ticket time.Duration
	// Limit, unless it is zero, is about how many of the latest such commands a service keeps.
	Limit int
}

// Ended is a command in the history. Its times are as those of a [Row].
type Ended struct {
	// Place has the time of its end as Due, and a number over zero that no other entry has.
	Place
	Service, Topic, Batch, State string
	Attempts                     int
	Result, Error                []byte
	Message                      *message.Message
	Sent, Started                int64
	// Journal names that of a workflow. It may be empty if there are no steps.
	Journal string
}

// HistoryFilter selects commands of a service's history. Each other field selects all if it is empty.
type HistoryFilter struct {
	Service                  string
	ID, Batch, Parent, State string
	Topics, Commands         []string
	// Key and Index are as in a [Match].
	Key, Index string
	// Since and Until bound the time of the end. Until itself is left out.
	Since, Until int64
	NoCallbacks  bool
	// UpTo, unless it is zero, is where a count may stop.
	UpTo int
}

// Kind is what the commands have in common that a database keeps in one list, in the order of their ends.
type Kind struct{ Service, Topic, Command, State string }

// HasKind reports whether f may select commands of a kind.
func (f *HistoryFilter) HasKind(k Kind) bool {
	return k.Service == f.Service && (f.State == "" || f.State == k.State) &&
		(f.Topics == nil || slices.Contains(f.Topics, k.Topic)) &&
		(f.Commands == nil || slices.Contains(f.Commands, k.Command)) && (!f.NoCallbacks || !wire.IsCallback(k.Command))
}

// HasTime reports whether f may select a command that has ended at a time.
func (f *HistoryFilter) HasTime(ended int64) bool { return isBetween(ended, f.Since, f.Until) }
