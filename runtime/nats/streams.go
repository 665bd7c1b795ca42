package nats

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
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
	// These are its codes for a stream, an account and a server that have no room.
	storeFailed, accountFull, serverFull = 10077, 10002, 10023
)

// streams is a Watermill publisher and subscriber.
type streams struct {
	conn *nats.Conn
	js   jetstream.JetStream
	// owned says that the connection is to be closed with it.
	owned bool
	lease time.Duration
	// replicas is zero for the default.
	replicas    int
	acceptsLoss bool
	logger      *slog.Logger

	// declared has the streams that are known to exist, and to be fit.
	declared sync.Map
	// lines has the *line of each stream that has subscriptions.
	lines    sync.Map
	standIns *standIns
	failing  atomic.Bool

	mu            sync.RWMutex
	closed        bool
	subscriptions sync.WaitGroup
}

func foundNoRoom(err error) bool { return hasCode(err, storeFailed, accountFull, serverFull) }

func (s *streams) Publish(topic string, msgs ...*message.Message) error {
	stream := streamOf(topic)
	for _, msg := range msgs {
		isSuccessor := msg.Metadata["async-attempt"] != "" || msg.Metadata["async-dead-reason"] != ""
		encoded, room := encode(stream, msg), int(s.conn.MaxPayload())
		if !isSuccessor {
			room -= headroom
		}
		if size := encoded.Size(); size > room {
			return fmt.Errorf("nats: %w: it has %d bytes, and the server's max_payload leaves room for %d",
				async.ErrTooLarge, size, room)
		}
		switch err := s.publish(msg.Context(), encoded); {
		case err == nil:
		case hasCode(err, overStreamLimit, overHeaderLimit):
			return fmt.Errorf("nats: %w: %w", async.ErrTooLarge, err)
		case isSuccessor && foundNoRoom(err) && s.standIns.offer(stream, msg):
		default:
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
		again, err := s.publishOnce(ctx, msg)
		if !again {
			return err
		}
		if round == 0 {
			continue
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return fmt.Errorf("%w: no server has the stream %s now", ctx.Err(), msg.Subject)
		}
	}
}

// publishOnce declares the stream first.
// The server tells that no stream has a subject only if nobody else subscribes to that either.
func (s *streams) publishOnce(ctx context.Context, msg *nats.Msg) (again bool, err error) {
	if _, declared := s.declared.Load(msg.Subject); !declared {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		if _, err := s.declare(ctx, msg.Subject); err != nil {
			return !isRefusal(err), err
		}
	}
	_, err = s.js.PublishMsg(ctx, msg, jetstream.WithRetryAttempts(0))
	if err != nil && !foundNoRoom(err) {
		// The stream may have been deleted.
		s.declared.Delete(msg.Subject)
	}
	return errors.Is(err, jetstream.ErrNoStreamResponse) || errors.Is(err, nats.ErrReconnectBufExceeded), err
}

func (s *streams) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.closed {
		return nil, errors.New("nats: the backend is closed")
	}
	idle, known := s.lines.LoadOrStore(topic, newLine())
	sub := &subscription{
		streams: s,
		stream:  streamOf(topic),
		line:    idle.(*line),
		out:     make(chan *message.Message),
	}
	err := sub.join(ctx)
	if err == nil && !known {
		err = s.checkDeadLetters(ctx, topic)
	}
	if err != nil {
		s.lines.Delete(topic)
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
