package memq

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// capacity is small, so that a test can fill a topic.
const capacity = 4

// rig is a queue on a fake clock. Its methods use the topic "t".
type rig struct {
	*testing.T
	q *Store
}

func withQueue(t *testing.T, test func(rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := rig{t, New(capacity, time.Now)}
		defer func() { r.must(r.q.Close()) }()
		test(r)
	})
}

func (r rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func delayed(ctx context.Context, id string, delay time.Duration) *message.Message {
	msg := message.NewMessage(id, []byte(id))
	msg.SetContext(ctx)
	if delay > 0 {
		wire.SetTime(msg.Metadata, wire.Due, time.Now().Add(delay))
	}
	return msg
}

func (r rig) publish(delay time.Duration, ids ...string) {
	r.Helper()
	for _, id := range ids {
		r.must(r.q.Publish("t", delayed(r.Context(), id, delay)))
	}
}

func (r rig) subscribe(ctx context.Context, prefetch int, stop <-chan struct{}) <-chan *message.Message {
	r.Helper()
	messages, err := r.q.Subscribe(driver.WithSubscribeOptions(ctx,
		driver.SubscribeOptions{Prefetch: prefetch, Stop: stop}), "t")
	r.must(err)
	return messages
}

// drain acks all that is due, and returns the IDs in their order.
func (r rig) drain() string {
	ctx, cancel := context.WithCancel(r.Context())
	defer synctest.Wait()
	defer cancel()
	var ids []string
	for messages := r.subscribe(ctx, 1, nil); ; {
		msg, ok := poll(messages)
		if !ok {
			return strings.Join(ids, " ")
		}
		ids = append(ids, msg.UUID)
		msg.Ack()
	}
}

func (r rig) expectDepth(want driver.Depth) {
	r.Helper()
	synctest.Wait()
	got, err := r.q.Driver().Depth(r.Context(), "t", 100)
	if got != want || err != nil {
		r.Errorf("the depth is %+v, %v; want %+v", got, err, want)
	}
}

// poll lets all goroutines come to rest, and reports whether ch then has a value or is closed.
func poll[T any](ch <-chan T) (value T, ready bool) {
	synctest.Wait()
	select {
	case value = <-ch:
		return value, true
	default:
		return value, false
	}
}

// blocked starts call, checks that it waits, and returns the channel of its error.
func (r rig) blocked(call func() error) <-chan error {
	r.Helper()
	done := make(chan error, 1)
	go func() { done <- call() }()
	if err, ready := poll(done); ready {
		r.Fatalf("the call did not wait, and gave %v", err)
	}
	return done
}

// lease sends a message, and claims it.
func (r rig) lease(id string) *driver.Lease {
	r.Helper()
	r.publish(0, id)
	claim := driver.Claim{Topic: "t", State: driver.Ready, After: driver.Start(), Limit: 1}
	exchanged, err := r.q.Exchange(r.Context(), nil, []driver.Claim{claim})
	r.must(err)
	return exchanged.Claimed[0][0]
}
