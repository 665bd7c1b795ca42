package transport

import (
	"context"
	"errors"
	"sync"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// maxUnconfirmed bounds the messages of one call that are on their way to a broker.
const maxUnconfirmed = 1024

// CommitAll queues envelopes in order. With a store it does so for all or none.
// Without one, an error leaves each one's outcome unknown.
func (t *Transport) CommitAll(ctx context.Context, put []driver.Envelope) error {
	if t.Store == nil {
		return t.publishPipelined(ctx, put)
	}
	_, err := t.commitInStore(ctx, t.withWaits(driver.Write{Put: put}))
	return err
}

// publishPipelined publishes each message as soon as the one before it is handed over.
// It begins no more after a failure.
func (t *Transport) publishPipelined(ctx context.Context, put []driver.Envelope) error {
	failed, fail := context.WithCancelCause(context.Background())
	defer fail(nil)
	var publishing sync.WaitGroup
	room := make(chan struct{}, maxUnconfirmed)
	for i := 0; i < len(put) && failed.Err() == nil; i++ {
		room <- struct{}{}
		place := newPlace()
		publishing.Go(func() {
			if err := t.publish(place.in(ctx), put[i].Topic, put[i].Message); err != nil {
				fail(err)
			}
			place.pass()
			<-room
		})
		<-place.passed
	}
	publishing.Wait()
	if failed.Err() != nil {
		return partlySentError{context.Cause(failed)}
	}
	return nil
}

// partlySentError is the failure of one among several messages. That it was not sent says nothing of the others.
type partlySentError struct{ error }

func (e partlySentError) Is(target error) bool { return errors.Is(e.error, target) }

// place is that of a message among those that a broker is to get in order.
type place struct {
	// passed closes when the next message may be published, which pass says.
	passed chan struct{}
	pass   func()
}

func newPlace() place {
	passed := make(chan struct{})
	return place{passed, sync.OnceFunc(func() { close(passed) })}
}

func (p place) in(ctx context.Context) context.Context { return driver.OnHandOver(ctx, p.pass) }
