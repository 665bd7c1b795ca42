package asynctest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/memq"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// backend records what is published, and delivers only when stepped.
type backend struct {
	*memq.Store
	name string
	bus  *async.Bus
	clock
	// database is nil unless the test has one.
	database *database
	// tries counts those that have begun.
	tries atomic.Int64
	// lastTried is the name of the last command that has begun one.
	lastTried atomic.Pointer[string]
	snoozes   snoozes

	startOnce sync.Once
	startErr  error
	mu        sync.Mutex
	consumers map[string]driver.Stepped
	chores    []driver.Chore
	sent      []record
	dead      []error
}

type record struct {
	topic string
	msg   *message.Message
	key   string
}

func newBackend(name string) *backend {
	b := &backend{name: name, consumers: map[string]driver.Stepped{}}
	b.lastTried.Store(new("no command"))
	b.Store = memq.New(math.MaxInt, b.now)
	b.Test = b
	return b
}

func (b *backend) AsyncDriver() driver.Driver {
	if b.database != nil {
		return b.database.Driver()
	}
	return b.Driver()
}

func (b *backend) AddChore(chore driver.Chore) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.chores = append(b.chores, chore)
}

func (b *backend) Consume(topic string, by driver.Stepped) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if by == nil {
		delete(b.consumers, topic)
	} else {
		b.consumers[topic] = by
	}
}

func (b *backend) start(ctx context.Context) error {
	b.startOnce.Do(func() {
		if len(b.subscribed()) == 0 {
			b.startErr = b.bus.Start(context.WithoutCancel(ctx))
		}
	})
	return b.startErr
}

func (b *backend) subscribed() map[string]driver.Stepped {
	b.mu.Lock()
	defer b.mu.Unlock()
	return maps.Clone(b.consumers)
}

func (b *backend) sends() []record {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.sent)
}

// isCall reports a new command whose caller waits, and so cannot call Drain.
func isCall(e driver.Envelope) bool {
	return e.Message.Metadata[wire.ReplyTo] != "" && !e.Successor && !wire.IsDead(e.Topic)
}

// Check refuses a call that nothing would answer.
func (b *backend) Check(ctx context.Context, e driver.Envelope) error {
	if !isCall(e) {
		return nil
	}
	if err := b.start(ctx); err != nil {
		return err
	}
	if consumer := b.subscribed()[e.Topic]; consumer == nil || consumer.IsPaused() {
		return fmt.Errorf("asynctest: nothing is registered on the queue %s to answer it, or that is paused", e.Topic)
	}
	return nil
}

// Stored records a message, and runs a call at once.
func (b *backend) Stored(e driver.Envelope) {
	msg := e.Message.Copy()
	if e.Keys.Debounced {
		wire.SetTime(msg.Metadata, wire.Due, wire.Time(msg.Metadata, wire.Sent).Add(e.Wait))
	}
	b.record(e.Topic, msg, e.DedupeKey)
	if isCall(e) {
		go b.runCall(e.Message.UUID)
	}
}

func (b *backend) record(topic string, msg *message.Message, key string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch md := msg.Metadata; {
	case wire.IsDead(topic):
		b.dead = append(b.dead, fmt.Errorf("asynctest: %s is a dead letter: %s", md[wire.Command], md[wire.DeadError]))
	case md[wire.Attempt] == "" && md[wire.Command] != "" && !strings.HasSuffix(md[wire.Command], wire.OutcomeSuffix):
		b.sent = append(b.sent, record{wire.WorkTopic(topic), msg, key})
	}
}

// deaths reports the dead letters since the last call.
func (b *backend) deaths() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	err := errors.Join(b.dead...)
	b.dead = nil
	return err
}

func (b *backend) hasAny(topic string) bool {
	n, _ := b.Count(context.Background(), driver.Filter{Topic: topic, UpTo: 1})
	return n > 0
}

// leftovers reports those, and the bus's own queues that nothing consumes.
func (b *backend) leftovers() error {
	errs := []error{b.deaths()}
	seen, consumers := map[string]bool{}, b.subscribed()
	for _, r := range b.sends() {
		name := r.msg.Metadata[wire.Command]
		if wire.IsTopicOf(b.name, r.topic) && !seen[name] && consumers[r.topic] == nil && b.hasAny(r.topic) {
			seen[name] = true
			errs = append(errs, fmt.Errorf("asynctest: %s was sent, but nothing is registered on the queue %s",
				name, r.topic))
		}
	}
	return errors.Join(errs...)
}
