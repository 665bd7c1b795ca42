package nats

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/asyncgen/asyncgen/runtime/async"
)

const (
	durable = "workers"
	// callTimeout bounds each request, and pause comes after one that has failed.
	callTimeout = 5 * time.Second
	pause       = 200 * time.Millisecond
	// headroom is what a new command must leave free of max_payload, so that its retries and its dead letter fit too.
	headroom = 4 << 10
	// These are the server's codes for a message that is too large.
	overStreamLimit, overHeaderLimit = 10054, 10097
)

// streams is a Watermill publisher and subscriber.
type streams struct {
	conn *nats.Conn
	js   jetstream.JetStream
	// owned says that the connection is to be closed with it.
	owned    bool
	lease    time.Duration
	replicas int
	logger   *slog.Logger

	// judged has the streams whose settings have been looked at.
	judged  sync.Map
	failing atomic.Bool

	mu            sync.RWMutex
	closed        bool
	subscriptions sync.WaitGroup
}

var unsafeInName = regexp.MustCompile(`[^A-Za-z0-9-]`)

// streamOf escapes a topic, since a stream's name may have no dot. No two topics share a stream.
func streamOf(topic string) string {
	return unsafeInName.ReplaceAllStringFunc(topic, func(c string) string { return fmt.Sprintf("_%X", c) })
}

// declare creates a stream, or else uses it as its operator has left it.
func (s *streams) declare(ctx context.Context, name string) error {
	stream, err := s.js.Stream(ctx, name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		// The first release's example refuses a stream with any other settings.
		stream, err = s.js.CreateStream(ctx, jetstream.StreamConfig{
			Name: name, Subjects: []string{name}, Retention: jetstream.WorkQueuePolicy, Replicas: s.replicas,
		})
	}
	if err != nil {
		return fmt.Errorf("declare the stream %s: %w", name, err)
	}
	if _, judged := s.judged.LoadOrStore(name, nil); !judged && mayDrop(&stream.CachedInfo().Config) {
		s.logger.Warn("nats: the stream may drop commands that have not run; give it file storage, work-queue retention, no maximum age, and the discard policy new", "stream", name)
	}
	return nil
}

func mayDrop(c *jetstream.StreamConfig) bool {
	return c.Storage != jetstream.FileStorage || c.Retention == jetstream.InterestPolicy || c.MaxAge > 0 ||
		c.Discard == jetstream.DiscardOld && (c.MaxMsgs > 0 || c.MaxBytes > 0) || c.MaxMsgsPerSubject > 0 && !c.DiscardNewPerSubject
}

func (s *streams) Publish(topic string, msgs ...*message.Message) error {
	for _, msg := range msgs {
		encoded, room := encode(streamOf(topic), msg), int(s.conn.MaxPayload())
		if msg.Metadata["async-attempt"] == "" && msg.Metadata["async-dead-reason"] == "" {
			room -= headroom
		}
		if size := encoded.Size(); size > room {
			return fmt.Errorf("nats: %w: it has %d bytes, and the server's max_payload leaves room for %d", async.ErrTooLarge, size, room)
		}
		err := s.publish(msg.Context(), encoded)
		if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && slices.Contains([]jetstream.ErrorCode{overStreamLimit, overHeaderLimit}, refusal.ErrorCode) {
			return fmt.Errorf("nats: %w: %w", async.ErrTooLarge, err)
		} else if err != nil {
			return fmt.Errorf("nats: %w", err)
		}
	}
	return nil
}

// publish tries again, until its deadline, for as long as it is certain that no stream has got the message.
func (s *streams) publish(ctx context.Context, msg *nats.Msg) error {
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, openTimeout)
		defer cancel()
	}
	for round := 0; ; round++ {
		_, err := s.js.PublishMsg(ctx, msg, jetstream.WithRetryAttempts(0))
		missing := errors.Is(err, jetstream.ErrNoStreamResponse)
		if !missing && !errors.Is(err, nats.ErrReconnectBufExceeded) {
			return err
		}
		if missing {
			if err := s.declare(ctx, msg.Subject); isRefusal(err) {
				return err
			} else if err == nil && round == 0 {
				continue
			}
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return fmt.Errorf("%w: no server has the stream %s now", ctx.Err(), msg.Subject)
		}
	}
}

// isRefusal tells an error of the request from one of a server that is starting, or electing a leader.
func isRefusal(err error) bool {
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	return ok && refusal.Code != 503 && refusal.ErrorCode != jetstream.JSErrCodeStreamNameInUse
}

func (s *streams) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.closed {
		return nil, errors.New("nats: the backend is closed")
	}
	sub := &subscription{streams: s, stream: streamOf(topic), out: make(chan *message.Message)}
	if err := sub.join(ctx); err != nil {
		return nil, fmt.Errorf("nats: %w", err)
	}
	s.subscriptions.Go(func() { sub.run(ctx) })
	return sub.out, nil
}

// Close comes after the subscriptions' contexts have ended. It waits for them to settle what they have.
func (s *streams) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.subscriptions.Wait()
	if s.closed = true; s.owned {
		s.conn.Close()
	}
	return nil
}

// note logs the start and the end of an outage.
func (s *streams) note(stream string, err error) {
	if failing := err != nil; !s.failing.CompareAndSwap(!failing, failing) {
		return
	} else if failing {
		s.logger.Warn("nats: cannot consume; trying again", "stream", stream, "error", err.Error())
	} else {
		s.logger.Info("nats: working again")
	}
}
