package sqlq

import (
	"context"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const (
	replyPrefetch = 256
	// replyKeep is how long a reply to a call with no deadline waits for its caller.
	replyKeep = time.Hour
)

// replies stores each reply on its caller's address. One whose caller has gone expires with the call.
type replies struct{ *Engine }

func (r replies) Listen(ctx context.Context, address string) (<-chan *message.Message, error) {
	messages, err := r.Subscribe(driver.WithSubscribeOptions(ctx, driver.SubscribeOptions{Prefetch: replyPrefetch}), address)
	if err != nil {
		return nil, err
	}
	out := make(chan *message.Message)
	go func() {
		defer close(out)
		for msg := range messages {
			msg.Ack()
			select {
			case out <- msg:
			case <-ctx.Done():
			}
		}
		ctx, cancel := context.WithTimeout(context.Background(), closeGrace)
		defer cancel()
		_, _ = r.exec(ctx, `DELETE FROM {messages} {by due} WHERE topic = $1`, address)
	}()
	return out, nil
}

func (r replies) Reply(ctx context.Context, address string, msg *message.Message) error {
	row := rowOf(driver.Envelope{Topic: address, Message: msg})
	row.Keep = replyKeep
	if deadline := wire.Time(msg.Metadata, wire.Deadline); !deadline.IsZero() {
		row.Keep = max(time.Until(deadline), time.Millisecond)
	}
	_, err := r.do(ctx, r.sends, work{insert: []Row{row}})
	return r.named(err)
}
