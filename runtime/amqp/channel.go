package amqp

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"

	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v2/pkg/amqp"
	"github.com/rabbitmq/amqp091-go"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

const (
	// maxUnconfirmed bounds the messages that one channel has written and the broker has not answered.
	maxUnconfirmed = 4096

	maxGathered      = 64
	maxGatheredBytes = 32 << 10
)

// publishChannel publishes to one queue, with its confirms
// pipelined. A queue that is slow, missing or refused thus holds up no other.
// The channel of the zero destination carries replies, to queues that may be gone.
type publishChannel struct {
	session *session
	to      destination
	// requests is unbuffered, so a caller knows whether its message may have been written.
	requests chan *request
	// open ends, with the reason, when the channel takes no more requests.
	open   context.Context
	retire context.CancelCauseFunc

	// forbidden is why the user could not declare the queue, if so.
	forbidden error
	// closed waits until the channel is closed, and returns why.
	closed func() error
	// unanswered counts the requests between the writer and their answer.
	unanswered sync.WaitGroup
}

type request struct {
	key        string
	id         string
	size       int
	publishing amqp091.Publishing
	confirm    *amqp091.DeferredConfirmation
	done       chan outcome
}

type outcome struct {
	err error
	// maybe says that the message may be queued in spite of err.
	maybe bool
}

var errNacked = errors.New("the broker did not take the message")

func newPublishChannel(s *session, to destination) *publishChannel {
	l := &publishChannel{session: s, to: to, requests: make(chan *request)}
	l.open, l.retire = context.WithCancelCause(context.Background())
	return l
}

func (l *publishChannel) send(ctx context.Context, r *request) outcome {
	select {
	case l.requests <- r:
		driver.HandedOver(ctx)
	case <-l.open.Done():
		return outcome{err: context.Cause(l.open)}
	case <-ctx.Done():
		return outcome{err: fmt.Errorf("the broker is not answering: %w", ctx.Err())}
	}
	select {
	case result := <-r.done:
		return result
	case <-ctx.Done():
		return outcome{fmt.Errorf("the broker has not confirmed the message: %w", ctx.Err()), true}
	}
}

func (l *publishChannel) run() {
	l.retire(l.session.onChannel(func(ch *amqp091.Channel) (err error) {
		if l.to != (destination{}) {
			if l.forbidden, err = l.to.declare(l.session); err != nil {
				return err
			}
		}
		if err := ch.Confirm(false); err != nil {
			return err
		}
		closes := ch.NotifyClose(make(chan *amqp091.Error, 1))
		gone := make(chan struct{})
		var why error
		go func() {
			defer close(gone)
			why = l.noteClose(<-closes)
			l.retire(why)
		}()
		l.closed = func() error {
			<-gone
			return why
		}
		returns := ch.NotifyReturn(make(chan amqp091.Return))
		written := make(chan *request, maxUnconfirmed)
		go func() {
			defer close(written)
			l.write(ch, written)
		}()
		l.confirm(ch, written, returns)
		return errConnectionLost
	}))
}

// noteClose learns the broker's limit on a payload, which it tells only by closing a channel.
func (l *publishChannel) noteClose(err *amqp091.Error) error {
	if limit := limitIn(err); limit > 0 {
		l.session.maxBody.Store(limit)
	}
	return closeCause(err)
}

// limitIn reads "message size 9 is larger than configured max size 8", or gives zero.
func limitIn(err *amqp091.Error) (limit int64) {
	if err != nil && hasReason(err, amqp091.PreconditionFailed, "message size") {
		_, number, _ := strings.Cut(err.Reason, "max size")
		_, _ = fmt.Sscan(number, &limit)
	}
	return limit
}

// write keeps a message that may be over the broker's limit from repeating others. The broker
// would close the channel, with no confirm for those that it has queued, and drop those behind.
// So a message that is larger than any before it waits until all of those are answered.
func (l *publishChannel) write(ch *amqp091.Channel, written chan<- *request) {
	largest := 0
	for {
		select {
		case r := <-l.requests:
			for batch := l.gather(r); len(batch) > 0; {
				if batch[0].size > largest {
					largest = batch[0].size
					l.unanswered.Wait()
				}
				n := slices.IndexFunc(batch, func(r *request) bool { return r.size > largest })
				if n < 0 {
					n = len(batch)
				}
				l.writeTogether(ch, batch[:n], written)
				batch = batch[n:]
			}
		case <-l.open.Done():
			return
		}
	}
}

func (l *publishChannel) writeTogether(ch *amqp091.Channel, batch []*request, written chan<- *request) {
	sent, mandatory := 0, l.to != destination{}
	open := !ch.IsClosed()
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
	l.unanswered.Add(sent)
	for _, r := range batch[:sent] {
		written <- r
	}
	for _, r := range batch[sent:] {
		// The channel is closed, or its connection is about to be.
		r.done <- outcome{l.closed(), open}
	}
}

// gather adds the requests that are waiting, up to one write's worth.
func (l *publishChannel) gather(first *request) []*request {
	// Callers that the last confirm woke get the chance to join.
	runtime.Gosched()
	batch := []*request{first}
	for size := first.size; size < maxGatheredBytes && len(batch) < maxGathered; {
		select {
		case r := <-l.requests:
			batch, size = append(batch, r), size+r.size
		default:
			return batch
		}
	}
	return batch
}

// confirm answers each written request. The broker confirms a message that no
// queue took, too, but returns it first. One goroutine reads both, from an
// unbuffered channel, so it sees them in that order.
func (l *publishChannel) confirm(ch *amqp091.Channel, written <-chan *request, returns <-chan amqp091.Return) {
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
			// The next channel declares the queue again.
			l.retire(errDeleted)
		case r = <-next:
			if r == nil {
				return
			}
		case <-confirmed:
			switch {
			case returned[r.id] && l.forbidden != nil:
				r.done <- outcome{err: missing(l.forbidden)}
			case returned[r.id]:
				r.done <- outcome{err: errDeleted}
			case r.confirm.Acked():
				r.done <- outcome{}
			case ch.IsClosed():
				r.done <- l.unconfirmed(r)
			default:
				// A channel may go on refusing for a queue that was deleted and declared again.
				l.retire(errNacked)
				r.done <- outcome{errNacked, true}
			}
			r = nil
			l.unanswered.Done()
		}
	}
}

// unconfirmed is the outcome of a message whose channel closed under it.
func (l *publishChannel) unconfirmed(r *request) outcome {
	closed, ok := errors.AsType[closedError](l.closed())
	if !ok {
		return outcome{errConnectionLost, true}
	}
	switch limit := limitIn(closed.cause); {
	case limit == 0:
		// The broker objected to the user, or to a message that may be this one.
		return outcome{closed.cause, true}
	case int64(r.size) > limit:
		return outcome{err: overMaxBody(r.size, limit)}
	}
	return outcome{closed, true}
}
