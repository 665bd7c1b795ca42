package adapter

import (
	"context"
	"testing/synctest"

	"github.com/ThreeDotsLabs/watermill/message"
)

// foreign is a publisher and subscriber that does what a test says, as real ones do only by accident.
type foreign struct {
	publish, initialize func(topic string) error
	// limit, if set, is how many subscriptions it accepts.
	limit         int
	subscriptions []subscription
	closes        int
}

type subscription struct {
	ctx      context.Context
	messages chan *message.Message
}

func (f *foreign) Publish(topic string, _ ...*message.Message) error { return f.publish(topic) }

func (f *foreign) SubscribeInitialize(topic string) error {
	if f.initialize == nil {
		return nil
	}
	return f.initialize(topic)
}

// Subscribe returns a channel that only the test closes.
func (f *foreign) Subscribe(ctx context.Context, _ string) (<-chan *message.Message, error) {
	if f.limit > 0 && len(f.subscriptions) == f.limit {
		return nil, errRefused
	}
	s := subscription{ctx, make(chan *message.Message)}
	f.subscriptions = append(f.subscriptions, s)
	return s.messages, nil
}

func (f *foreign) Close() error {
	f.closes++
	return nil
}

// ended lets all goroutines come to rest, and reports whether the subscription was cancelled.
func (s subscription) ended() bool {
	synctest.Wait()
	return s.ctx.Err() != nil
}
