package amqp

import (
	"context"
	"errors"
	"fmt"
	"runtime"

	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v2/pkg/amqp"
	"github.com/rabbitmq/amqp091-go"
)

const (
	// maxUnconfirmed bounds the messages that one lane has written and the broker has not answered.
	maxUnconfirmed = 4096

	maxGathered      = 64
	maxGatheredBytes = 32 << 10
)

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

var (
	errReturned = errors.New("the queue was deleted")
	errNacked   = errors.New("the broker did not take the message")
)

func newLane(s *session, to destination) *lane {
	l := &lane{session: s, to: to, requests: make(chan *request)}
	l.open, l.retire = context.WithCancelCause(context.Background())
	return l
}

// send reports, with an error, whether the message may be queued all the same.
func (l *lane) send(ctx context.Context, r *request) (maybe bool, err error) {
	select {
	case l.requests <- r:
	case <-l.open.Done():
		return false, context.Cause(l.open)
	case <-ctx.Done():
		return false, fmt.Errorf("the broker is not answering: %w", ctx.Err())
	}
	select {
	case err := <-r.done:
		return !errors.Is(err, errReturned), err
	case <-ctx.Done():
		return true, fmt.Errorf("the broker has not confirmed the message: %w", ctx.Err())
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
	l.confirm(ch, written, returns)
}

func (l *lane) write(ch *amqp091.Channel, mandatory bool, closed <-chan *amqp091.Error, written chan<- *request) {
	for {
		select {
		case r := <-l.requests:
			batch := l.gather(r)
			sent := 0
			l.session.socket.together(func() {
				for _, r := range batch {
					var err error
					if r.confirm, err = ch.PublishWithDeferredConfirm("", r.key, mandatory, false, r.publishing); err != nil {
						return
					}
					r.publishing = amqp091.Publishing{}
					sent++
				}
			})
			for _, r := range batch[:sent] {
				written <- r
			}
			if sent < len(batch) {
				// The channel is closed, or its connection is about to be.
				l.retire(closeCause(<-closed))
				for _, r := range batch[sent:] {
					r.done <- errConnectionLost
				}
				return
			}
		case err := <-closed:
			l.retire(closeCause(err))
			return
		case <-l.open.Done():
			return
		}
	}
}

// gather adds the requests that are waiting, up to one write's worth.
func (l *lane) gather(first *request) []*request {
	// Callers that the last confirm woke get the chance to join.
	runtime.Gosched()
	batch := []*request{first}
	for size := len(first.publishing.Body); size < maxGatheredBytes && len(batch) < maxGathered; {
		select {
		case r := <-l.requests:
			batch, size = append(batch, r), size+len(r.publishing.Body)
		default:
			return batch
		}
	}
	return batch
}

// confirm answers each written request. The broker confirms a message that no
// queue took, too, but returns it first. One goroutine reads both, from an
// unbuffered channel, so it sees them in that order.
func (l *lane) confirm(ch *amqp091.Channel, written <-chan *request, returns <-chan amqp091.Return) {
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
				r.done <- errReturned
			case r.confirm.Acked():
				r.done <- nil
			case ch.IsClosed():
				// The writer is about to learn why.
				<-l.open.Done()
				r.done <- l.unconfirmed()
			default:
				// A channel may go on refusing for a queue that was deleted and declared again.
				l.retire(errNacked)
				r.done <- errNacked
			}
			r = nil
		}
	}
}

// unconfirmed is the error of a message whose channel closed under it.
func (l *lane) unconfirmed() error {
	cause := context.Cause(l.open)
	if closed, ok := errors.AsType[closedError](cause); ok {
		// If the broker objected to a message, such as to its size, this may be the one.
		return closed.cause
	}
	return errConnectionLost
}

// closedError hides its cause from isRefusal, since that says nothing of the next channel.
type closedError struct{ cause *amqp091.Error }

func (e closedError) Error() string { return "the broker closed the channel: " + e.cause.Reason }

func closeCause(err *amqp091.Error) error {
	if err == nil || !err.Server {
		return errConnectionLost
	}
	return closedError{err}
}
