package redis

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/redis/go-redis/v9"
)

// These fields of an entry are no metadata. The first is named as watermill-redisstream names it.
const idField, payloadField = "_watermill_message_uuid", "payload"

var errClosed = errors.New("redis: the backend is closed")

// streams is a Watermill publisher and subscriber.
type streams struct {
	client redis.UniversalClient
	// owned says that the client is to be closed with it.
	owned  bool
	lease  time.Duration
	logger *slog.Logger

	// turns has, for each stream, the channel at which subscriptions take turns to wait on a connection.
	turns   sync.Map
	failing atomic.Bool

	mu            sync.RWMutex
	closed        bool
	subscriptions sync.WaitGroup
}

func (s *streams) Publish(stream string, msgs ...*message.Message) error {
	for _, msg := range msgs {
		fields := append(make([]string, 0, 4+2*len(msg.Metadata)), idField, msg.UUID, payloadField, string(msg.Payload))
		for key, value := range msg.Metadata {
			if key == idField || key == payloadField {
				return fmt.Errorf("redis: the metadata key %s is kept for the message itself", key)
			}
			fields = append(fields, key, value)
		}
		if err := s.client.XAdd(msg.Context(), &redis.XAddArgs{Stream: stream, Values: fields}).Err(); err != nil {
			return fmt.Errorf("redis: %w", err)
		}
	}
	return nil
}

func (s *streams) Subscribe(ctx context.Context, stream string) (<-chan *message.Message, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.closed {
		return nil, errClosed
	}
	turn, _ := s.turns.LoadOrStore(stream, make(chan struct{}, 1))
	sub := &subscription{streams: s, stream: stream, turn: turn.(chan struct{}), out: make(chan *message.Message)}
	if err := sub.createGroup(ctx); err != nil {
		return nil, fmt.Errorf("redis: %w", err)
	}
	s.subscriptions.Go(func() { sub.run(ctx) })
	return sub.out, nil
}

// Close comes after the subscriptions' contexts have ended. It waits for them to settle what they have.
func (s *streams) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.subscriptions.Wait()
	was := s.closed
	if s.closed = true; was || !s.owned {
		return nil
	}
	return s.client.Close()
}

// note logs the start and the end of an outage.
func (s *streams) note(stream string, err error) {
	switch was := s.failing.Swap(err != nil); {
	case err != nil && !was:
		s.logger.Warn("redis: cannot consume; trying again", "queue", stream, "error", err.Error())
	case err == nil && was:
		s.logger.Info("redis: working again")
	}
}
