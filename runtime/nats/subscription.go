package nats

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/google/uuid"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// maxWaiting is how many fetches a new consumer lets wait.
	// The server's default is 512, and cannot be changed later.
	maxWaiting = 1 << 16
	// roomRecheck is how long a dead letter that has found no room waits to be sent again.
	roomRecheck = 5 * time.Second
	// promptAck is the time after a delivery in which its stream is taken to be still the same.
	promptAck = 100 * time.Millisecond
)

// subscription serves one worker. It has one message at a time, so that none waits behind a slow method.
type subscription struct {
	*streams
	stream string
	// consumer is nil after a failure, whose cause may be that it has been deleted.
	consumer jetstream.Consumer
	// created is when the stream was, as of the last join, and zero before the first.
	// delivered is when the message in hand came.
	created, delivered time.Time
	line               *line
	out                chan *message.Message
}

// join creates the stream's consumer, or gives it this process's lease. It leaves the operator's other settings.
func (s *subscription) join(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	// Once a worker has started, to stop it would only lose more of what a stream drops.
	switch stream, err := s.declare(ctx, s.stream); {
	case err == nil:
		s.created = stream.Created
	case s.created.IsZero() || !errors.As(err, new(unfitError)):
		return err
	}
	config := jetstream.ConsumerConfig{
		Durable:       durable,
		AckPolicy:     jetstream.AckExplicitPolicy,
		MaxAckPending: -1,
		MaxWaiting:    maxWaiting,
	}
	consumer, err := s.js.Consumer(ctx, s.stream, durable)
	if err == nil {
		config = consumer.CachedInfo().Config
	}
	if errors.Is(err, jetstream.ErrConsumerNotFound) ||
		err == nil && (config.AckWait != s.lease || config.MaxDeliver > 0) {
		if err == nil && config.AckWait != s.lease {
			s.logger.Warn("nats: the lease is changing; workers that have another may run a slow command twice",
				"stream", s.stream, "from", config.AckWait, "to", s.lease)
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
		if next := s.next(ctx); next.msg != nil {
			s.deliver(ctx, next.msg, next.asked)
		}
	}
}

// deliver returns when the server knows what has become of the message, or when ctx has ended.
// Its lease began no earlier than asked.
func (s *subscription) deliver(ctx context.Context, fetched jetstream.Msg, asked time.Time) {
	s.delivered = time.Now()
	msg, at, again := read(fetched)
	next := s.standIns.find(at)
	switch {
	case next != nil && next.stream != s.stream:
		// It stands in for its dead letter.
		msg.Metadata = next.metadata
		s.move(ctx, fetched, at, encode(next.stream, msg), roomRecheck)
		return
	case next != nil:
		msg.Metadata = maps.Clone(next.metadata)
	}
	// The bus changes the message that it is given.
	unchanged := msg.Copy()
	if again && next == nil {
		msg.Metadata["async-redelivered"] = "true"
	}
	settle := s.standIns.take(at, msg)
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
	kept := lapse.Stop()
	switch wait, standsIn := settle(); {
	case standsIn && kept:
		s.delay(ctx, fetched, wait)
	case acked && !standsIn:
		s.ack(ctx, fetched, at)
	case kept && !acked:
		// It goes to the end of the queue. The server would count a nack as a delivery, which is how a crash is told.
		s.move(ctx, fetched, at, encode(s.stream, unchanged), s.lease)
	}
}

// read also reports whether the server has delivered the message before.
func read(fetched jetstream.Msg) (msg *message.Message, at stored, again bool) {
	msg = decode(fetched.Headers(), fetched.Data())
	if about, err := fetched.Metadata(); err == nil {
		at, again = stored{about.Stream, about.Sequence.Stream, about.Timestamp.UnixNano()}, about.NumDelivered > 1
	}
	if msg.UUID == "" {
		// Its successor has to be known by it, and each delivery gets the same.
		msg.UUID = uuid.NewSHA1(uuid.NameSpaceOID, fmt.Append(nil, at)).String()
	}
	return msg, at, again
}

// move sends a message in the place of fetched. If it cannot, fetched comes again after wait.
func (s *subscription) move(ctx context.Context, fetched jetstream.Msg, at stored, msg *nats.Msg, wait time.Duration) {
	bounded, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	if s.publish(bounded, msg) == nil {
		s.ack(ctx, fetched, at)
	} else {
		s.delay(ctx, fetched, wait)
	}
}

func (s *subscription) ack(ctx context.Context, fetched jetstream.Msg, at stored) {
	s.standIns.forget(at)
	// After a lease it comes again in any case, and its consumer may be gone.
	for began := time.Now(); !s.hasLostItsStream(ctx, at); time.Sleep(pause) {
		if s.tell(ctx, fetched, "+ACK") == nil || ctx.Err() != nil || time.Since(began) >= s.lease {
			return
		}
	}
	s.consumer = nil
}

// hasLostItsStream reports that a message's stream has been deleted.
// One of the same name counts from 1 again, and would take the ack for a message of its own.
func (s *subscription) hasLostItsStream(ctx context.Context, at stored) bool {
	if time.Since(s.delivered) < promptAck {
		return false
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), min(callTimeout, s.lease/2))
	defer cancel()
	stream, err := s.js.Stream(ctx, s.stream)
	if err != nil {
		return errors.Is(err, jetstream.ErrStreamNotFound)
	}
	created := stream.CachedInfo().Created
	// The servers of a cluster may have different clocks, so the second test is not enough.
	return !created.Equal(s.created) && created.UnixNano() > at.unixNano
}

// delay has the server deliver a message again after wait. If that fails, it does so when the lease ends.
func (s *subscription) delay(ctx context.Context, fetched jetstream.Msg, wait time.Duration) {
	_ = s.tell(ctx, fetched, fmt.Sprintf(`-NAK {"delay": %d}`, max(wait, time.Millisecond)))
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

// tell sends an ack, a nack or a renewal, and waits until the server has it. The end of ctx does not interrupt it.
func (s *subscription) tell(ctx context.Context, fetched jetstream.Msg, what string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), min(callTimeout, s.lease/2))
	defer cancel()
	_, err := s.conn.RequestWithContext(ctx, fetched.Reply(), []byte(what))
	return err
}
