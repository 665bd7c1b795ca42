package async

import (
	"context"
	"fmt"

	"github.com/ThreeDotsLabs/watermill/message"
)

// intake is the subscriber that the router sees. The router starts a goroutine
// for each message at once, so intake passes one on only when a worker is free.
type intake struct {
	consumer *consumer
	queue    *queue
}

// leaseKey finds the context that the backend gave a delivery.
type leaseKey struct{}

func (in intake) Subscribe(context.Context, string) (<-chan *message.Message, error) {
	c, q := in.consumer, in.queue
	out := make(chan *message.Message)
	go func() {
		defer close(out)
		for msg := range q.messages {
			q.workers <- struct{}{}
			// Nothing of the backend's context, or through it the caller's, reaches the method.
			msg.SetContext(context.WithValue(c.tries, leaseKey{}, msg.Context()))
			out <- msg
		}
		// Holding every token means that each delivery is finished.
		for range cap(q.workers) {
			q.workers <- struct{}{}
		}
		if c.closing.Err() == nil {
			err := fmt.Errorf("async: the backend ended the subscription to %s", q.topic)
			c.cfg.Logger.Error("async: no longer consuming", "queue", q.topic, "error", err.Error())
			c.markBroken(err)
		}
	}()
	return out, nil
}

// Close does nothing: the backend is not the router's to close.
func (intake) Close() error { return nil }
