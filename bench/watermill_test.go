package bench

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v2/pkg/amqp"
	"github.com/ThreeDotsLabs/watermill/components/cqrs"
	"github.com/ThreeDotsLabs/watermill/components/requestreply"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
)

// pubSub returns a pair that closes with t.
type pubSub func(t testing.TB) (message.Publisher, message.Subscriber)

func goChannel(config gochannel.Config) pubSub {
	return func(t testing.TB) (message.Publisher, message.Subscriber) {
		channel := gochannel.NewGoChannel(config, watermill.NopLogger{})
		t.Cleanup(func() { _ = channel.Close() })
		return channel, channel
	}
}

// watermillAMQP has a quorum queue and confirms, as asyncgen does. A pool of 0 is the default.
func watermillAMQP(at place, pool int) pubSub {
	return func(t testing.TB) (message.Publisher, message.Subscriber) {
		config := wamqp.NewDurableQueueConfig(at(t))
		config.Queue.Arguments, config.Publish.ConfirmDelivery, config.Publish.ChannelPoolSize = quorum(), true, pool
		if pool > 0 {
			config.Consume.Qos.PrefetchCount = 16
		}
		return openAMQP(t, config)
	}
}

// watermillReplies are transient, as asyncgen's are.
func watermillReplies(at place) pubSub {
	return func(t testing.TB) (message.Publisher, message.Subscriber) {
		config := wamqp.NewNonDurableQueueConfig(at(t))
		config.Publish.ChannelPoolSize = 1
		return openAMQP(t, config)
	}
}

func openAMQP(t testing.TB, config wamqp.Config) (message.Publisher, message.Subscriber) {
	pub, err := wamqp.NewPublisher(config, watermill.NopLogger{})
	must(t, err)
	sub, err := wamqp.NewSubscriber(config, watermill.NopLogger{})
	must(t, err)
	t.Cleanup(func() { _ = errors.Join(sub.Close(), pub.Close()) })
	return pub, sub
}

// commandBus returns Watermill's bus, and the function that starts a router with the handlers.
func commandBus(t testing.TB, pair pubSub, handlers ...cqrs.CommandHandler) (*cqrs.CommandBus, func()) {
	pub, sub := pair(t)
	topic := newName()
	bus, err := cqrs.NewCommandBusWithConfig(pub, cqrs.CommandBusConfig{
		GeneratePublishTopic: func(cqrs.CommandBusGeneratePublishTopicParams) (string, error) { return topic, nil },
		Marshaler:            cqrs.JSONMarshaler{},
	})
	must(t, err)
	router, err := message.NewRouter(message.RouterConfig{}, watermill.NopLogger{})
	must(t, err)
	for _, handler := range handlers {
		// A processor takes one handler for a command, so each subscription has its own.
		processor, err := cqrs.NewCommandProcessorWithConfig(router, cqrs.CommandProcessorConfig{
			GenerateSubscribeTopic: func(cqrs.CommandProcessorGenerateSubscribeTopicParams) (string, error) {
				return topic, nil
			},
			SubscriberConstructor: func(cqrs.CommandProcessorSubscriberConstructorParams) (message.Subscriber, error) {
				return sub, nil
			},
			Marshaler: cqrs.JSONMarshaler{},
		})
		must(t, errors.Join(err, processor.AddHandlers(handler)))
	}
	return bus, func() {
		go func() { _ = router.Run(context.Background()) }()
		<-router.Running()
		t.Cleanup(func() { _ = router.Close() })
	}
}

func watermillCQRS(name string, pair pubSub, subscriptions int) entrant {
	return entrant{name, func(t testing.TB, run method) queue {
		handlers := make([]cqrs.CommandHandler, subscriptions)
		for i := range handlers {
			handlers[i] = cqrs.NewCommandHandler(fmt.Sprint(i), func(ctx context.Context, j *job) error {
				return run.Do(ctx, j.N, j.Text)
			})
		}
		bus, start := commandBus(t, pair, handlers...)
		return queue{
			start: start,
			send:  func(ctx context.Context, n int, text string) error { return bus.Send(ctx, &job{n, text}) },
		}
	}}
}

// watermillRequestReply subscribes for each call, as the package does, to a topic for that call.
func watermillRequestReply(commands, replies pubSub) entrant {
	return entrant{"Watermill requestreply", func(t testing.TB, run method) queue {
		pub, sub := replies(t)
		timeout := time.Minute
		backend, err := requestreply.NewPubSubBackend[int](requestreply.PubSubBackendConfig{
			Publisher: pub,
			SubscriberConstructor: func(requestreply.PubSubBackendSubscribeParams) (message.Subscriber, error) {
				return sub, nil
			},
			GenerateSubscribeTopic: func(p requestreply.PubSubBackendSubscribeParams) (string, error) {
				return string(p.OperationID), nil
			},
			GeneratePublishTopic: func(p requestreply.PubSubBackendPublishParams) (string, error) {
				return string(p.OperationID), nil
			},
			ListenForReplyTimeout: &timeout,
		}, requestreply.BackendPubsubJSONMarshaler[int]{})
		must(t, err)
		bus, start := commandBus(t, commands,
			requestreply.NewCommandHandlerWithResult("ask", backend, func(ctx context.Context, j *job) (int, error) {
				return run.Ask(ctx, j.N, j.Text)
			}))
		return queue{start: start, send: func(ctx context.Context, n int, text string) error {
			reply, err := requestreply.SendWithReply[int](ctx, bus, backend, &job{n, text})
			return answered(n)(reply.HandlerResult, errors.Join(err, reply.Error))
		}}
	}}
}
