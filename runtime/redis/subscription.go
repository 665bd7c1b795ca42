package redis

import (
	"context"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
)

const (
	// callTimeout bounds each call, and pause comes after one that has failed.
	callTimeout = 5 * time.Second
	pause       = 200 * time.Millisecond
)

// subscription serves one worker. It has one entry at a time, so that none waits behind a slow method.
type subscription struct {
	*stream
	out chan *message.Message
}

func (s *subscription) run(ctx context.Context) {
	defer close(s.out)
	for e := s.next(ctx); e != nil; {
		if e = s.deliver(ctx, e); e == nil {
			e = s.next(ctx)
		}
	}
}

// next returns nil once ctx has ended. Of a stream's idle subscriptions, only one at a time asks the server.
func (s *subscription) next(ctx context.Context) (e *entry) {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return nil
	}
	for e == nil && ctx.Err() == nil {
		if e = s.read(ctx, s.take); e == nil {
			e = s.read(ctx, s.await)
		}
	}
	return e
}

func (s *subscription) read(ctx context.Context, how func(context.Context) (*entry, error)) (e *entry) {
	if ctx.Err() == nil && !s.call(ctx, func(ctx context.Context) (err error) {
		if e, err = how(ctx); err != nil {
			// The stream may have been deleted, or lost in a restart.
			_ = s.createGroup(ctx)
		}
		return err
	}) {
		time.Sleep(pause)
	}
	return e
}

// call reports whether fn has worked. The end of ctx does not interrupt it.
func (s *subscription) call(ctx context.Context, fn func(context.Context) error) bool {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	err := fn(ctx)
	s.note(s.name, err)
	return err == nil
}

// deliver returns when the server knows what has become of the entry, or when ctx has ended.
// The answer to an ack may bring the next entry.
func (s *subscription) deliver(ctx context.Context, e *entry) (next *entry) {
	leased, lose := context.WithCancel(ctx)
	defer lose()
	e.msg.SetContext(leased)
	lost := s.hold(ctx, e, lose)
	select {
	case <-e.msg.Acked():
		s.insist(ctx, func(call context.Context) (err error) {
			next, err = s.exchange(call, exchange{finished: e.id, wantsEntry: ctx.Err() == nil})
			return err
		})
		return next
	default:
	}
	if !lost {
		s.insist(ctx, func(call context.Context) error { return s.release(call, e) })
	}
	// The subscription that waits on a connection sees only new entries.
	return s.read(ctx, s.take)
}

// insist calls fn until that has worked, or ctx has ended.
func (s *subscription) insist(ctx context.Context, fn func(context.Context) error) {
	for !s.call(ctx, fn) && ctx.Err() == nil {
		time.Sleep(pause)
	}
}

// hold offers the message, and renews its lease until it is settled or ctx ends.
// It calls lose before another worker can have it.
func (s *subscription) hold(ctx context.Context, e *entry, lose func()) (lost bool) {
	left := func(since time.Time) time.Duration { return time.Until(since.Add(s.lease - s.lease/10)) }
	lapse, renewal := time.AfterFunc(left(e.asked), lose), time.NewTicker(s.lease/5)
	defer renewal.Stop()
	for out := s.out; ; {
		select {
		case out <- e.msg:
			out = nil
			continue
		case <-renewal.C:
			asked := time.Now()
			s.call(ctx, func(ctx context.Context) error {
				// A method that ignores its cancellation keeps the entry for as long as nobody else has it.
				ours, err := s.renew(ctx, e)
				if err == nil && lapse.Stop() {
					if ours {
						lapse.Reset(left(asked))
					} else {
						lose()
					}
				}
				return err
			})
			continue
		case <-e.msg.Acked():
		case <-e.msg.Nacked():
		case <-ctx.Done():
		}
		return !lapse.Stop()
	}
}
