package adapter

import (
	"context"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

const (
	// ackGrace is how long a subscriber gets to pass on an ack before its context is cancelled.
	ackGrace = time.Second
	// closeGrace is how long a subscriber gets to close its channel after that.
	closeGrace = 2 * time.Second
)

// feed is one foreign subscription.
type feed struct {
	ctx      context.Context
	cancel   context.CancelFunc
	messages <-chan *message.Message

	acksLate bool

	unsettled sync.WaitGroup
	mu        sync.Mutex
	// acks has those that the subscriber may not have passed on yet, the oldest first.
	acks []ack
}

// ack is taken to have been passed on when passed closes, or at the deadline.
type ack struct {
	passed   <-chan struct{}
	deadline time.Time
}

func openFeed(ctx context.Context, sub message.Subscriber, topic string, prefetch int) (*feed, error) {
	f := new(feed)
	f.ctx, f.cancel = context.WithCancel(driver.WithSubscribeOptions(ctx, driver.SubscribeOptions{Prefetch: prefetch}))
	var err error
	if f.messages, err = sub.Subscribe(f.ctx, topic); err != nil {
		f.cancel()
		return nil, err
	}
	return f, nil
}

// run forwards messages until stop. Cancelling a Watermill subscription loses
// the acks that are under way, so that comes last.
func (f *feed) run(stop <-chan struct{}, out chan<- *message.Message) {
	f.forward(stop, out)
	if !driver.Closed(stop) {
		// The subscriber has ended, and takes no more acks.
		f.cancel()
	}
	f.unsettled.Wait()
	for _, a := range f.acks {
		driver.Sleep(time.Until(a.deadline), a.passed)
	}
	f.cancel()
	timeout := time.After(closeGrace)
	for {
		select {
		case msg, ok := <-f.messages:
			if !ok {
				return
			}
			if msg != nil {
				msg.Nack()
			}
		case <-timeout:
			return
		}
	}
}

func (f *feed) forward(stop <-chan struct{}, out chan<- *message.Message) {
	for !driver.Closed(stop) {
		var msg *message.Message
		var ok bool
		select {
		case msg, ok = <-f.messages:
		case <-stop:
		case <-f.ctx.Done():
		}
		switch {
		case !ok:
			return
		case msg == nil:
		case msg.UUID == "" && len(msg.Metadata) == 0 && len(msg.Payload) == 0:
			// watermill-amqp makes one of these up when its queue is deleted.
			msg.Ack()
		default:
			ctx := msg.Context()
			select {
			case out <- msg:
			case <-f.ctx.Done():
				msg.Nack()
				return
			}
			f.unsettled.Go(func() {
				if driver.Await(f.ctx, msg) {
					f.acked(ctx)
				}
			})
		}
	}
}

// acked is given the context that a message came with.
// By convention a subscriber ends that once it has passed the ack on.
func (f *feed) acked(ctx context.Context) {
	f.mu.Lock()
	defer f.mu.Unlock()
	now := time.Now()
	for len(f.acks) > 0 && (driver.Closed(f.acks[0].passed) || f.acks[0].deadline.Before(now)) {
		f.acks = f.acks[1:]
	}
	a := ack{ctx.Done(), now.Add(ackGrace)}
	if f.acksLate {
		a.passed = nil
	}
	f.acks = append(f.acks, a)
}
