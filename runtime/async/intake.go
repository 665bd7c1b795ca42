package async

import (
	"context"
	"fmt"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// intake is the subscriber that the router sees. The router starts a goroutine
// for each message at once, so intake passes one on only when a worker is free.
//
// A pause ends the backend's subscription, so that no message is held through
// it, and resuming opens another.
type intake struct {
	*consumer
	queue *queue
	// first is the subscription that Start opened, or nil for a queue that was paused.
	first *subscription
}

// subscription is one of the backend's.
type subscription struct {
	messages <-chan *message.Message
	// taking ends, through stop or with the bus, when it is to fetch no more.
	taking context.Context
	stop   context.CancelFunc
}

// leaseKey finds the context that the backend gave a delivery.
type leaseKey struct{}

func (in *intake) open() (*subscription, error) {
	s := new(subscription)
	s.taking, s.stop = context.WithCancel(in.closing)
	ctx := driver.WithSubscribeOptions(in.subscribed, driver.SubscribeOptions{Prefetch: cap(in.queue.workers), Stop: s.taking.Done()})
	var err error
	if s.messages, err = in.backend.Subscribe(ctx, in.queue.topic); err != nil {
		s.stop()
		return nil, fmt.Errorf("subscribe to %s: %w", in.queue.topic, redact(err))
	}
	return s, nil
}

func (in *intake) Subscribe(context.Context, string) (<-chan *message.Message, error) {
	out := make(chan *message.Message, cap(in.queue.workers))
	go func() {
		defer close(out)
		in.follow(out)
		// Holding every token means that each delivery is finished.
		for range cap(in.queue.workers) {
			in.queue.workers <- struct{}{}
		}
		if in.closing.Err() == nil {
			err := fmt.Errorf("async: the backend ended the subscription to %s", in.queue.topic)
			in.cfg.Logger.Error("async: no longer consuming", "queue", in.queue.topic, "error", err.Error())
			in.markBroken(err)
		}
	}()
	return out, nil
}

// follow keeps a subscription open while the queue is not paused. It returns
// when the bus closes, or the backend ends one.
func (in *intake) follow(out chan<- *message.Message) {
	ctx, giveUp := context.WithCancel(in.closing)
	defer giveUp()
	// One that a pause has stopped lasts as long as its running commands, perhaps beside the next.
	var passing sync.WaitGroup
	defer passing.Wait()
	for next := in.first; ; next = nil {
		if next == nil && (!in.awaitPaused(ctx, in.queue.name, false) || !in.persist(ctx, "resume", func() (err error) {
			next, err = in.open()
			return err
		})) {
			return
		}
		s := next
		passing.Go(func() {
			if in.pass(s, out); s.taking.Err() == nil {
				giveUp()
			}
		})
		if in.holdsInPlace {
			<-ctx.Done()
		}
		in.awaitPaused(ctx, in.queue.name, true)
		s.stop()
	}
}

func (in *intake) pass(s *subscription, out chan<- *message.Message) {
	for msg := range s.messages {
		in.queue.workers <- struct{}{}
		if in.holdsInPlace {
			in.awaitPaused(in.closing, in.queue.name, false)
		}
		// Nothing of the backend's context, or through it the caller's, reaches the method.
		msg.SetContext(context.WithValue(in.tries, leaseKey{}, msg.Context()))
		out <- msg
	}
}

// Close does nothing: the backend is not the router's to close.
func (*intake) Close() error { return nil }
