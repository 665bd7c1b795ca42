// Package nats wires a bus to NATS JetStream through the official Watermill
// adapter. Copy it into your service.
//
// The adapter's defaults are not safe for commands. This wiring gives each
// queue a work-queue stream and one durable consumer, so that workers compete
// and a restart replays nothing; maps names, since a stream's may have no dot;
// fetches one command at a time, and tells the server while it runs; and
// tolerates any header.
package nats

import (
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	wjetstream "github.com/ThreeDotsLabs/watermill-nats/v2/pkg/jetstream"
	adapter "github.com/ThreeDotsLabs/watermill-nats/v2/pkg/nats"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/asyncgen/asyncgen/runtime/async"
)

const durable = "workers"

// Open returns a backend on conn, and closes conn with it. Close the bus first.
// Streams get that many replicas. A command whose worker vanished goes to another after ackWait.
func Open(conn *nats.Conn, replicas int, ackWait time.Duration) (async.Backend, error) {
	if ackWait < time.Second {
		return nil, errors.New("nats: ackWait must be at least a second")
	}
	js, err := jetstream.New(conn)
	if err != nil {
		return nil, err
	}
	s := &subscriber{js: js, replicas: replicas, ackWait: ackWait}
	pub, err := wjetstream.NewPublisher(wjetstream.PublisherConfig{Conn: conn, Logger: watermill.NopLogger{}, ConfigureStream: s.stream})
	if err != nil {
		return nil, err
	}
	return async.FromWatermill(pub, s, async.Competing()), nil
}

type subscriber struct {
	js       jetstream.JetStream
	replicas int
	ackWait  time.Duration
}

var unsafeInName = regexp.MustCompile(`[^A-Za-z0-9-]`)

// stream escapes a topic, so that no two share a name. The adapter publishes to the stream's name as the subject.
func (s *subscriber) stream(topic string) jetstream.StreamConfig {
	name := unsafeInName.ReplaceAllStringFunc(topic, func(c string) string { return fmt.Sprintf("_%X", c) })
	return jetstream.StreamConfig{Name: name, Subjects: []string{name}, Retention: jetstream.WorkQueuePolicy, Replicas: s.replicas}
}

// SubscribeInitialize is called by the bus before it first publishes or subscribes.
func (s *subscriber) SubscribeInitialize(topic string) error {
	config := s.stream(topic)
	if _, err := s.js.CreateStream(context.Background(), config); err != nil {
		return err
	}
	_, err := s.js.CreateOrUpdateConsumer(context.Background(), config.Name, jetstream.ConsumerConfig{
		Durable: durable, AckPolicy: jetstream.AckExplicitPolicy, AckWait: s.ackWait, MaxAckPending: -1,
	})
	return err
}

func (s *subscriber) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	consumer, err := s.js.Consumer(ctx, s.stream(topic).Name, durable)
	if err != nil {
		return nil, err
	}
	// The adapter closes its channel as soon as its context ends, and panics if a
	// message is just being handed over. So its context ends after the last one.
	adapterCtx, finished := context.WithCancel(context.WithoutCancel(ctx))
	sub, err := wjetstream.NewSubscriber(wjetstream.SubscriberConfig{
		Conn:           s.js.Conn(),
		Logger:         watermill.NopLogger{},
		Unmarshaler:    headers{},
		AckWaitTimeout: math.MaxInt64,
		ResourceInitializer: func(context.Context, jetstream.JetStream, string) (jetstream.Consumer, func(context.Context, watermill.LoggerAdapter), error) {
			return &puller{Consumer: consumer, ctx: ctx, finished: finished, heartbeat: s.ackWait / 4}, nil, nil
		},
	})
	if err != nil {
		finished()
		return nil, err
	}
	return sub.Subscribe(adapterCtx, topic)
}

// Close does nothing: subscriptions end with their contexts, and the publisher closes the connection.
func (*subscriber) Close() error { return nil }

// puller replaces a consumer's Consume, whose read-ahead would let commands time out before they start.
type puller struct {
	jetstream.Consumer
	jetstream.ConsumeContext
	ctx       context.Context
	finished  func()
	heartbeat time.Duration
}

func (p *puller) Consume(handle jetstream.MessageHandler, _ ...jetstream.PullConsumeOpt) (jetstream.ConsumeContext, error) {
	go func() {
		defer p.finished()
		for p.ctx.Err() == nil {
			msg, err := p.Next(jetstream.FetchMaxWait(500 * time.Millisecond))
			switch {
			case err == nil:
				p.run(msg, handle)
			case !errors.Is(err, nats.ErrTimeout):
				time.Sleep(200 * time.Millisecond)
			}
		}
	}()
	return p, nil
}

// Drain is all that the adapter calls of a ConsumeContext, and by then the loop has ended.
func (*puller) Drain() {}

func (p *puller) run(msg jetstream.Msg, handle jetstream.MessageHandler) {
	done := make(chan struct{})
	defer close(done)
	go func() {
		for {
			select {
			case <-time.After(p.heartbeat):
				// If this is lost, the worst outcome is a duplicate.
				_ = msg.InProgress()
			case <-done:
				return
			}
		}
	}()
	handle(msg)
}

// headers cannot fail, where the adapter's unmarshaler does on a repeated header, and then crashes.
type headers struct{}

func (headers) Unmarshal(m jetstream.Msg) (*message.Message, error) {
	msg := message.NewMessage(m.Headers().Get(adapter.WatermillUUIDHdr), m.Data())
	for key, values := range m.Headers() {
		// With Nats-Msg-Id kept, the server would drop a retry as a duplicate.
		if key != adapter.WatermillUUIDHdr && !strings.HasPrefix(key, "Nats-") {
			msg.Metadata[key] = strings.Join(values, ", ")
		}
	}
	return msg, nil
}
