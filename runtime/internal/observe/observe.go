// Package observe has the interfaces through which the admin page and telemetry see into a bus, so that the bus imports
// neither of them.
package observe

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

var (
	// ErrUnknownName matches the error for a command, service, timer or queue that does not exist.
	ErrUnknownName = errors.New("unknown name")
	// ErrBadQuery matches the error for a query, or for the numbers of a limit, that can never be accepted.
	ErrBadQuery = errors.New("bad query")
)

// ErrLacking matches the error for something that needs a store, or another backend.
var ErrLacking = errors.New("this bus cannot do that")

type lackingError struct{ error }

func (lackingError) Is(target error) bool { return target == ErrLacking }

// Lacking has err match [ErrLacking].
func Lacking(err error) error { return lackingError{err} }

type invalidError struct{ error }

func (invalidError) Is(target error) bool { return target == ErrBadQuery }
func (e invalidError) Unwrap() error      { return e.error }

// Invalid has err match [ErrBadQuery].
func Invalid(err error) error { return invalidError{err} }

// Query asks for some of the backlog, the dead letters or the history, as async.HistoryQuery describes.
type Query struct {
	report.Filter
	Since, Until time.Time
	Cursor       string
	Limit        int
	// Within, unless it is zero, ends a search after so many commands of one place, so that it takes little time.
	Within int
	// AnyCommand lets a Key with no Index be that of any command.
	AnyCommand bool
}

// DeadLetters is those of a service. Each change returns how many it has made, also with an error.
type DeadLetters interface {
	Count(ctx context.Context, f report.Filter) (int, error)
	List(ctx context.Context, q Query) (DeadPage, error)
	// Get returns nil if there is none.
	Get(ctx context.Context, id string) (*DeadLetter, error)
	Replay(ctx context.Context, f report.Filter) (int, error)
	Delete(ctx context.Context, f report.Filter) (int, error)
}

// DeadLetter is one, and the topic that it came from.
type DeadLetter struct {
	Topic   string
	Message *message.Message
	// Payload is the message's, decrypted. It is nil with Encrypted, which says that this process cannot do that.
	Payload   []byte
	Encrypted bool
}

// DeadPage is as async.DeadPage describes it.
type DeadPage struct {
	Letters        []DeadLetter
	Previous, Next string
	Partial        bool
}

// Summary is what a bus knows without asking a server.
type Summary struct {
	Service          string
	Scopes           report.Scopes
	Commands, Queues []string
	// Indexes names those of all commands. HasSignals says that a command is a signal.
	Indexes    []string
	HasSignals bool
	// Stored says that there is a store.
	Stored bool
}

// Inspector reads a bus's state. A figure that cannot be had is left unknown.
type Inspector interface {
	Summary() Summary
	Overview(ctx context.Context) report.Overview
	Queues(ctx context.Context) ([]report.Queue, *report.Outbox, error)
	// Track tells what the store knows of any command.
	Track(ctx context.Context, id string) (report.Story, error)
	// Modes has the mode of each command that a switch's name stands for.
	Modes(name string) map[string]string
	// These need a store.
	// Relate adds a command's children, and a workflow's steps and signals.
	Relate(ctx context.Context, story *report.Story) error
	// Search finds the commands that have a text as the value of an index, or if wanted as a key.
	Search(ctx context.Context, text, cursor string, withKeys bool) (report.SearchPage, error)
	Signals(ctx context.Context) (report.Commands, error)
	Processes(ctx context.Context) (report.Workers, error)
	// MarkUnserved gives a problem to each of some schedules whose ticks cannot run.
	MarkUnserved(ctx context.Context, schedules []report.Schedule) error
	History(ctx context.Context, q Query) (report.HistoryPage, error)
	// CountErasable returns how many commands an erasure would reach. It takes exact as CountBacklog does.
	CountErasable(ctx context.Context, index, key string, exact bool) (report.Count, error)
	Backlog(ctx context.Context, f report.Filter, cursor string, limit int) (report.BacklogPage, error)
	// CountBacklog counts the commands that a change would select, and the callbacks that match and would stay.
	// Unless it is to be exact, it stops after a short time.
	CountBacklog(ctx context.Context, f report.Filter, exact bool) (selected report.Count, callbacks int, err error)
	Gates(ctx context.Context) (report.Gates, error)
	Batches(ctx context.Context, id, cursor string) (report.BatchPage, error)
	// Activity needs a durable one.
	Activity(ctx context.Context, day bool, command string) (report.Period, error)
	Causes(ctx context.Context) (report.Causes, error)
	DeadLetters(ctx context.Context) DeadLetters
	// Ready reports why the bus cannot do its work now.
	Ready(ctx context.Context) error
	Logger() *slog.Logger
}

// Console is an [Inspector], with the changes of which the admin page needs to know more than a bus's methods tell.
type Console interface {
	Inspector
	// RunNow makes commands due. It counts those that were not, and returns the tracking numbers of some of them.
	RunNow(ctx context.Context, f report.Filter) (n int, some []string, err error)
	// IsRepeat reports whether any process has been given the same text in the last minute.
	IsRepeat(ctx context.Context, text string) (bool, error)
	// FireAll returns the error of each timer and schedule, which is nil if that has sent its tick.
	FireAll(ctx context.Context) (map[string]error, error)
}

// Observer is told what a bus does.
type Observer interface {
	// Attach is called by async.New, and detach by Close.
	Attach(bus Inspector) (detach func(), err error)
	// Begin returns the context for a step, and the function that ends it.
	Begin(ctx context.Context, step Step) (context.Context, func(End))
	// Finished is told of a command's final state. reason is set for a dead letter.
	Finished(ctx context.Context, about Subject, state, reason string)
}

// Client is a bus, and the server that it talks to.
type Client struct {
	ID string
	// System is the kind of the backend's server. Address is a host with any port, or empty.
	System, Address string
}

// Subject says what a step is about. It holds nothing that a foreign message has chosen, so it may label a metric.
type Subject struct {
	Client *Client
	Topic  string
	// Command is empty for a name that is not registered.
	Command string
	Inline  bool
}

// Kind is a part of a command's way.
type Kind int

// The kinds of step.
const (
	// Send is a call, up to when the backend or the outbox has it. The observer may add to its metadata.
	Send Kind = iota
	// Call is like Send, and lasts until the reply.
	Call
	// Relay is the move from the outbox to the backend.
	Relay
	// Try is one run of the method.
	Try
	// Reply is the sending of an answer.
	Reply
)

// Step is one timed part of a command's way.
type Step struct {
	Kind Kind
	Subject
	Message *message.Message
	// Attempt and Waited, the time since the command fell due, are set for a [Try]. Waited is negative if unknown.
	Attempt int
	Waited  time.Duration
	// Resumed says that the try goes on with a workflow that was put aside.
	Resumed bool
}

// End is how a step ended.
type End struct {
	Err error
	// Rejected says that Err is a listed error, which is no failure.
	Rejected bool
	// Snoozed says that the method has asked for a later try, which is none either. Err is then nil.
	Snoozed bool
	// PutAside says that a workflow will go on later.
	PutAside bool
	// Void says that another process has sent the tick in this one's place.
	Void bool
}

// TrailOf returns that of a message. isEncrypted says that its arguments cannot be shown.
func TrailOf(md message.Metadata, isEncrypted bool) report.Trail {
	trail := report.Trail{Parent: md[wire.Parent], Indexes: wire.IndexesIn(md), Encrypted: isEncrypted}
	trail.Replays = wire.Count(md, wire.Replays)
	for _, try := range wire.FailuresIn(md) {
		trail.Failures = append(trail.Failures, report.Failure(try))
	}
	return trail
}
