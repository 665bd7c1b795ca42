package driver

import (
	"context"

	"github.com/ThreeDotsLabs/watermill/message"
)

// SubscribeOptions tells a subscription how the bus consumes it. They travel in
// the context of Subscribe, so that they pass through users' decorators.
type SubscribeOptions struct {
	// Prefetch is how many messages may be unsettled at once.
	Prefetch int
	// Stop, once closed, ends fetching. The subscription then closes its channel
	// when each message that it delivered is settled and the backend knows it.
	// Ending the context instead takes unsettled messages back at once.
	Stop <-chan struct{}
}

type subscribeOptionsKey struct{}

// WithSubscribeOptions attaches o to the context of a Subscribe call.
func WithSubscribeOptions(ctx context.Context, o SubscribeOptions) context.Context {
	return context.WithValue(ctx, subscribeOptionsKey{}, o)
}

// SubscribeOptionsFrom returns the attached options, or Watermill's convention: one message at a time.
func SubscribeOptionsFrom(ctx context.Context) SubscribeOptions {
	o, _ := ctx.Value(subscribeOptionsKey{}).(SubscribeOptions)
	o.Prefetch = max(1, o.Prefetch)
	return o
}

// Await waits until msg is settled or ctx ends. An ack that came first always counts.
func Await(ctx context.Context, msg *message.Message) (acked bool) {
	select {
	case <-msg.Acked():
	case <-msg.Nacked():
	case <-ctx.Done():
	}
	return Closed(msg.Acked())
}
