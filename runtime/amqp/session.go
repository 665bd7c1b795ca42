package amqp

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"strings"
	"time"

	"github.com/rabbitmq/amqp091-go"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

const (
	dialTimeout = 5 * time.Second
	// closeTimeout is how long the broker gets to answer a goodbye.
	closeTimeout = 2 * time.Second
)

// session is one connection. amqp091's calls take no context and block on a
// frozen broker, so the way to abandon one is to close the socket under it.
type session struct {
	conn   *amqp091.Connection
	socket *socket
	// ctx ends when the socket is closed.
	ctx  context.Context
	kill context.CancelFunc
}

// dial connects to the first node that answers.
func (b *Backend) dial(ctx context.Context, role string) (*session, error) {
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

func (b *Backend) dialNode(ctx context.Context, n node, role string) (*session, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	s := new(session)
	s.ctx, s.kill = context.WithCancel(context.Background())
	config := amqp091.Config{
		TLSClientConfig: b.tls.Clone(),
		Properties:      amqp091.NewConnectionProperties(),
		Dial: func(network, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			context.AfterFunc(s.ctx, func() { _ = conn.Close() })
			s.socket = newSocket(conn, s.kill)
			return s.socket, nil
		},
	}
	config.Properties.SetClientConnectionName("asyncgen " + role)
	err := s.during(ctx, func() (err error) {
		s.conn, err = amqp091.DialConfig(n.url, config)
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
func (b *Backend) redial(ctx context.Context, role string, failed func(error)) (*session, error) {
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

// addConsumers runs consume, and has the consumers of ch cancelled if their queue is deleted.
//
// If the queue is declared again at once, RabbitMQ 3 instead moves them to the new one, and
// then never passes on what they are given. A channel-wide prefetch makes that move fail, since
// quorum queues refuse a new consumer under one. It has no effect on those that they have.
func (s *session) addConsumers(ch *amqp091.Channel, consume func() error) error {
	if version, _ := s.conn.Properties["version"].(string); !strings.HasPrefix(version, "3.") {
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

func hasCode(err error, code int) bool {
	e, ok := errors.AsType[*amqp091.Error](err)
	return ok && e.Code == code
}

// isRefusal reports an error that trying again cannot mend.
func isRefusal(err error) bool {
	return hasCode(err, amqp091.AccessRefused) || hasCode(err, amqp091.PreconditionFailed) || hasCode(err, amqp091.ResourceLocked)
}
