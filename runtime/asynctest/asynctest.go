// Package asynctest lets a test see the commands that its code sent, and run
// them to completion, with no broker and no sleep.
//
// [New] makes a [Queue], whose Bus takes the test's producers and implementations. [Sent]
// lists what was sent. [Queue.Drain] runs everything, [Queue.Step] one try, and
// [Queue.Advance] what falls due in a stretch of time, by the clock of [Queue.Now].
package asynctest

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/internal/codec"
	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/encryption"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Queue is a bus whose commands wait until the test runs them.
type Queue struct {
	// Bus takes the test's producers and implementations.
	// The first Drain, Advance or Step starts it, and the test's end closes it.
	Bus *async.Bus

	t       testing.TB
	box     *encryption.Box
	backend *backend
}

// New returns an empty queue. cfg.Queue defaults to "test", the log goes to the
// test's output, and the rates of cfg.Queues are off. It is its own store, as the memory
// backend is. Timers tick only through [Queue.Advance] and [async.Bus.FireTimer].
//
// With a SQLite, PostgreSQL or MySQL backend as cfg.Store, sends join that database's transactions, so a rollback
// drops them, and tx methods run in one. The commands themselves stay in memory.
func New(t testing.TB, cfg async.Config) *Queue {
	t.Helper()
	if cfg.Queue == "" {
		cfg.Queue = "test"
	}
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	}
	cfg.Queues = maps.Clone(cfg.Queues)
	for name, settings := range cfg.Queues {
		cfg.Queues[name] = async.QueueConfig{Workers: settings.Workers}
	}
	b := newBackend(cfg.Queue)
	if !command.IsNil(cfg.Store) {
		b.database, cfg.Store = &database{Store: b.Store, real: cfg.Store.AsyncStore()}, nil
	}
	cfg.Middleware = slices.Insert(slices.Clone(cfg.Middleware), 0, func(next message.HandlerFunc) message.HandlerFunc {
		return func(msg *message.Message) ([]*message.Message, error) {
			b.tries.Add(1)
			b.lastTried.Store(new(msg.Metadata[wire.Command]))
			b.snoozes.note(msg)
			return next(msg)
		}
	})
	bus, err := async.New(b, cfg)
	if err != nil {
		t.Fatalf("asynctest: %v", err)
	}
	b.bus = bus
	t.Cleanup(func() {
		if err := errors.Join(bus.Close(), b.Close()); err != nil {
			t.Errorf("asynctest: %v", err)
		}
	})
	return &Queue{Bus: bus, t: t, box: &encryption.Box{Cipher: cfg.Cipher}, backend: b}
}

// Message is one command that was sent.
type Message[C any] struct {
	// Command has the arguments, as a worker would decode them.
	Command C
	// ID is the tracking number.
	ID string
	// Service is the [async.Config.Queue] of the service that the command went to, which [async.Bus.To] can choose.
	// Queue is [async.MainQueue], or the name in the command's queue= option.
	Service, Queue string
	// Delay and Due are zero unless the command was sent with [async.After] or [async.At].
	Delay time.Duration
	Due   time.Time
	// Dedupe is the key given to [async.Dedupe]. A repeat is not listed.
	Dedupe string
	// Batch is the ID of the batch that the command is a member of, or empty.
	Batch string
	// ContextValues has the values of [async.Config.ContextValues] that were sent with the command.
	ContextValues map[string]string
}

// Sent lists each command of type C that was sent, in order, whether or not it
// has run. Retries and replays are not sends.
func Sent[C async.Command[R], R any](q *Queue) []Message[C] {
	q.t.Helper()
	var zero C
	spec := zero.AsyncSpec()
	if err := q.backend.database.catchUp(context.Background()); err != nil {
		q.t.Fatalf("asynctest: %v", err)
	}
	var sent []Message[C]
	for _, record := range q.backend.sends() {
		head, _ := wire.Read(record.msg.Metadata)
		if head.Command != spec.Name {
			continue
		}
		service := wire.BaseOf(record.topic, spec.Queue)
		m := Message[C]{
			ID:            record.msg.UUID,
			Service:       service,
			Queue:         wire.QueueOf(service, record.topic),
			Due:           head.Due,
			Dedupe:        record.key,
			Batch:         head.Batch,
			ContextValues: wire.Values(record.msg.Metadata),
		}
		payload, err := q.box.Payload(record.msg)
		if err != nil {
			q.t.Fatalf("asynctest: %s: %v", spec.Name, err)
		}
		if err := codec.Decode(codec.OrJSON(spec.Codec), payload, &m.Command, spec.Lenient); err != nil {
			q.t.Fatalf("asynctest: %s: %v", spec.Name, err)
		}
		if !head.Due.IsZero() {
			m.Delay = head.Due.Sub(head.Sent)
		}
		sent = append(sent, m)
	}
	return sent
}

// Drain runs the queued commands, and those that they send, one at a time
// until none is left. The bus's clock jumps over delays and backoffs. Commands
// sent through [async.Bus.To] stay queued.
//
// A workflow runs again from the top after each step, and is a dead letter unless it takes the same way. The clock
// jumps over its sleeps, and to the timeout of an Await that has no signal. To send that later, use Advance.
//
// The error names each command that became a dead letter, or that nothing is
// registered for. Drain gives up at one that has snoozed 10,000 times. A call that waits for its result needs no Drain:
// it runs at once, or under flow control after the commands that are ahead of it there.
func (q *Queue) Drain(ctx context.Context) error {
	if err := q.backend.run(ctx, time.Time{}, never); err != nil {
		return err
	}
	return q.backend.leftovers()
}

func never() bool { return false }

// Now returns the time by the bus's clock.
// From the first call of Now, Advance or Step, that clock moves only when the queue moves it.
func (q *Queue) Now() time.Time { return q.backend.stop() }

// Advance moves the bus's clock on by d. On the way it runs the commands, retries and ticks that fall due, each at its
// time, and nothing else. Its error names what that of [Queue.Drain] would.
func (q *Queue) Advance(ctx context.Context, d time.Duration) error {
	if d < 0 {
		return errors.New("asynctest: the clock cannot go back")
	}
	limit := q.Now().Add(d)
	if err := q.backend.run(ctx, limit, never); err != nil {
		return err
	}
	q.backend.advance(limit)
	return q.backend.leftovers()
}

// Step runs one try of the command that [Queue.Drain] would run next, and reports false if there is none. Its error
// names what that of Drain would.
func (q *Queue) Step(ctx context.Context) (ran bool, err error) {
	q.backend.stop()
	before := q.backend.tries.Load()
	err = q.backend.run(ctx, time.Time{}, func() bool {
		ran = q.backend.tries.Load() > before
		return ran
	})
	if err != nil || ran {
		return ran, errors.Join(err, q.backend.deaths())
	}
	return false, q.backend.leftovers()
}
