// Package driver is what the bus may ask of a backend beyond Watermill's
// Publisher and Subscriber. A driver is mechanism; all policy is in the bus.
//
// Every driver's Publish returns by the end of the message's context, and its
// Subscribe honours [SubscribeOptions].
package driver

import (
	"context"
	"errors"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
)

// Provider is implemented by each of our backends.
type Provider interface {
	message.Publisher
	message.Subscriber
	AsyncDriver() Driver
}

// Driver declares a backend's features. The zero value declares none.
type Driver struct {
	// Name is the kind of backend, as the admin page calls it.
	// System is that of the server, if it has a more exact one.
	Name, System string
	// Address is the server's host, with any port, if it is known.
	Address string
	// Unfit, if set, is why the backend would lose commands. The bus refuses it.
	Unfit error
	// Warnings tell of settings under which commands may be lost. The bus logs them.
	Warnings []string
	// Location, if set, is the same for all backends that were opened on one database.
	Location string
	// Durable says that accepted messages outlive the process, and that one
	// whose consumer vanished comes again marked wire.Redelivered.
	Durable bool
	// Delays says that Publish keeps a message from consumers for some or all
	// of the time until wire.Due.
	Delays bool
	// Leases says that an unsettled delivery's context ends when the backend has taken it
	// back, or before it can do so unnoticed. The bus then cancels the method.
	Leases bool
	// Pipelines says that Publish calls [HandedOver], and keeps the order of those calls unless a connection fails.
	Pipelines bool
	// NackLooksLikeCrash says that a nacked message comes again marked wire.Redelivered.
	NackLooksLikeCrash bool
	// Now replaces the clock by which messages fall due.
	Now func() time.Time
	// Stepper is set where a test moves that clock, and has each command run.
	Stepper Stepper
	// NoFlow, if set, is why a store cannot keep the promises of flow control.
	NoFlow error
	// Refusing reports why nothing can be published now, as far as is known without asking.
	Refusing func() error
	// Check finds out why a topic cannot be published to or consumed now. A backend that is only busy passes.
	Check func(ctx context.Context, topic string) error

	// MaxTransactions is how many a store can have open at once, or 0 for any number.
	MaxTransactions int

	// Depth counts a topic's messages. It may stop counting at limit.
	Depth func(ctx context.Context, topic string, limit int) (Depth, error)

	// DeadLetters is set for a broker that can be browsed.
	DeadLetters DeadLetters
	Replies     Replies
	// Store is set for a backend whose topics are the messages of a store.
	Store Store
}

// Stepper is a test that does, one step at a time, what a bus would otherwise do in the background.
type Stepper interface {
	// Consume is given the consumer of a topic, or nil when that is no longer consumed.
	Consume(topic string, by Stepped)
	AddChore(Chore)
	// StepFlow runs a command that has keys. If none is due, it moves the clock to the next, or to until if that is
	// sooner and not zero. It reports false if it could do neither.
	// A nested call that waits for its turn calls it, since the test is waiting for that call.
	StepFlow(ctx context.Context, until time.Time) bool
}

// Stepped is the consumer of a topic, in such a test.
type Stepped interface {
	// Step runs a row, and waits until that is settled. It reports false if nothing has changed.
	Step(ctx context.Context, row Row) bool
	IsPaused() bool
}

// Chore is work of a bus's own that a test has it do.
type Chore struct {
	// Do does what is due, and returns when more will be, or zero.
	Do func(context.Context) (next time.Time, err error)
	// Ticks says that the clock may jump for it only on the way to a time that the test has given.
	Ticks bool
}

// Depth is the number of a topic's messages in each state.
type Depth struct {
	Waiting, Delayed int
	// Running is -1 where the backend cannot tell.
	Running int
	// Oldest is how long the first of those that wait has been due. Only a store tells.
	Oldest time.Duration
	// Cut says that counting stopped at the limit. The waiting messages are counted first.
	Cut bool
	// MoreDelayed says that there may be delayed messages which the backend cannot see.
	MoreDelayed bool
	// Of those that a store has waiting, so many wait for a sequence, a limit, a rate, or both of the last two.
	// Holding counts those that their sequences wait for.
	Order, Limit, Rate, LimitAndRate, Holding int
	// Of those that it has waiting and not blocked, Keyed counts those that [Keys.MayBeHeld], and Free the others.
	Free, Keyed int
	// Consumers counts the processes that consume the topic. It is nil where the backend cannot tell.
	Consumers *int
	// HasCancelled says that a cancelled row of the topic waits for a worker to end it. No other figure has those.
	HasCancelled bool
}

// Add counts a row of a store, at the time now.
func (d *Depth) Add(r *Row, now int64) {
	if r.Turn == Holds {
		d.Holding++
	}
	switch {
	case r.Running:
		d.Running++
		return
	case r.Due > now && r.State != Blocked:
		d.Delayed++
		return
	}
	d.Waiting++
	d.Oldest = max(d.Oldest, time.Duration(now-r.Due)*time.Microsecond)
	switch {
	case r.State != Blocked && r.MayBeHeld():
		d.Keyed++
	case r.State != Blocked:
		d.Free++
	case r.Line == r.Order:
		d.Order++
	case r.Limit != "" && r.Rate != "":
		d.LimitAndRate++
	case r.Limit != "":
		d.Limit++
	default:
		d.Rate++
	}
}

// Replies carries answers to calls that wait.
type Replies interface {
	// Listen opens address. The channel closes when ctx ends or the address is
	// lost, and nothing of the address remains. Its messages need no ack.
	Listen(ctx context.Context, address string) (<-chan *message.Message, error)
	// Reply delivers msg. If nobody listens at address, it drops msg by its wire.Deadline.
	Reply(ctx context.Context, address string, msg *message.Message) error
}

// ErrClosed is the cause of a failure on a backend that was closed.
var ErrClosed = errors.New("the backend is closed")

type notSentError struct{ error }

func (e notSentError) Unwrap() error { return e.error }

// NotSent marks a Publish error after which the message is certainly not
// queued. Any other error leaves the outcome unknown.
func NotSent(err error) error { return notSentError{err} }

// IsNotSent reports whether err was marked by [NotSent].
func IsNotSent(err error) bool {
	return errors.As(err, &notSentError{})
}

// ErrTooLarge is what [TooLarge] makes an error match, and what a Watermill publisher wraps to say the same.
var ErrTooLarge = errors.New("the message is too large")

type tooLargeError struct{ error }

func (e tooLargeError) Unwrap() error { return e.error }

func (tooLargeError) Is(target error) bool { return target == ErrTooLarge }

// TooLarge marks the error for a message that the backend will never take, though it would take a smaller one.
func TooLarge(err error) error { return tooLargeError{err} }

// IsTooLarge reports whether err matches [ErrTooLarge].
func IsTooLarge(err error) bool { return errors.Is(err, ErrTooLarge) }

type handOverKey struct{}

// OnHandOver returns the context of a message whose publisher is to call fn, once no later message can pass it.
func OnHandOver(ctx context.Context, fn func()) context.Context {
	return context.WithValue(ctx, handOverKey{}, fn)
}

// HandedOver calls any function that [OnHandOver] was given.
func HandedOver(ctx context.Context) {
	if fn, ok := ctx.Value(handOverKey{}).(func()); ok {
		fn()
	}
}

type unboundedKey struct{}

// Unbounded marks the context of a worker. What it publishes passes a full
// queue's bound, since only workers can make room.
func Unbounded(ctx context.Context) context.Context {
	return context.WithValue(ctx, unboundedKey{}, true)
}

// IsUnbounded reports whether ctx was marked by [Unbounded].
func IsUnbounded(ctx context.Context) bool { return ctx.Value(unboundedKey{}) != nil }
