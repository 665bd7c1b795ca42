package nats

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// maxWait bounds a fetch, which cannot be interrupted without losing track of what it may have been given.
const maxWait = 500 * time.Millisecond

// subscription serves one worker. It fetches one message at a time, so that none waits behind a slow method.
type subscription struct {
	*streams
	stream string
	// consumer is nil after a failure, whose cause may be that it has been deleted.
	consumer jetstream.Consumer
	out      chan *message.Message
}

// join creates the stream's consumer, or gives it this process's lease. It leaves the operator's other settings.
func (s *subscription) join(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := s.declare(ctx, s.stream); err != nil {
		return err
	}
	config := jetstream.ConsumerConfig{Durable: durable, AckPolicy: jetstream.AckExplicitPolicy, MaxAckPending: -1}
	consumer, err := s.js.Consumer(ctx, s.stream, durable)
	if err == nil {
		config = consumer.CachedInfo().Config
	}
	if errors.Is(err, jetstream.ErrConsumerNotFound) || err == nil && (config.AckWait != s.lease || config.MaxDeliver > 0) {
		if err == nil && config.AckWait != s.lease {
			s.logger.Warn("nats: the lease is changing; workers that have another may run a slow command twice", "stream", s.stream, "from", config.AckWait, "to", s.lease)
		}
		// After its last delivery, a command would stay in the stream unseen. The bus counts crashes itself.
		config.AckWait, config.MaxDeliver = s.lease, -1
		consumer, err = s.js.CreateOrUpdateConsumer(ctx, s.stream, config)
	}
	if err != nil {
		return fmt.Errorf("declare the consumer of %s: %w", s.stream, err)
	}
	s.consumer = consumer
	return nil
}

func (s *subscription) run(ctx context.Context) {
	defer close(s.out)
	for ctx.Err() == nil {
		asked := time.Now()
		fetched, err := s.fetch(ctx)
		if ctx.Err() == nil {
			s.note(s.stream, err)
		}
		if fetched != nil {
			s.deliver(ctx, fetched, asked)
		} else if err != nil {
			s.consumer = nil
			time.Sleep(pause)
		}
	}
}

// fetch returns nil if nothing comes within maxWait.
func (s *subscription) fetch(ctx context.Context) (jetstream.Msg, error) {
	if s.consumer == nil {
		return nil, s.join(ctx)
	}
	asked := time.Now()
	fetched, err := s.consumer.Next(jetstream.FetchMaxWait(maxWait))
	if !errors.Is(err, nats.ErrTimeout) {
		return fetched, err
	}
	// The server ends a wait on time. It does not answer at all for a consumer that it lacks.
	if time.Since(asked) > 2*maxWait {
		s.consumer = nil
	}
	return nil, nil
}

// deliver returns when the server knows what has become of the message, or when ctx has ended. Its lease began no earlier than asked.
func (s *subscription) deliver(ctx context.Context, fetched jetstream.Msg, asked time.Time) {
	msg := decode(fetched.Headers(), fetched.Data())
	if about, err := fetched.Metadata(); err == nil && about.NumDelivered > 1 {
		msg.Metadata["async-redelivered"] = "true"
	}
	leased, lose := context.WithCancel(ctx)
	defer lose()
	msg.SetContext(leased)
	// The margin has the method cancelled before another worker can get the command.
	safe := s.lease - s.lease/10
	lapse := time.AfterFunc(time.Until(asked.Add(safe)), lose)
	acked := s.offer(ctx, msg, func() {
		if asked := time.Now(); s.tell(ctx, fetched, "+WPI") == nil && lapse.Stop() {
			lapse.Reset(time.Until(asked.Add(safe)))
		}
	})
	if kept := lapse.Stop(); !acked && (!kept || !s.putBack(ctx, fetched)) {
		return
	}
	// After a lease it comes again in any case, and its consumer may be gone.
	for began := time.Now(); s.tell(ctx, fetched, "+ACK") != nil && ctx.Err() == nil && time.Since(began) < s.lease; {
		time.Sleep(pause)
	}
}

// offer hands msg over, and calls renew now and then until that is settled or ctx ends.
func (s *subscription) offer(ctx context.Context, msg *message.Message, renew func()) (acked bool) {
	renewal := time.NewTicker(s.lease / 5)
	defer renewal.Stop()
	out := s.out
	for ended := false; !ended; {
		select {
		case out <- msg:
			out = nil
		case <-renewal.C:
			renew()
		case <-msg.Acked():
			ended = true
		case <-msg.Nacked():
			ended = true
		case <-ctx.Done():
			ended = true
		}
	}
	// This is refused only if an ack has come first.
	return !msg.Nack()
}

// putBack sends a copy to the end of the queue. The server would count a nack as a delivery, which is how a crash is told.
func (s *subscription) putBack(ctx context.Context, fetched jetstream.Msg) bool {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	return s.publish(ctx, encode(s.stream, decode(fetched.Headers(), fetched.Data()))) == nil
}

// tell sends an ack or a renewal, and waits until the server has it. The end of ctx does not interrupt it.
func (s *subscription) tell(ctx context.Context, fetched jetstream.Msg, what string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), min(callTimeout, s.lease/2))
	defer cancel()
	_, err := s.conn.RequestWithContext(ctx, fetched.Reply(), []byte(what))
	return err
}
