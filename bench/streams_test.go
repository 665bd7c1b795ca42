package bench

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/redis/go-redis/v9"

	"github.com/asyncgen/asyncgen/internal/testing/testserver"
)

// prefetch is how many messages a bare client asks its server for at once.
const prefetch = 512

// on is a place for a broker, in which each round has a queue of its own.
func on(server *testserver.Server) place { return func(testing.TB) string { return server.URL } }

// bareRedis is the server's own client on a stream with a group. One reader hands the entries to the workers, each of
// which then acks and deletes its entry in one round trip.
func bareRedis(at place) entrant {
	return entrant{"bare go-redis", func(t testing.TB, run method) queue {
		options, err := redis.ParseURL(at(t))
		must(t, err)
		options.PoolSize = callers + workers + 1
		client, stream := redis.NewClient(options), newName()
		var working sync.WaitGroup
		t.Cleanup(func() {
			_ = client.Close()
			working.Wait()
		})
		must(t, client.XGroupCreateMkStream(t.Context(), stream, "workers", "0").Err())
		entries := make(chan redis.XMessage, prefetch)
		read := func() {
			defer close(entries)
			args := redis.XReadGroupArgs{
				Group: "workers", Consumer: "one", Streams: []string{stream, ">"}, Count: prefetch,
			}
			for {
				found, err := client.XReadGroup(context.Background(), &args).Result()
				if err != nil {
					return
				}
				for _, entry := range found[0].Messages {
					entries <- entry
				}
			}
		}
		work := func() {
			for entry := range entries {
				var j job
				if body, _ := entry.Values["body"].(string); json.Unmarshal([]byte(body), &j) != nil {
					continue
				}
				run(j.N)
				ctx, ack := context.Background(), client.Pipeline()
				ack.XAck(ctx, stream, "workers", entry.ID)
				ack.XDel(ctx, stream, entry.ID)
				_, _ = ack.Exec(ctx)
			}
		}
		return queue{
			send: func(ctx context.Context, n int, text string) error {
				body, _ := json.Marshal(job{n, text})
				return client.XAdd(ctx, &redis.XAddArgs{Stream: stream, Values: []string{"body", string(body)}}).Err()
			},
			start: func() {
				working.Go(read)
				for range workers {
					working.Go(work)
				}
			},
		}
	}}
}

// bareNATS is the server's own client on a work queue in files. It waits for no answer to its acks.
func bareNATS(at place) entrant {
	return entrant{"bare nats.go", func(t testing.TB, run method) queue {
		conn, err := nats.Connect(at(t))
		must(t, err)
		t.Cleanup(conn.Close)
		js, err := jetstream.New(conn)
		must(t, err)
		name := newName()
		stream, err := js.CreateStream(t.Context(),
			jetstream.StreamConfig{Name: name, Retention: jetstream.WorkQueuePolicy, Storage: jetstream.FileStorage})
		must(t, err)
		consumer, err := stream.CreateConsumer(t.Context(), jetstream.ConsumerConfig{Durable: "workers"})
		must(t, err)
		work := func(messages jetstream.MessagesContext) {
			for {
				msg, err := messages.Next()
				if errors.Is(err, jetstream.ErrMsgIteratorClosed) {
					return
				}
				var j job
				if err == nil && json.Unmarshal(msg.Data(), &j) == nil {
					run(j.N)
					_ = msg.Ack()
				}
			}
		}
		return queue{
			send: func(ctx context.Context, n int, text string) error {
				body, _ := json.Marshal(job{n, text})
				_, err := js.Publish(ctx, name, body)
				return err
			},
			start: func() {
				messages, err := consumer.Messages(jetstream.PullMaxMessages(prefetch))
				must(t, err)
				var working sync.WaitGroup
				t.Cleanup(working.Wait)
				t.Cleanup(messages.Stop)
				for range workers {
					working.Go(func() { work(messages) })
				}
			},
		}
	}}
}

// All entrants share one server. Redis syncs each write, and NATS has its defaults.
func BenchmarkStreams(b *testing.B) {
	b.Run("Redis", func(b *testing.B) {
		server := testserver.Redis(b)
		at, address := on(server), strings.TrimPrefix(server.URL, "redis://")
		for b.Loop() {
			race(b, "Redis", mainLoad, ours("asyncgen", at, workers, plain), bareRedis(at),
				asynqQueue("asynq, tuned", address, time.Millisecond, 2*workers))
		}
	})
	b.Run("NATS", func(b *testing.B) {
		at := on(testserver.NATS(b))
		for b.Loop() {
			race(b, "NATS", mainLoad, ours("asyncgen", at, workers, plain), bareNATS(at))
		}
	})
}
