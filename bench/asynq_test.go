package bench

import (
	"context"
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/hibiken/asynq"
	"github.com/redis/go-redis/v9"

	"github.com/asyncgen/asyncgen/internal/testing/testserver"
)

// volatileRedis returns the address of a Redis that writes nothing to disk.
func volatileRedis(t testing.TB) string {
	options, err := redis.ParseURL(testserver.Redis(t).URL)
	must(t, err)
	client := redis.NewClient(options)
	must(t, errors.Join(
		client.ConfigSet(t.Context(), "appendonly", "no").Err(),
		client.ConfigSet(t.Context(), "save", "").Err(),
		client.Close(),
	))
	return options.Addr
}

// asynqQueue has asynq's defaults where poll and connections are zero.
func asynqQueue(name, address string, poll time.Duration, connections int) entrant {
	return entrant{name, func(t testing.TB, run method) queue {
		server, name := asynq.RedisClientOpt{Addr: address, PoolSize: connections}, newName()
		client := asynq.NewClient(server)
		t.Cleanup(func() { _ = client.Close() })
		return queue{
			send: func(ctx context.Context, n int, text string) error {
				payload, _ := json.Marshal(job{n, text})
				_, err := client.EnqueueContext(ctx, asynq.NewTask("job", payload), asynq.Queue(name))
				return err
			},
			start: func() {
				worker := asynq.NewServer(server, asynq.Config{
					Concurrency:       workers,
					Queues:            map[string]int{name: 1},
					TaskCheckInterval: poll,
					LogLevel:          asynq.FatalLevel,
				})
				must(t, worker.Start(asynq.HandlerFunc(func(ctx context.Context, task *asynq.Task) error {
					var j job
					if err := json.Unmarshal(task.Payload(), &j); err != nil {
						return err
					}
					return run.Do(ctx, j.N, j.Text)
				})))
				t.Cleanup(worker.Shutdown)
			},
		}
	}}
}
