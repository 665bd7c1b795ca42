// Package adapter makes any Watermill publisher and subscriber behave as the
// bus expects of a driver: a publish ends with its context, and a subscription
// can stop without losing acks.
package adapter

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/guard"
)

// Pair is a driver over a foreign publisher and subscriber.
type Pair struct {
	Publisher  message.Publisher
	Subscriber message.Subscriber
	// Competing says that each message goes to one subscription only.
	Competing bool
	// Driver is what the pair is known or declared to do.
	Driver driver.Driver
	// Probe, if set, asks the server why a topic takes no message now.
	Probe func(ctx context.Context, topic string) error

	quirks
	lastSend, lastSubscription lastCall
	topics                     sync.Map // topic name to *topic
	// subscriptions has the *context.CancelFunc of each.
	subscriptions sync.Map
	closed        atomic.Bool
}

// quirks are the ways in which a pair departs from Watermill's conventions.
type quirks struct {
	// parallel says that one subscription delivers several messages at once.
	parallel bool
	// acksLate says that it passes an ack on only after it has ended the message's context.
	acksLate bool
	// leavesTopics says that SubscribeInitialize must not be called.
	leavesTopics bool
	// initializeAgain is how often SubscribeInitialize may fail only because another process is doing the same.
	initializeAgain int
	// maxCommand, if positive, bounds the size of a new command.
	maxCommand int
	// unfitToConsume is why a subscription would lose commands, or nil.
	unfitToConsume error
}

// New returns the driver of a pair. sub may be nil.
func New(pub message.Publisher, sub message.Subscriber) *Pair {
	p := &Pair{Publisher: pub, Subscriber: sub}
	p.Driver.Check = p.check
	p.adaptKafkaPublisher()
	p.adaptKafkaSubscriber()
	p.adaptSQL()
	return p
}

type topic struct {
	mu    sync.Mutex
	ready bool
}

// DeclareLeases says that the subscriber does all that a driver with leases does, which
// are of use only if it is durable.
func (p *Pair) DeclareLeases() { p.Driver.Leases, p.Driver.Durable = true, true }

// AcceptLoss lets the pair be used with settings under which it may lose commands.
func (p *Pair) AcceptLoss() { p.Driver.Unfit, p.unfitToConsume = nil, nil }

// AsyncDriver implements [driver.Provider].
func (p *Pair) AsyncDriver() driver.Driver { return p.Driver }

// Publish returns when the pair's publisher does, or when the first message's
// context ends. Many publishers ignore contexts, so the call is then left to
// finish on its own.
func (p *Pair) Publish(name string, msgs ...*message.Message) error {
	if len(msgs) == 0 {
		return nil
	}
	for _, msg := range msgs {
		if err := p.checkSize(msg); err != nil {
			return driver.NotSent(err)
		}
	}
	ctx := msgs[0].Context()
	var decided atomic.Bool // by whichever comes first: the publish, or the end of ctx
	done := make(chan error, 1)
	go guard.Run(func() error {
		if err := p.initialize(name); err != nil {
			return driver.NotSent(fmt.Errorf("initialize topic %s: %w", name, err))
		}
		if !decided.CompareAndSwap(false, true) {
			return driver.NotSent(ctx.Err())
		}
		return p.Publisher.Publish(name, msgs...)
	}, func(err error) {
		if panicked, ok := errors.AsType[*guard.Panic](err); ok {
			err = fmt.Errorf("the publisher panicked: %s", strings.TrimPrefix(panicked.Text, "panic: "))
		}
		if isTooLargeForKafka(err) {
			err = driver.TooLarge(err)
		}
		if driver.IsTooLarge(err) {
			err = driver.NotSent(err)
		}
		p.lastSend.note(err)
		done <- err
	})
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		// If the publisher was only slow, its answer corrects this.
		if len(done) == 0 {
			p.lastSend.note(ctx.Err())
		}
		if decided.CompareAndSwap(false, true) {
			return driver.NotSent(ctx.Err())
		}
		return ctx.Err()
	}
}

// initialize creates a topic before its first message: some brokers drop, in
// silence, what is published to a queue that no subscriber has declared.
func (p *Pair) initialize(name string) error {
	sub, ok := p.Subscriber.(message.SubscribeInitializer)
	if !ok || p.leavesTopics {
		return nil
	}
	entry, _ := p.topics.LoadOrStore(name, new(topic))
	t := entry.(*topic)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ready {
		return nil
	}
	err := sub.SubscribeInitialize(name)
	for again := p.initializeAgain; err != nil && again > 0; again-- {
		err = sub.SubscribeInitialize(name)
	}
	if leavesTopicsToKafka(err) {
		err = nil
	}
	t.ready = err == nil
	return err
}

// Subscribe subscribes once, or once per worker if subscriptions compete.
func (p *Pair) Subscribe(ctx context.Context, name string) (<-chan *message.Message, error) {
	messages, err := p.subscribe(ctx, name)
	p.lastSubscription.note(err)
	return messages, err
}

func (p *Pair) subscribe(ctx context.Context, name string) (<-chan *message.Message, error) {
	if p.Subscriber == nil {
		return nil, errors.New("FromWatermill was given no subscriber")
	}
	if p.unfitToConsume != nil {
		return nil, p.unfitToConsume
	}
	if err := p.initialize(name); err != nil {
		return nil, err
	}
	in := driver.SubscribeOptionsFrom(ctx)
	count, prefetch := 1, in.Prefetch
	if p.Competing && !p.parallel {
		count, prefetch = in.Prefetch, 1
	}
	ctx, cancel := context.WithCancel(ctx)
	// Close sets its flag and then looks at these, so one of the two sees the other.
	p.subscriptions.Store(&cancel, nil)
	if p.closed.Load() {
		cancel()
		return nil, driver.ErrClosed
	}
	out := make(chan *message.Message)
	var feeds sync.WaitGroup
	var err error
	for range count {
		var f *feed
		if f, err = openFeed(ctx, p.Subscriber, name, prefetch); err != nil {
			cancel()
			break
		}
		f.acksLate = p.acksLate
		feeds.Go(func() { f.run(in.Stop, out) })
	}
	go func() {
		feeds.Wait()
		cancel()
		p.subscriptions.Delete(&cancel)
		close(out)
	}()
	if err != nil {
		return nil, err
	}
	return out, nil
}

// Close closes the subscriber and the publisher, once if they are one value.
func (p *Pair) Close() error {
	p.closed.Store(true)
	// The queue schema of watermill-sql, when it is closed with a live context, acks rows that it has not delivered.
	for cancel := range p.subscriptions.Range {
		(*cancel.(*context.CancelFunc))()
	}
	var err error
	if p.Subscriber != nil {
		err = p.Subscriber.Close()
		if pub := reflect.ValueOf(p.Publisher); pub.Comparable() && pub.Equal(reflect.ValueOf(p.Subscriber)) {
			return err
		}
	}
	return errors.Join(err, p.Publisher.Close())
}
