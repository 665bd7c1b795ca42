package amqp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"sync/atomic"
	"time"

	"github.com/rabbitmq/amqp091-go"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

const (
	dialTimeout = 5 * time.Second
	// closeTimeout is how long the broker gets to answer a goodbye.
	closeTimeout = 2 * time.Second
	// callTimeout is how long it gets to answer a few requests, however well its heartbeats arrive.
	callTimeout = 15 * time.Second
)

// role is what a connection is for, with its heartbeat in seconds where the URL asks for none.
type role struct {
	name      string
	heartbeat uint16
}

// A silent connection that costs little to replace is given up soon enough for a send to try another.
var (
	forPublishing  = role{"publisher", 5}
	forCounts      = role{"counts", 5}
	forConsuming   = role{"consumer", 10}
	forReplies     = role{"replies", 10}
	forDeadLetters = role{"dead letters", 10}
)

// session is one connection. amqp091's calls take no context and block on a
// frozen broker, so the way to abandon one is to close the socket under it.
type session struct {
	conn   *amqp091.Connection
	socket *socket
	// ctx ends, with the reason, when the socket is closed.
	ctx context.Context
	end context.CancelCauseFunc
	// frame is the size of the largest frame that the broker takes.
	frame int
	// maxBody is its limit on a payload, or zero until it has refused one.
	maxBody atomic.Int64
}

func (s *session) kill() { s.fail(nil) }

func (s *session) fail(why error) {
	if why == nil {
		s.end(errConnectionLost)
	} else {
		s.end(fmt.Errorf("%w: %w", errConnectionLost, why))
	}
}

// dial connects to the first node that answers.
func (b *Backend) dial(ctx context.Context, role role) (*session, error) {
	ctx, cancel := driver.Either(ctx, b.life)
	defer cancel()
	var errs []error
	first := int(b.nextNode.Load())
	for i := range b.nodes {
		index := (first + i) % len(b.nodes)
		s, err := b.dialNode(ctx, b.nodes[index], role)
		if err == nil {
			b.nextNode.Store(int64(index))
			return s, nil
		}
		errs = append(errs, fmt.Errorf("connect to %s: %w", b.nodes[index].address, err))
		if ctx.Err() != nil {
			b.nextNode.Store(int64(index + 1))
			break
		}
	}
	return nil, errors.Join(errs...)
}

func (b *Backend) dialNode(ctx context.Context, n node, role role) (*session, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	s := new(session)
	s.ctx, s.end = context.WithCancelCause(context.Background())
	tuned := &tuner{wish: tuning{n.wish.frame, cmp.Or(n.wish.heartbeat, role.heartbeat)}}
	config := amqp091.Config{
		FrameSize:  amqp091.FrameSizeUnlimited,
		Properties: amqp091.NewConnectionProperties(),
		Dial: func(network, _ string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, n.address)
			if err != nil {
				return nil, err
			}
			context.AfterFunc(s.ctx, func() { _ = conn.Close() })
			if tuned.Conn = conn; n.uri.Scheme == "amqps" {
				if tuned.Conn, err = n.secure(ctx, conn, b.tls); err != nil {
					return nil, err
				}
			}
			s.socket = newSocket(tuned, s.fail)
			return s.socket, nil
		},
	}
	config.Properties.SetClientConnectionName("asyncgen " + role.name)
	err := s.during(ctx, func() (err error) {
		if s.conn, err = amqp091.DialConfig(n.url, config); err == nil {
			// amqp091 splits what it writes by this field, and keeps its limit for reading apart.
			s.frame = int(tuned.agreed.frame)
			s.conn.Config.FrameSize = s.frame
		}
		return err
	})
	if err == nil && !b.spawn(func() { s.closeWith(b.life) }) {
		err = driver.ErrClosed
	}
	if err != nil {
		s.kill()
		return nil, err
	}
	return s, nil
}

// redial connects, trying until ctx ends. It tells failed of each miss.
func (b *Backend) redial(ctx context.Context, role role, failed func(error)) (*session, error) {
	for misses := 0; ; misses++ {
		s, err := b.dial(ctx, role)
		if err == nil {
			return s, nil
		}
		failed(err)
		if b.life.Err() != nil || !driver.Pause(ctx, misses) {
			return nil, errors.Join(context.Cause(ctx), err)
		}
	}
}

// during runs fn, and kills the session if ctx ends first.
func (s *session) during(ctx context.Context, fn func() error) error {
	stop := context.AfterFunc(ctx, s.kill)
	err := fn()
	if !stop() {
		return context.Cause(ctx)
	}
	return err
}

// call is like during, for a few requests that have to be answered within callTimeout.
func (s *session) call(ctx context.Context, fn func() error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, callTimeout, errUnanswered)
	defer cancel()
	return s.during(ctx, fn)
}

// onChannel gives fn a channel of its own, since the broker closes one whose request it refuses.
func (s *session) onChannel(fn func(*amqp091.Channel) error) error {
	ch, err := s.conn.Channel()
	if err != nil {
		return err
	}
	defer func() { _ = ch.Close() }()
	return fn(ch)
}

// before reports a broker that is older than the given release, or that does not say.
func (s *session) before(major, minor int) bool {
	version, _ := s.conn.Properties["version"].(string)
	var a, b int
	_, _ = fmt.Sscanf(version, "%d.%d", &a, &b)
	return a < major || a == major && b < minor
}

// addConsumers runs consume, and has the consumers of ch cancelled if their queue is deleted.
//
// If the queue is declared again at once, RabbitMQ 3 instead moves them to the new one, and
// then never passes on what they are given. A channel-wide prefetch makes that move fail, since
// quorum queues refuse a new consumer under one. It has no effect on those that they have.
func (s *session) addConsumers(ch *amqp091.Channel, consume func() error) error {
	if s.before(3, 0) || !s.before(4, 0) {
		return consume()
	}
	if err := ch.Qos(0, 0, true); err != nil {
		return err
	}
	if err := consume(); err != nil {
		return err
	}
	return ch.Qos(math.MaxUint16, 0, true)
}

func (s *session) closeWith(life context.Context) {
	select {
	case <-life.Done():
		s.close()
	case <-s.ctx.Done():
	}
}

// close says goodbye, so that the broker has read all that was written.
func (s *session) close() {
	defer s.kill()
	defer time.AfterFunc(closeTimeout, s.kill).Stop()
	_ = s.conn.Close()
}
