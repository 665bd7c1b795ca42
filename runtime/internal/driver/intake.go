package driver

import (
	"context"

	"github.com/ThreeDotsLabs/watermill/message"
)

// Intake tells a subscription how the bus consumes it. It travels in the
// context of Subscribe, so that it passes through users' decorators.
type Intake struct {
	// Window is how many messages may be unsettled at once.
	Window int
	// Stop, once closed, ends fetching. The subscription then closes its channel
	// when each message that it delivered is settled and the backend knows it.
	// Ending the context instead takes unsettled messages back at once.
	Stop <-chan struct{}
}

type intakeKey struct{}

// WithIntake attaches in to the context of a Subscribe call.
func WithIntake(ctx context.Context, in Intake) context.Context {
	return context.WithValue(ctx, intakeKey{}, in)
}

// IntakeFrom returns the attached Intake, or Watermill's convention: one message at a time.
func IntakeFrom(ctx context.Context) Intake {
	in, _ := ctx.Value(intakeKey{}).(Intake)
	in.Window = max(1, in.Window)
	return in
}

// Deliver sends msg to a subscription's channel, and waits until it is settled or ctx ends.
func Deliver(ctx context.Context, out chan<- *message.Message, msg *message.Message) (acked bool) {
	select {
	case out <- msg:
		return Await(ctx, msg)
	case <-ctx.Done():
		return false
	}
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
