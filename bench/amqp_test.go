package bench

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/rabbitmq/amqp091-go"
)

// job is the peers' form of a command.
type job struct {
	N    int    `json:"n"`
	Text string `json:"text"`
}

func quorum() amqp091.Table { return amqp091.Table{"x-queue-type": "quorum"} }

func noHeaders() amqp091.Table { return nil }

// ourHeaders are like those that the wire format gives every command.
func ourHeaders() amqp091.Table {
	return amqp091.Table{
		"_watermill_message_uuid": watermill.NewUUID(),
		"async-command":           "bench.Work.Do",
		"async-version":           "1",
		"async-sent":              time.Now().UTC().Format(time.RFC3339Nano),
	}
}

// bareAMQP is the broker's own client with no library over it: pipelined
// confirms on one channel, and a connection of its own for the workers.
func bareAMQP(name string, at place, headers func() amqp091.Table) entrant {
	return entrant{name, func(t testing.TB, run method) queue {
		var working sync.WaitGroup
		t.Cleanup(working.Wait)
		channel := func() *amqp091.Channel {
			conn, err := amqp091.Dial(at(t))
			must(t, err)
			t.Cleanup(func() { _ = conn.Close() })
			ch, err := conn.Channel()
			must(t, err)
			return ch
		}
		out, in, name := channel(), channel(), newName()
		_, err := out.QueueDeclare(name, true, false, false, false, quorum())
		must(t, errors.Join(err, out.Confirm(false), in.Qos(512, 0, false)))
		return queue{
			send: func(ctx context.Context, n int, text string) error {
				body, _ := json.Marshal(job{n, text})
				confirm, err := out.PublishWithDeferredConfirmWithContext(ctx, "", name, true, false,
					amqp091.Publishing{DeliveryMode: amqp091.Persistent, Headers: headers(), Body: body})
				if err == nil && !confirm.Wait() {
					err = errors.New("the broker refused a message")
				}
				return err
			},
			start: func() {
				deliveries, err := in.Consume(name, "", false, false, false, false, nil)
				must(t, err)
				for range workers {
					working.Go(func() {
						for d := range deliveries {
							var j job
							if json.Unmarshal(d.Body, &j) == nil {
								run(j.N)
								_ = d.Ack(false)
							}
						}
					})
				}
			},
		}
	}}
}
