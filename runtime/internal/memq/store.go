// Package memq is the store behind the memory backend and asynctest. One mutex guards the whole store.
package memq

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/scheduler"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// yieldAt is the backlog from which a sender lets workers run. One that never
// blocks would otherwise keep its processor until the queue is full.
const yieldAt = 64

// Store is a [driver.Store], and a Watermill publisher and subscriber.
type Store struct {
	// Test, if it is set before the store is used, has each command run, and hears of what is stored.
	Test Test

	id       string
	capacity int
	now      func() time.Time

	life       context.Context
	end        context.CancelCauseFunc
	goroutines sync.WaitGroup

	mu sync.Mutex
	// room is signalled when a full topic may have some.
	room *sync.Cond
	table
	history   history
	records   records
	journals  map[string]journal
	gates     map[string]driver.Gate
	tallies   map[string]map[string]int
	listeners map[string]*listener
	// awaited has a signal for the next change of each record, and for the end of each command, that somebody awaits.
	awaited map[subject]*watch
}

// Test is a test that steps through the commands.
type Test interface {
	driver.Stepper
	// Check may refuse a message, before its commit.
	Check(context.Context, driver.Envelope) error
	// Stored is told of each message and each successor, after its commit.
	Stored(driver.Envelope)
}

// New returns a store with room for capacity due messages on each topic, and
// as many delayed ones. Messages fall due by the clock now.
func New(capacity int, now func() time.Time) *Store {
	s := &Store{
		id:        wire.NewID(),
		capacity:  capacity,
		now:       now,
		table:     newTable(),
		history:   history{tickets: map[string]*ended{}, limited: map[string][]*ended{}},
		records:   records{byKey: map[string]record{}, locks: map[string]*transaction{}},
		journals:  map[string]journal{},
		gates:     map[string]driver.Gate{},
		tallies:   map[string]map[string]int{},
		listeners: map[string]*listener{},
		awaited:   map[subject]*watch{},
	}
	s.room = sync.NewCond(&s.mu)
	s.life, s.end = context.WithCancelCause(context.Background())
	return s
}

// ID implements [driver.Store].
func (s *Store) ID() string { return s.id }

// Driver implements [driver.Store].
func (s *Store) Driver() driver.Driver {
	return driver.Driver{
		Name: "memory", Location: s.id, Delays: true, Leases: true, Now: s.now, Stepper: s.Test,
		Depth: s.depth, Replies: replies{s}, Store: s,
	}
}

func (s *Store) micros() int64 { return s.now().UnixMicro() }

// Publish queues copies of msgs. While the topic is full it waits, until the message's context ends.
func (s *Store) Publish(topic string, msgs ...*message.Message) error {
	for _, msg := range msgs {
		e := driver.Envelope{Topic: topic, Message: msg}
		if due := wire.DueTime(msg.Metadata); !due.IsZero() && !wire.IsDead(topic) {
			e.Wait = due.Sub(s.now())
		}
		if err := s.Commit(driver.WithTx(msg.Context(), nil), driver.Write{Put: []driver.Envelope{e}}); err != nil {
			return err
		}
	}
	return nil
}

// Subscribe adds a consumer that competes with the topic's others.
func (s *Store) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	return scheduler.Subscribe(ctx, s, topic)
}

// Close ends every subscription. What is queued is lost.
func (s *Store) Close() error {
	s.mu.Lock()
	s.end(driver.ErrClosed)
	if s.timer != nil {
		s.timer.Stop()
	}
	s.room.Broadcast()
	s.mu.Unlock()
	s.goroutines.Wait()
	return nil
}

// awaitRoom waits while the envelope's topic is full. It lets go of the mutex meanwhile.
func (s *Store) awaitRoom(ctx context.Context, e *driver.Envelope) error {
	name, _ := driver.Locate(e.Topic)
	isFull := func() bool {
		t := s.topics[name]
		if e.Wait > 0 {
			return t != nil && t.delayed >= s.capacity
		}
		return t != nil && t.waiting >= s.capacity
	}
	if !isFull() || driver.IsUnbounded(ctx) {
		return nil
	}
	defer context.AfterFunc(ctx, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.room.Broadcast()
	})()
	for isFull() && s.life.Err() == nil {
		if ctx.Err() != nil {
			return fmt.Errorf("the queue is full, with %d messages: %w", s.capacity, ctx.Err())
		}
		s.room.Wait()
	}
	return context.Cause(s.life)
}

func (s *Store) depth(_ context.Context, topic string, _ int) (d driver.Depth, err error) {
	name, state := driver.Locate(topic)
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.micros()
	for r := range s.topics[name].all() {
		if state == driver.Ready && r.State.IsUnfinished() || state != driver.Ready && r.State == state {
			d.Add(&r.Row, now)
		}
		d.HasCancelled = d.HasCancelled || r.State == driver.Cancelled && r.Due <= now
	}
	return d, context.Cause(s.life)
}

// Contents names all that the store holds and that has not expired, for a test of leaks.
func (s *Store) Contents() (all []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.now()
	s.sweepHistory(now.UnixMicro())
	for _, r := range s.rows {
		all = append(all, fmt.Sprintf("row %s %s in the state %d of %s", r.Command, r.ID, r.State, r.Topic))
	}
	for key, g := range s.gates {
		if g.Expires > now.UnixMicro() {
			all = append(all, "gate "+key)
		}
	}
	for key, r := range s.records.byKey {
		if r.expires.After(now) {
			all = append(all, "record "+key)
		}
	}
	for _, e := range s.history.all {
		if !e.isGone(now.UnixMicro()) {
			all = append(all, "history "+e.id)
		}
	}
	for name := range s.journals {
		all = append(all, "journal "+name)
	}
	for name := range s.tallies {
		all = append(all, "tally "+name)
	}
	slices.Sort(all)
	return all
}

// Dump returns all bytes that the store holds of commands and records, for a test that searches them.
func (s *Store) Dump() []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	var dump []byte
	for _, r := range s.rows {
		dump = fmt.Appendf(dump, "row %s %s %s\n", r.ID, r.metadata, r.payload)
	}
	for _, e := range s.history.all {
		if e.details != nil {
			dump = fmt.Appendf(dump, "history %s %s %s %s %s\n", e.id, e.row.metadata, e.row.payload, e.result, e.error)
		}
	}
	for name, j := range s.journals {
		for _, e := range j {
			dump = fmt.Appendf(dump, "step %s %s %s %s\n", name, e.Head, e.Body, e.Indexes)
		}
	}
	for key, r := range s.records.byKey {
		dump = fmt.Appendf(dump, "record %s %s\n", key, r.Value)
	}
	return dump
}
