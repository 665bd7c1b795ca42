// Package asynctest lets a test see the commands that its code sent, and run
// them to completion, with no broker and no sleep.
package asynctest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/internal/codec"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// maxSteps ends a Drain of commands that keep sending each other.
const maxSteps = 200_000

// Queue is a bus whose commands wait until the test drains them.
type Queue struct {
	// Bus takes the test's producers and implementations. Drain starts it, and the test's end closes it.
	Bus *async.Bus

	t       testing.TB
	backend *backend
}

// New returns an empty queue. cfg.Queue defaults to "test", the log goes to the
// test's output, and rates are off, also those of marks. It is its own store, as the memory
// backend is. Timers tick only through [async.Bus.FireTimer].
func New(t testing.TB, cfg async.Config) *Queue {
	t.Helper()
	if cfg.Queue == "" {
		cfg.Queue = "test"
	}
	if cfg.Store != nil {
		t.Fatal("asynctest: the queue is its own store, so Config.Store must be nil; to test with a database, use it as the backend")
	}
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	}
	cfg.Queues = maps.Clone(cfg.Queues)
	for name, settings := range cfg.Queues {
		cfg.Queues[name] = async.QueueConfig{Workers: settings.Workers}
	}
	b := newBackend(cfg.Queue)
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
	return &Queue{Bus: bus, t: t, backend: b}
}

// Message is one command that was sent.
type Message[C any] struct {
	// Command has the arguments, as a worker would decode them.
	Command C
	// ID is the tracking number.
	ID string
	// Queue is the full name of the queue that it went to.
	Queue string
	// Delay and Due are zero unless it was sent with [async.After] or [async.At].
	Delay time.Duration
	Due   time.Time
	// Dedupe is the key given to [async.Dedupe]. A repeat is not listed.
	Dedupe string
	// ContextValues has the values of [async.Config.ContextValues] that went with it.
	ContextValues map[string]string
}

// Sent lists each command of type C that was sent, in order, whether or not it
// has run. Retries and replays are not sends.
func Sent[C async.Command[R], R any](q *Queue) []Message[C] {
	q.t.Helper()
	var zero C
	spec := zero.AsyncSpec()
	var sent []Message[C]
	for _, record := range q.backend.sends() {
		head, _ := wire.Read(record.msg.Metadata)
		if head.Command != spec.Name {
			continue
		}
		m := Message[C]{ID: record.msg.UUID, Queue: record.topic, Due: head.Due, Dedupe: record.key, ContextValues: map[string]string{}}
		if err := codec.Decode(codec.OrJSON(spec.Codec), record.msg.Payload, &m.Command, spec.Lenient); err != nil {
			q.t.Fatalf("asynctest: %s: %v", spec.Name, err)
		}
		if !head.Due.IsZero() {
			m.Delay = head.Due.Sub(head.Sent)
		}
		for key, value := range record.msg.Metadata {
			if name, ok := strings.CutPrefix(key, wire.ValuePrefix); ok {
				m.ContextValues[name] = value
			}
		}
		sent = append(sent, m)
	}
	return sent
}

// Drain runs the queued commands, and those that they send, one at a time
// until none is left. The bus's clock jumps over delays and backoffs. Commands
// sent through [async.Bus.To] stay queued.
//
// The error names each command that became a dead letter, or that nothing is
// registered for. A call that waits for its result needs no Drain: it runs at once,
// or under flow control after the commands that are ahead of it there.
func (q *Queue) Drain(ctx context.Context) error {
	if err := q.backend.start(ctx); err != nil {
		return err
	}
	for steps := 0; q.backend.step(ctx); steps++ {
		if err := ctx.Err(); err != nil {
			return fmt.Errorf("asynctest: drain: %w", err)
		}
		if steps == maxSteps {
			return fmt.Errorf("asynctest: commands are still being queued after %d tries", maxSteps)
		}
	}
	return q.backend.leftovers()
}
