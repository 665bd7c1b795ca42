package redis_test

import (
	"context"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/asyncgen/asyncgen/example/redis"
	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
)

const claimAfter = 2 * time.Second

func connect(url string) *goredis.Client {
	return goredis.NewClient(&goredis.Options{Addr: url[len("redis://"):], PoolSize: 100})
}

func open(_ context.Context, url string) (async.Backend, error) {
	return redis.Open(connect(url), claimAfter)
}

func TestMain(m *testing.M) {
	// The adapter's reader sleeps for half a second after its client is closed.
	backendtest.Main(m, open, goleak.IgnoreAnyFunction("github.com/ThreeDotsLabs/watermill-redisstream/pkg/redisstream.(*Subscriber).read"))
}

func TestRedis(t *testing.T) {
	server := testserver.Redis(t)
	opener := backendtest.At(server.URL, open)
	backendtest.Run(t, opener)
	t.Run("SlowMethod", func(t *testing.T) { backendtest.NewRig(t, opener).RunSlowJobOnce(3 * claimAfter) })
	t.Run("Kills", func(t *testing.T) {
		backendtest.NewFleet(backendtest.NewRig(t, opener), server.URL).SurviveKills(backendtest.Restarting(server))
	})
	t.Run("ForeignEntriesAndTrimming", func(t *testing.T) {
		r, client := backendtest.NewRig(t, opener), connect(server.URL)
		defer func() { r.Must(client.Close()) }()
		add := func(values ...string) {
			r.Must(client.XAdd(t.Context(), &goredis.XAddArgs{Stream: r.Queue, Values: values}).Err())
		}
		length := func(stream string) int64 { return client.XLen(t.Context(), stream).Val() }
		add("something", "else")
		for range 50 {
			add("async-command", "do", "payload", `{"n":1}`)
		}
		record, tries := backendtest.Record(nil)
		r.Worker(async.Config{}, record)
		r.Eventually("all ran and are trimmed", func() bool { return len(tries) == 50 && length(r.Queue) <= 1 && length(r.Queue+".dead") == 1 })
	})
}
