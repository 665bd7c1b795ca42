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
	"time"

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
	// skipped is how far the clock has jumped ahead.
	skipped atomic.Int64

	startOnce sync.Once
	startErr  error
	// delivering is held for reading by each delivery, so that no channel closes under one.
	delivering sync.RWMutex

	mu        sync.Mutex
	consumers map[string]chan *message.Message
	// steps has each queue's flow control.
	steps map[string]driver.Step
	sent  []record
	dead  []error
}

type record struct {
	topic string
	msg   *message.Message
	key   string
}

func newBackend(name string) *backend {
	b := &backend{name: name, consumers: map[string]chan *message.Message{}, steps: map[string]driver.Step{}}
	b.Queue = memq.New(math.MaxInt, b.now)
	b.Store().Enqueue, b.Store().Updated = b.enqueue, func(e driver.Envelope) { b.record(e.Topic, e.Message, "") }
	return b
}

func (b *backend) now() time.Time { return time.Now().Add(time.Duration(b.skipped.Load())) }

func (b *backend) AsyncDriver() driver.Driver {
	d := b.Driver()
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
		return driver.NotSent(fmt.Errorf("asynctest: nothing is registered on the queue %s to answer it", wire.WorkTopic(topic)))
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
	return slices.ContainsFunc(rows, func(row driver.Unfinished) bool { return wire.IsUnderFlow(row.Topic) && !row.Leased })
}

// stepFlow is [driver.Step] for all queues.
func (b *backend) stepFlow(ctx context.Context, worst wire.Level) (ran bool, next time.Time) {
	b.mu.Lock()
	steps := maps.Clone(b.steps)
	b.mu.Unlock()
	for _, topic := range slices.Sorted(maps.Keys(steps)) {
		ran, at := steps[topic](ctx, worst)
		if ran {
			return true, time.Time{}
		}
		if !at.IsZero() && (next.IsZero() || at.Before(next)) {
			next = at
		}
	}
	return false, next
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

// step runs the next command by priority, or else moves the clock to when one is due.
func (b *backend) step(ctx context.Context) bool {
	if ran, _ := b.stepFlow(ctx, wire.Normal); ran || b.stepPlain(ctx, b.now()) {
		return true
	}
	ran, next := b.stepFlow(ctx, wire.Low)
	if ran || b.stepPlain(ctx, next) {
		return true
	}
	b.advance(next)
	return !next.IsZero()
}

func (b *backend) stepPlain(ctx context.Context, dueBy time.Time) bool {
	b.delivering.RLock()
	defer b.delivering.RUnlock()
	return b.Step(ctx, b.subscribed(), dueBy, b.advance)
}

func (b *backend) advance(to time.Time) {
	if ahead := to.Sub(b.now()); ahead > 0 {
		b.skipped.Add(int64(ahead))
	}
}

// leftovers reports the dead letters since the last call, and the bus's own queues that nothing consumes.
func (b *backend) leftovers() error {
	b.mu.Lock()
	errs := b.dead
	b.dead = nil
	b.mu.Unlock()
	seen, consumers := map[string]bool{}, b.subscribed()
	for _, r := range b.sends() {
		name := r.msg.Metadata[wire.Command]
		own := r.topic == b.name || strings.HasPrefix(r.topic, b.name+".")
		depth, _ := b.Driver().Depth(context.Background(), r.topic, 1)
		controlled, _ := b.Driver().Depth(context.Background(), wire.FlowTopics(r.topic), 1)
		if own && !seen[name] && consumers[r.topic] == nil && depth.Waiting+depth.Delayed+controlled.Waiting > 0 {
			seen[name] = true
			errs = append(errs, fmt.Errorf("asynctest: %s was sent, but nothing is registered on the queue %s", name, r.topic))
		}
	}
	return errors.Join(errs...)
}
