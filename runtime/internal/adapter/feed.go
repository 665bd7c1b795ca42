package adapter

import (
	"context"
	"sync"
	"sync/atomic"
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

	unsettled sync.WaitGroup
	last      atomic.Pointer[context.Context] // of the message that was acked last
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
	if f.forward(stop, out); !driver.Closed(stop) {
		// The subscriber has ended, and takes no more acks.
		f.cancel()
	}
	f.unsettled.Wait()
	if last := f.last.Load(); last != nil {
		// By convention a subscriber ends a message's context once it has passed the ack on.
		driver.Sleep(ackGrace, (*last).Done())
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
					f.last.Store(&ctx)
				}
			})
		}
	}
}
