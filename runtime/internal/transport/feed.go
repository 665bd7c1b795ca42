package transport

import (
	"context"
	"fmt"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/outage"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
)

// Gate tells whether queues are paused.
type Gate interface {
	Paused(queue string) bool
	// AwaitPaused returns true once the pause is as wanted, or false if ctx ends first.
	AwaitPaused(ctx context.Context, queue string, want bool) bool
}

type neverPaused struct{}

func (neverPaused) Paused(string) bool { return false }

func (neverPaused) AwaitPaused(ctx context.Context, _ string, want bool) bool {
	if want {
		<-ctx.Done()
	}
	return ctx.Err() == nil
}

// FeedConfig describes a [Feed].
type FeedConfig struct {
	// Queue is named as in the configuration. Topic is its own, or that of its callbacks.
	Queue    string
	Topic    string
	Prefetch int
	Gate     Gate
	// Fetching ends the taking of messages. Subscribed also has the backend take back those that are unsettled.
	Fetching, Subscribed context.Context
	Outage               *outage.Log
}

// Feed is the messages of one topic of a broker, through any pauses.
type Feed struct {
	provider driver.Provider

	cfg                     FeedConfig
	subscribing, delivering Gate
	// opened is the subscription that Open made, or nil for a queue that was paused.
	opened *subscription
}

type subscription struct {
	messages <-chan *message.Message
	// fetching ends, through stop or with the feed's, when it is to take no more.
	fetching context.Context
	stop     context.CancelFunc
}

// Open subscribes, unless the queue is paused. No message stays in this process through a pause,
// unless the backend drops what is sent while nobody subscribes.
func (t *Transport) Open(cfg FeedConfig) (f *Feed, err error) {
	f = &Feed{provider: t.provider, cfg: cfg, subscribing: cfg.Gate, delivering: neverPaused{}}
	if overGoChannel(t.provider) {
		f.subscribing, f.delivering = f.delivering, f.subscribing
	}
	if !f.subscribing.Paused(cfg.Queue) {
		f.opened, err = f.open()
	}
	return f, err
}

func (f *Feed) open() (*subscription, error) {
	s := new(subscription)
	s.fetching, s.stop = context.WithCancel(f.cfg.Fetching)
	ctx := driver.WithSubscribeOptions(f.cfg.Subscribed, driver.SubscribeOptions{
		Prefetch: f.cfg.Prefetch,
		Stop:     s.fetching.Done(),
	})
	var err error
	if s.messages, err = f.provider.Subscribe(ctx, f.cfg.Topic); err != nil {
		s.stop()
		return nil, fmt.Errorf("subscribe to %s: %w", f.cfg.Topic, redact.Error(err))
	}
	return s, nil
}

// Run calls deliver for each message. It returns when fetching has ended and all of them are
// settled, or when the backend ends a subscription. In that case it first calls broken.
func (f *Feed) Run(deliver func(*message.Message), broken func()) {
	ctx, giveUp := context.WithCancel(f.cfg.Fetching)
	defer giveUp()
	// One that a pause has stopped lasts as long as its running commands, perhaps beside the next.
	var subscriptions sync.WaitGroup
	defer subscriptions.Wait()
	for next := f.opened; ; next = nil {
		if next == nil && (!f.subscribing.AwaitPaused(ctx, f.cfg.Queue, false) ||
			!f.cfg.Outage.Retry(ctx, "resume "+f.cfg.Topic, func() (err error) {
				next, err = f.open()
				return err
			})) {
			if ctx.Err() == nil {
				broken()
			}
			return
		}
		s := next
		subscriptions.Go(func() {
			for msg := range s.messages {
				f.delivering.AwaitPaused(f.cfg.Fetching, f.cfg.Queue, false)
				deliver(msg)
			}
			if s.fetching.Err() == nil {
				broken()
				giveUp()
			}
		})
		f.subscribing.AwaitPaused(ctx, f.cfg.Queue, true)
		s.stop()
	}
}
