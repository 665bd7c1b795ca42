package redis

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/redis/go-redis/v9"

	"github.com/asyncgen/asyncgen/runtime/async"
)

// These fields of an entry are no metadata. The first is named as watermill-redisstream names it.
const idField, payloadField = "_watermill_message_uuid", "payload"

var errClosed = errors.New("redis: the backend is closed")

// streams is a Watermill publisher and subscriber.
type streams struct {
	client redis.UniversalClient
	// owned says that the client is to be closed with it.
	owned       bool
	acceptsLoss bool
	lease       time.Duration
	logger      *slog.Logger

	// byName has each *stream that has been used.
	byName  sync.Map
	failing atomic.Bool

	mu            sync.RWMutex
	closed        bool
	subscriptions sync.WaitGroup
}

// stream is what the calls and the subscriptions of one queue share.
type stream struct {
	*streams
	name      string
	additions *sharer[addition]
	exchanges *sharer[exchange]
	// turn has a token while one of the idle subscriptions waits on a connection.
	turn chan struct{}
}

func (s *streams) stream(name string) *stream {
	known, ok := s.byName.Load(name)
	if !ok {
		own := &stream{streams: s, name: name, turn: make(chan struct{}, 1)}
		own.additions = newSharer(own.sendAdditions)
		own.exchanges = newSharer(own.sendExchanges)
		known, _ = s.byName.LoadOrStore(name, own)
	}
	return known.(*stream)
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
		ctx := msg.Context()
		var err error
		if len(msg.Payload) <= maxSharedPayload {
			err = s.stream(stream).add(ctx, fields)
		} else {
			err = s.client.XAdd(ctx, &redis.XAddArgs{Stream: stream, Values: fields}).Err()
		}
		if isFull(err) && s.makesRoom(stream, msg) {
			err = s.force(ctx, stream, append([]string{"XADD", stream, "*"}, fields...)...)
		}
		if err != nil {
			return fmt.Errorf("redis: %w", err)
		}
	}
	return nil
}

// makesRoom reports whether a message may pass the server's maxmemory.
// Only commands that end free memory, so what they need for that must.
// A retry, a dead letter or a callback takes the place of its command.
// A method's sends may be many, so those have a bound.
func (s *streams) makesRoom(stream string, msg *message.Message) bool {
	md := msg.Metadata
	if md["async-attempt"] != "" || md["async-dead-reason"] != "" ||
		strings.HasSuffix(md["async-command"], "#outcome") {
		return true
	}
	_, inMethod := async.InfoFrom(msg.Context())
	return inMethod && s.hasOverdraft(msg.Context(), stream)
}

func (s *streams) Subscribe(ctx context.Context, stream string) (<-chan *message.Message, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.closed {
		return nil, errClosed
	}
	sub := &subscription{stream: s.stream(stream), out: make(chan *message.Message)}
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
