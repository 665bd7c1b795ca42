package redis

import (
	"context"
	"runtime"
)

const (
	// maxTrips is how many round trips of one kind a stream has under way. Calls that come meanwhile share the next.
	maxTrips = 4
	// maxShared bounds the calls of one round trip.
	maxShared = 256
	// A longer payload than maxSharedPayload has a round trip to itself.
	maxSharedPayload = 8 << 10
)

// sharer lets calls that come at the same time share a round trip, and a lone call wait for nothing.
type sharer[Call any] struct {
	// send makes the round trip, and gives each call its answer.
	send    func([]*Call)
	trips   chan struct{}
	waiting chan waiter[Call]
}

type waiter[Call any] struct {
	call *Call
	done chan struct{}
}

func newSharer[Call any](send func([]*Call)) *sharer[Call] {
	return &sharer[Call]{send: send, trips: make(chan struct{}, maxTrips), waiting: make(chan waiter[Call])}
}

// do returns when the call has its answer. It fails only if ctx ends before the call is sent.
func (s *sharer[Call]) do(ctx context.Context, call *Call) error {
	own := waiter[Call]{call, make(chan struct{})}
	select {
	case s.waiting <- own:
		<-own.done
	case s.trips <- struct{}{}:
		s.lead(call)
	case <-ctx.Done():
		return ctx.Err()
	}
	return nil
}

// lead sends a call together with those that are waiting.
func (s *sharer[Call]) lead(call *Call) {
	// Callers that the last answer woke get the chance to join.
	runtime.Gosched()
	calls := []*Call{call}
	for more := true; more && len(calls) < maxShared; {
		select {
		case w := <-s.waiting:
			calls = append(calls, w.call)
			defer close(w.done)
		default:
			more = false
		}
	}
	defer func() { <-s.trips }()
	s.send(calls)
}
