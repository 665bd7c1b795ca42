package amqp

import (
	"context"
	"errors"
	"fmt"

	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v2/pkg/amqp"
	"github.com/rabbitmq/amqp091-go"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// maxUnconfirmed bounds the messages that one lane has written and the broker has not answered.
const maxUnconfirmed = 4096

// lane is the channel that publishes to one queue, with its confirms
// pipelined. A queue that is slow, missing or refused thus holds up no other.
// The lane of the zero destination carries replies, to queues that may be gone.
type lane struct {
	session *session
	to      destination
	// requests is unbuffered, so a caller knows whether its message may have been written.
	requests chan *request
	// open ends, with the reason, when the lane takes no more requests.
	open   context.Context
	retire context.CancelCauseFunc
}

type request struct {
	key        string
	id         string
	publishing amqp091.Publishing
	confirm    *amqp091.DeferredConfirmation
	done       chan error
}

var errReturned = errors.New("the queue was deleted")

func newLane(s *session, to destination) *lane {
	l := &lane{session: s, to: to, requests: make(chan *request)}
	l.open, l.retire = context.WithCancelCause(context.Background())
	return l
}

func (l *lane) send(ctx context.Context, r *request) error {
	select {
	case l.requests <- r:
	case <-l.open.Done():
		return driver.NotSent(context.Cause(l.open))
	case <-ctx.Done():
		return driver.NotSent(fmt.Errorf("the broker is not answering: %w", ctx.Err()))
	}
	select {
	case err := <-r.done:
		return err
	case <-ctx.Done():
		return fmt.Errorf("the broker has not confirmed the message: %w", ctx.Err())
	}
}

func (l *lane) run() {
	ch, err := l.session.conn.Channel()
	if err != nil {
		l.retire(err)
		return
	}
	defer func() { _ = ch.Close() }()
	mandatory := l.to != destination{}
	if mandatory {
		err = l.to.declare(ch)
	}
	if err == nil {
		err = ch.Confirm(false)
	}
	if err != nil {
		l.retire(err)
		return
	}
	closed := ch.NotifyClose(make(chan *amqp091.Error, 1))
	returns := ch.NotifyReturn(make(chan amqp091.Return))
	written := make(chan *request, maxUnconfirmed)
	go func() {
		defer close(written)
		l.write(ch, mandatory, closed, written)
	}()
	l.confirm(written, returns)
}

func (l *lane) write(ch *amqp091.Channel, mandatory bool, closed <-chan *amqp091.Error, written chan<- *request) {
	for {
		select {
		case r := <-l.requests:
			var err error
			r.confirm, err = ch.PublishWithDeferredConfirm("", r.key, mandatory, false, r.publishing)
			r.publishing = amqp091.Publishing{}
			if err != nil {
				// A failed write leaves at least the message's last frame unsent.
				l.retire(err)
				r.done <- driver.NotSent(err)
				return
			}
			written <- r
		case err := <-closed:
			if err == nil || !err.Server {
				l.retire(errConnectionLost)
			} else {
				// As text: a refusal of one message says nothing of the next.
				l.retire(errors.New("the broker closed the channel: " + err.Reason))
			}
			return
		case <-l.open.Done():
			return
		}
	}
}

// confirm answers each written request. The broker confirms a message that no
// queue took, too, but returns it first. One goroutine reads both, from an
// unbuffered channel, so it sees them in that order.
func (l *lane) confirm(written <-chan *request, returns <-chan amqp091.Return) {
	returned := map[string]bool{}
	var r *request
	for {
		next, confirmed := written, (<-chan struct{})(nil)
		if r != nil {
			next, confirmed = nil, r.confirm.Done()
		}
		select {
		case ret, ok := <-returns:
			if !ok {
				returns = nil
				continue
			}
			id, _ := ret.Headers[wamqp.DefaultMessageUUIDHeaderKey].(string)
			returned[id] = true
			// The next lane declares the queue again.
			l.retire(errReturned)
		case r = <-next:
			if r == nil {
				return
			}
		case <-confirmed:
			switch {
			case returned[r.id]:
				r.done <- driver.NotSent(errReturned)
			case r.confirm.Acked():
				r.done <- nil
			case l.open.Err() != nil:
				r.done <- context.Cause(l.open)
			default:
				r.done <- errors.New("the broker refused the message, or closed the channel before it confirmed")
			}
			r = nil
		}
	}
}
