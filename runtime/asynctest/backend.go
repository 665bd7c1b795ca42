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
	*memq.Queue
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
	// delivering is held for reading by each delivery, so that no channel closes under one.
	delivering sync.RWMutex

	mu        sync.Mutex
	consumers map[string]chan *message.Message
	// steps has each queue's flow control.
	steps  map[string]driver.Step
	chores []driver.Chore
	sent   []record
	dead   []error
}

type record struct {
	topic string
	msg   *message.Message
	key   string
}

func newBackend(name string) *backend {
	b := &backend{name: name, consumers: map[string]chan *message.Message{}, steps: map[string]driver.Step{}}
	b.lastTried.Store(new("no command"))
	b.Queue = memq.New(math.MaxInt, b.now)
	b.Store().Enqueue, b.Store().Updated = b.enqueue, func(e driver.Envelope) { b.record(e.Topic, e.Message, "") }
	return b
}

func (b *backend) AsyncDriver() driver.Driver {
	d := b.Driver()
	if b.database != nil {
		d = b.database.Driver()
	}
	d.Chores = func(chore driver.Chore) {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.chores = append(b.chores, chore)
	}
	d.Stepped, d.Advance, d.Steps = true, b.advance, func(topic string, step driver.Step) {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.steps[topic] = step
	}
	return d
}

func (b *backend) start(ctx context.Context) error {
	b.startOnce.Do(func() {
		if len(b.subscribed()) == 0 {
			b.startErr = b.bus.Start(context.WithoutCancel(ctx))
		}
	})
	return b.startErr
}

func (b *backend) subscribed() map[string]chan *message.Message {
	b.mu.Lock()
	defer b.mu.Unlock()
	return maps.Clone(b.consumers)
}

func (b *backend) sends() []record {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.sent)
}

func (b *backend) Publish(topic string, msgs ...*message.Message) error {
	if err := b.database.catchUp(context.Background()); err != nil {
		return driver.NotSent(err)
	}
	for _, msg := range msgs {
		if err := b.enqueue(driver.Envelope{Topic: topic, Message: msg}); err != nil {
			return err
		}
	}
	return nil
}

func (b *backend) enqueue(p driver.Envelope) error {
	b.record(p.Topic, p.Message, p.DedupeKey)
	if p.Message.Metadata[wire.ReplyTo] != "" && !wire.IsDead(p.Topic) {
		return b.runAtOnce(p.Topic, p.Message)
	}
	return b.Queue.Publish(p.Topic, p.Message)
}

func (b *backend) record(topic string, msg *message.Message, key string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch md := msg.Metadata; {
	case wire.IsDead(topic):
		b.dead = append(b.dead, fmt.Errorf("asynctest: %s is a dead letter: %s", md[wire.Command], md[wire.DeadError]))
	case md[wire.Attempt] == "" && md[wire.Command] != "" && !strings.HasSuffix(md[wire.Command], wire.OutcomeSuffix):
		b.sent = append(b.sent, record{wire.WorkTopic(topic), msg.Copy(), key})
	}
}

// runAtOnce delivers, through all its tries, a call whose caller waits, and so cannot call Drain.
func (b *backend) runAtOnce(topic string, call *message.Message) error {
	if err := b.start(call.Context()); err != nil {
		return driver.NotSent(err)
	}
	if b.subscribed()[wire.WorkTopic(topic)] == nil {
		return driver.NotSent(fmt.Errorf("asynctest: nothing is registered on the queue %s to answer it",
			wire.WorkTopic(topic)))
	}
	if err := b.Queue.Publish(topic, call); err != nil {
		return err
	}
	go func() {
		for again := true; again; {
			b.delivering.RLock()
			again = b.StepTo(context.Background(), call.UUID, b.subscribed(), b.advance)
			b.delivering.RUnlock()
			if !again && b.isUnderFlow(call.UUID) {
				// Its turn may come only after other commands.
				ran, next := b.stepFlow(context.Background(), wire.Low)
				again = ran || !next.IsZero()
				b.advance(next)
			}
		}
	}()
	return nil
}

func (b *backend) isUnderFlow(id string) bool {
	rows, _ := b.Driver().Backlog.Find(context.Background(), id)
	return slices.ContainsFunc(rows, func(row driver.Unfinished) bool {
		return wire.IsUnderFlow(row.Topic) && !row.Leased
	})
}

func (b *backend) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	out := make(chan *message.Message)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.consumers[topic] = out
	go func() {
		select {
		case <-driver.SubscribeOptionsFrom(ctx).Stop:
		case <-ctx.Done():
		}
		b.mu.Lock()
		if b.consumers[topic] == out {
			delete(b.consumers, topic)
		}
		b.mu.Unlock()
		b.delivering.Lock()
		defer b.delivering.Unlock()
		close(out)
	}()
	return out, nil
}

// deaths reports the dead letters since the last call.
func (b *backend) deaths() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	err := errors.Join(b.dead...)
	b.dead = nil
	return err
}

func (b *backend) hasAny(topics ...string) bool {
	return slices.ContainsFunc(topics, func(topic string) bool {
		depth, _ := b.Driver().Depth(context.Background(), topic, 1)
		return depth.Waiting+depth.Delayed > 0
	})
}

// leftovers reports those, and the bus's own queues that nothing consumes.
func (b *backend) leftovers() error {
	errs := []error{b.deaths()}
	seen, consumers := map[string]bool{}, b.subscribed()
	for _, r := range b.sends() {
		name := r.msg.Metadata[wire.Command]
		own := r.topic == b.name || strings.HasPrefix(r.topic, b.name+".")
		if own && !seen[name] && consumers[r.topic] == nil &&
			b.hasAny(r.topic, wire.FlowTopics(r.topic), wire.AnchoredTopic(r.topic)) {
			seen[name] = true
			errs = append(errs, fmt.Errorf("asynctest: %s was sent, but nothing is registered on the queue %s",
				name, r.topic))
		}
	}
	return errors.Join(errs...)
}
