// Package redis wires a bus to Redis Streams through the official Watermill
// adapter. Copy it into your service.
//
// The adapter's defaults are not safe for commands. This wiring adds a consumer
// group, so that workers compete; a marshaller that cannot fail, since one error
// ends a subscription; fresh claims, so that a slow method is not run twice;
// and trimming of only what is acked, where Maxlen would drop unread commands.
package redis

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-redisstream/pkg/redisstream"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/redis/go-redis/v9"

	"github.com/asyncgen/asyncgen/runtime/async"
)

const (
	group        = "workers"
	payloadField = "payload"
)

// Open returns a backend on client, and closes client with it. Each worker
// holds a connection while it waits, so the pool must be larger than their number.
//
// A command that a worker took and did not finish goes to another after claimAfter.
func Open(client redis.UniversalClient, claimAfter time.Duration) (async.Backend, error) {
	if claimAfter < time.Second {
		return nil, errors.New("redis: claimAfter must be at least a second")
	}
	pub, err := redisstream.NewPublisher(redisstream.PublisherConfig{Client: client, Marshaller: fields{}}, nil)
	if err != nil {
		return nil, err
	}
	return async.FromWatermill(pub, subscriber{client, claimAfter}, async.Competing()), nil
}

// subscriber makes each subscription a consumer of its own, whose claims end with it.
type subscriber struct {
	client     redis.UniversalClient
	claimAfter time.Duration
}

func (s subscriber) Subscribe(ctx context.Context, stream string) (<-chan *message.Message, error) {
	consumer := watermill.NewUUID()
	sub, err := redisstream.NewSubscriber(redisstream.SubscriberConfig{
		Client:                        s.client,
		Unmarshaller:                  fields{},
		ConsumerGroup:                 group,
		Consumer:                      consumer,
		MaxIdleTime:                   s.claimAfter,
		ClaimInterval:                 s.claimAfter / 4,
		ClaimBatchSize:                1,
		NackResendSleep:               100 * time.Millisecond,
		DisableIndefiniteInitialBlock: true,
	}, nil)
	if err != nil {
		return nil, err
	}
	messages, err := sub.Subscribe(ctx, stream)
	if err == nil {
		go s.maintain(ctx, stream, consumer)
	}
	return messages, err
}

// Close does nothing: subscriptions end with their contexts, and the publisher closes the client.
func (subscriber) Close() error { return nil }

func (s subscriber) maintain(ctx context.Context, stream, consumer string) {
	ticker := time.NewTicker(s.claimAfter / 4)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		if err := errors.Join(s.refresh(ctx, stream, consumer), s.trim(ctx, stream)); err != nil && ctx.Err() == nil {
			slog.Warn("redis: maintenance failed", "stream", stream, "error", err)
		}
	}
}

// refresh claims the consumer's own entries again, which resets their idle time.
func (s subscriber) refresh(ctx context.Context, stream, consumer string) error {
	pending, err := s.client.XPendingExt(ctx, &redis.XPendingExtArgs{
		Stream: stream, Group: group, Consumer: consumer, Start: "-", End: "+", Count: 100,
	}).Result()
	if err != nil || len(pending) == 0 {
		return err
	}
	claim := &redis.XClaimArgs{Stream: stream, Group: group, Consumer: consumer}
	for _, entry := range pending {
		claim.Messages = append(claim.Messages, entry.ID)
	}
	return s.client.XClaimJustID(ctx, claim).Err()
}

// trim drops the entries before the oldest that is unread or unacked. The order
// of its two reads matters: an entry that is read in between shows as pending.
func (s subscriber) trim(ctx context.Context, stream string) error {
	groups, err := s.client.XInfoGroups(ctx, stream).Result()
	if err != nil || len(groups) != 1 {
		// Another group has readers that are not ours to trim for.
		return err
	}
	oldest := groups[0].LastDeliveredID
	pending, err := s.client.XPending(ctx, stream, group).Result()
	if err != nil {
		return err
	}
	if pending.Count > 0 {
		oldest = pending.Lower
	}
	return s.client.XTrimMinID(ctx, stream, oldest).Err()
}

// fields stores metadata as plain fields, so that any client can send a command:
//
//	XADD shop * async-command mail.Mailer.Send payload '{"to":"a@example.com"}'
type fields struct{}

func (fields) Marshal(_ string, msg *message.Message) (map[string]any, error) {
	values := map[string]any{}
	for key, value := range msg.Metadata {
		values[key] = value
	}
	values[redisstream.UUIDHeaderKey], values[payloadField] = msg.UUID, []byte(msg.Payload)
	return values, nil
}

func (fields) Unmarshal(values map[string]any) (*message.Message, error) {
	msg := message.NewMessage("", nil)
	for key, value := range values {
		switch text := fmt.Sprint(value); key {
		case redisstream.UUIDHeaderKey:
			msg.UUID = text
		case payloadField:
			msg.Payload = []byte(text)
		default:
			msg.Metadata[key] = text
		}
	}
	return msg, nil
}
